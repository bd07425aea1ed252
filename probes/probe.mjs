// The probe for onnxruntime-web and onnxruntime-node. It speaks the protocol of serve.py:
//
//     node probe.mjs PACKAGE FOLDER [BROWSER BUNDLE ADAPTER]
//
// With the last three, the model runs on WebGPU in a page of that browser. With an empty BROWSER,
// that BUNDLE runs here, on its .asyncify.wasm.
import { createHash } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { pathToFileURL } from "node:url";

import { BrowserRunner } from "./browser.mjs";
import { Runner } from "./runner.mjs";
import { stamp } from "./stamp.mjs";

const CPU = "CPUExecutionProvider";
const PROBE_FAULT = 70;
const ABORTED = 134;
const RESTART_ABOVE_BYTES = 1.5e9;
const LEVELS = { all: "all", extended: "extended", basic: "basic", off: "disabled" };

const [packageName, folder, browser, bundle, adapter] = process.argv.slice(2);
const scratch = process.cwd();
const isWeb = packageName === "onnxruntime-web";
const root = path.join(folder, "node_modules", packageName);
const { version } = JSON.parse(fs.readFileSync(path.join(root, "package.json"), "utf8"));
const [major, minor] = version.split(".").map(Number);
const isAtLeast = (wanted) => major > 1 || minor >= wanted;

class Unable extends Error {}

function die(words, code = ABORTED) {
  fs.writeSync(2, `${words}\n`);
  process.exit(code);
}

async function runnerInThisProcess() {
  process.env.ORT_DISABLE_TELEMETRY = "1";
  // Older web builds take a global fetch as proof of a browser, and fetch their own file by path.
  if (isWeb && !isAtLeast(17)) delete globalThis.fetch;
  const runner = new Runner();
  console.log = console.warn = console.error = (...words) => {
    runner.printed.push(words.join(" "));
    fs.writeSync(2, `${words.join(" ")}\n`); // The harness reads warnings from the log.
  };
  const dist = (name) => path.join(root, "dist", name);
  runner.ort = bundle ? await import(pathToFileURL(dist(bundle))) : createRequire(path.join(folder, "probe.js"))(packageName);
  if (bundle) runner.ort.env.wasm.wasmBinary = fs.readFileSync(dist("ort-wasm-simd-threaded.asyncify.wasm"));
  if (isWeb) runner.ort.env.wasm.numThreads = 1;
  return runner;
}

function modelSource(step) {
  if (!isWeb && !step.stamp && !step.weights_dir) return step.model;
  let data = fs.readFileSync(step.model);
  if (step.stamp) data = stamp(data, ...step.stamp);
  if (isWeb || !step.weights_dir) return data;
  if (isAtLeast(24)) {
    process.chdir(step.weights_dir);
    return data;
  }
  const beside = path.join(scratch, createHash("sha256").update(step.weights_dir).digest("hex"));
  for (const location of step.weights) {
    const [source, link] = [step.weights_dir, beside].map((at) => path.join(at, location));
    if (fs.existsSync(link)) continue;
    fs.mkdirSync(path.dirname(link), { recursive: true });
    (process.platform === "win32" ? fs.copyFileSync : fs.symlinkSync)(source, link);
  }
  const copy = path.join(beside, "ortmatrix-stamp.onnx");
  fs.writeFileSync(copy, data);
  return copy;
}

const weightFiles = new Map();

// Whether the part of onnxruntime-node that reads JavaScript's options names one.
function isCompiledIn(word) {
  const files = fs.readdirSync(root, { recursive: true }).filter((name) => name.endsWith(".node"));
  return files.some((name) => fs.readFileSync(path.join(root, name)).includes(word));
}

function sessionOptions(step) {
  const {
    optimization, threads, disabled_optimizers, mem_reuse, mem_pattern, custom_ops,
    cpu_mem_arena, inter_op_threads, execution_mode, ...entries
  } = step.session;
  if (custom_ops) throw new Unable(`${packageName} cannot load a library of custom operators`);
  if (mem_reuse === false) throw new Unable(`${packageName} has no option for mem_reuse`);
  if (isWeb && threads > 1) throw new Unable("the web build is measured on one thread only");
  if (disabled_optimizers) {
    // onnxruntime's header says commas, but its code splits at semicolons.
    entries["optimization.disable_specified_optimizers"] = disabled_optimizers.replaceAll(",", ";");
  }
  const readsEntries = () => isWeb || isCompiledIn("sessionOptions.extra");
  if (Object.keys(entries).length && !readsEntries()) {
    throw new Unable(`this release of ${packageName} takes no ${Object.keys(entries).join(", ")}`);
  }
  const options = {
    executionProviders: [step.provider !== CPU ? "webgpu" : isWeb ? "wasm" : "cpu"],
    intraOpNumThreads: isWeb ? 1 : (threads ?? step.threads),
    extra: { ...step.entries, ...entries },
  };
  if (optimization) options.graphOptimizationLevel = LEVELS[optimization];
  if (mem_pattern !== undefined) options.enableMemPattern = mem_pattern;
  if (cpu_mem_arena !== undefined) options.enableCpuMemArena = cpu_mem_arena;
  if (inter_op_threads !== undefined) options.interOpNumThreads = inter_op_threads;
  if (execution_mode) options.executionMode = execution_mode;
  if (isWeb && step.weights.length) {
    options.externalData = step.weights.map((location) => {
      const file = path.join(step.weights_dir ?? path.dirname(step.model), location);
      if (!weightFiles.has(file)) weightFiles.set(file, fs.readFileSync(file));
      return { path: location, data: weightFiles.get(file) };
    });
  }
  return options;
}

let runner, started, restingBytes;

const COMMANDS = {
  describe() {
    const binary = path.join(root, "package.json");
    const node = process.versions.node;
    return { package: packageName, version, node, binary, files: [process.execPath] };
  },

  adapter: () => ({ ...started, browser: started.refusal ? null : runner.version }),

  open(step) {
    const [source, options] = [modelSource(step), sessionOptions(step)];
    restingBytes = process.memoryUsage.rss();
    return runner.open({ source, options, provider: step.profile && step.provider });
  },

  async run({ inputs, outputs }) {
    const { pieces, ...answer } = await runner.run({ inputs: fs.readFileSync(inputs) });
    for (const piece of pieces ?? []) fs.appendFileSync(outputs, piece);
    return answer;
  },

  async call({ body, names, options }) {
    const chosen = "terminate" in options ? { terminate: options.terminate, extra: options.entries } : {};
    const { pieces, ...answer } = await runner.run({ inputs: body, names, options: chosen });
    return { ...answer, body: Buffer.concat(pieces ?? []) };
  },
  time: ({ inputs, seconds }) => runner.time({ inputs: fs.readFileSync(inputs), seconds }),

  // WebAssembly reserves gigabytes whatever the model, so only resident memory says anything.
  memory: () => ({ grown: browser ? null : process.resourceUsage().maxRSS * 1024 - restingBytes }),

  // The garbage collector makes resident memory say nothing of a leak.
  grow: () => ({ resident: null }),

  close: () => runner.close(),
};

function say({ body = Buffer.alloc(0), ...answer }, spent) {
  const line = `\n${JSON.stringify({ answer, size: body.length, spent })}\n`;
  return new Promise((done) => process.stdout.write(Buffer.concat([Buffer.from(line), body]), done));
}

// Yields each command, with the `size` bytes that follow its line as its `body`.
async function* commands() {
  let [chunks, length, given] = [[], 0];
  for await (const chunk of process.stdin) {
    length += chunks[chunks.push(chunk) - 1].length;
    while (given ? length >= given.size : chunks.at(-1).includes("\n")) {
      const data = Buffer.concat(chunks);
      const end = given ? given.size : data.indexOf("\n") + 1;
      const part = data.subarray(0, end);
      [chunks, length] = [[data.subarray(end)], data.length - end];
      given = given ? { ...given, body: part } : JSON.parse(part);
      if (given.size && !given.body) continue;
      yield given;
      given = undefined;
    }
  }
}

async function serve() {
  const script = path.join(root, "dist", bundle ?? "");
  runner = browser ? new BrowserRunner(browser, script, adapter === "software", die) : await runnerInThisProcess();
  started = await runner.start?.();
  await say({});
  for await (const { command, ...given } of commands()) {
    let answer;
    try {
      answer = await COMMANDS[command](given);
    } catch (error) {
      if (!(error instanceof Unable)) throw error;
      answer = { unable: error.message };
    }
    // Refused models leak WebAssembly memory. The harness goes on in a new process.
    await say(answer, process.memoryUsage.rss() > RESTART_ABOVE_BYTES);
  }
}

serve().then(
  () => process.exit(0),
  (error) => die(error?.message ?? error, error instanceof WebAssembly.RuntimeError ? ABORTED : PROBE_FAULT),
);
