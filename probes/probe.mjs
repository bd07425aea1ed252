// The probe for onnxruntime-web and onnxruntime-node. It speaks the protocol of serve.py:
//
//     node probe.mjs PACKAGE FOLDER
import { createHash } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import readline from "node:readline";
import { Worker } from "node:worker_threads";

import { stamp } from "./stamp.mjs";

const PROBE_FAULT = 70;
const ABORTED = 134;
const RESTART_ABOVE_BYTES = 1.5e9;
const LEVELS = { all: "all", extended: "extended", basic: "basic", off: "disabled" };
const TYPES = [
  [1, "float32", Float32Array], [2, "uint8", Uint8Array], [3, "int8", Int8Array],
  [4, "uint16", Uint16Array], [5, "int16", Int16Array], [6, "int32", Int32Array],
  [7, "int64", BigInt64Array], [9, "bool", Uint8Array], [10, "float16", Uint16Array],
  [11, "float64", Float64Array], [12, "uint32", Uint32Array], [13, "uint64", BigUint64Array],
  [21, "uint4", Uint8Array], [22, "int4", Int8Array],
];

const [packageName, folder] = process.argv.slice(2);
const scratch = process.cwd();
const isWeb = packageName === "onnxruntime-web";
const root = path.join(folder, "node_modules", packageName);
const { version } = JSON.parse(fs.readFileSync(path.join(root, "package.json"), "utf8"));
const [major, minor] = version.split(".").map(Number);
const isAtLeast = (wanted) => major > 1 || minor >= wanted;
let printed = [];

// Values, as raw bytes followed by a JSON index

class Unable extends Error {}

function decode(ort, entry, data) {
  if (entry.strings) return new ort.Tensor("string", entry.strings, entry.shape);
  const [, name, Elements] = TYPES.find(([number]) => number === entry.type) ?? [];
  if (!name) throw new TypeError("the JavaScript API cannot pass an input of this type");
  const { buffer } = new Uint8Array(data.subarray(entry.offset, entry.offset + entry.size));
  try {
    return new ort.Tensor(name, new Elements(buffer), entry.shape);
  } catch (error) {
    // Some releases insist on Float16Array wherever it exists.
    if (name !== "float16" || !globalThis.Float16Array) throw error;
    return new ort.Tensor(name, new Float16Array(buffer), entry.shape);
  }
}

function readValues(ort, file) {
  const data = fs.readFileSync(file);
  const size = Number(data.readBigUInt64LE(data.length - 8));
  const index = JSON.parse(data.subarray(data.length - 8 - size, data.length - 8));
  const given = Object.entries(index).filter(([, entry]) => entry !== null);
  return Object.fromEntries(given.map(([name, entry]) => [name, decode(ort, entry, data)]));
}

function encode(tensor, file) {
  if (tensor.type === "string") return { strings: [...tensor.data], shape: tensor.dims };
  const [type] = TYPES.find(([, name]) => name === tensor.type) ?? [];
  if (!type) return { unfetched: "the JavaScript API cannot return it" };
  const { buffer, byteOffset, byteLength } = tensor.data;
  const offset = fs.fstatSync(file).size;
  fs.appendFileSync(file, new Uint8Array(buffer, byteOffset, byteLength));
  return { type, shape: tensor.dims, offset, size: byteLength };
}

function writeValues(values, name) {
  const file = fs.openSync(name, "w");
  const index = Object.fromEntries(Object.entries(values).map(([k, v]) => [k, encode(v, file)]));
  const text = Buffer.from(JSON.stringify(index));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(text.length));
  fs.appendFileSync(file, Buffer.concat([text, length]));
  fs.closeSync(file);
}

// Loading and running

function importRuntime() {
  process.env.ORT_DISABLE_TELEMETRY = "1";
  // Older web builds take a global fetch as proof of a browser, and fetch their own file by path.
  if (isWeb && !isAtLeast(17)) delete globalThis.fetch;
  // They also print the reason for a refusal and throw something that lacks it.
  console.log = console.warn = console.error = (...words) => {
    printed.push(words.join(" "));
    fs.writeSync(2, `${printed.at(-1)}\n`); // The harness reads warnings from the log.
  };
  const ort = createRequire(path.join(folder, "probe.js"))(packageName);
  if (isWeb) ort.env.wasm.numThreads = 1;
  return ort;
}

function failure(error) {
  // After a trap the WebAssembly instance is unusable, which is what a crash is on the web.
  if (error instanceof WebAssembly.RuntimeError) {
    fs.writeSync(2, `${error.message}\n`);
    process.exit(ABORTED);
  }
  const isBare = !(error instanceof Error);
  const text = isBare ? `the WebAssembly build threw a bare number (${error})` : error.message;
  const message = [text, ...printed.filter((line) => !line.includes("[W:"))].join("\n");
  return { status: "error", error_type: isBare ? "Number" : error.name, message };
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
  const { optimization, threads, disabled_optimizers, mem_reuse, mem_pattern, custom_ops, ...entries } =
    step.session;
  if (custom_ops) throw new Unable(`${packageName} cannot load a library of custom operators`);
  if (mem_reuse === false) throw new Unable(`${packageName} has no option for mem_reuse`);
  if (isWeb && threads > 1) throw new Unable("the web build is measured on one thread only");
  if (disabled_optimizers) {
    entries["optimization.disable_specified_optimizers"] = disabled_optimizers.replaceAll(",", ";");
  }
  const readsEntries = () => isWeb || isCompiledIn("sessionOptions.extra");
  if (Object.keys(entries).length && !readsEntries()) {
    throw new Unable(`this release of ${packageName} takes no ${Object.keys(entries).join(", ")}`);
  }
  const options = {
    executionProviders: [isWeb ? "wasm" : "cpu"],
    intraOpNumThreads: isWeb ? 1 : (threads ?? step.threads),
    extra: { ...step.entries, ...entries },
  };
  if (optimization) options.graphOptimizationLevel = LEVELS[optimization];
  if (mem_pattern !== undefined) options.enableMemPattern = mem_pattern;
  if (isWeb && step.weights.length) {
    options.externalData = step.weights.map((location) => {
      const file = path.join(step.weights_dir ?? path.dirname(step.model), location);
      if (!weightFiles.has(file)) weightFiles.set(file, fs.readFileSync(file));
      return { path: location, data: weightFiles.get(file) };
    });
  }
  return options;
}

const now = () => performance.now() / 1000;
let ort, session, restingBytes;

const COMMANDS = {
  describe() {
    const binary = path.join(root, "package.json");
    const node = process.versions.node;
    return { package: packageName, version, node, binary, files: [process.execPath] };
  },

  async open(step) {
    printed = [];
    const source = modelSource(step);
    const options = sessionOptions(step);
    restingBytes = process.memoryUsage.rss();
    const started = now();
    try {
      session = await ort.InferenceSession.create(source, options);
    } catch (error) {
      return { load: failure(error) };
    }
    const named = (names) => names.map((name) => ({ name }));
    const ports = { takes: named(session.inputNames), gives: named(session.outputNames) };
    return { load: { status: "ok" }, ...ports, seconds: now() - started };
  },

  async run({ inputs, outputs }) {
    let values, seconds;
    try {
      const feed = readValues(ort, inputs);
      const started = now();
      values = await session.run(feed);
      seconds = now() - started;
    } catch (error) {
      return { run: failure(error) };
    }
    writeValues(values, outputs);
    return { run: { status: "ok" }, seconds };
  },

  async time({ inputs, seconds }) {
    const [feed, times, end] = [readValues(ort, inputs), [], now() + seconds];
    do {
      const started = now();
      await session.run(feed);
      times.push(now() - started);
    } while (now() < end);
    return { times };
  },

  // WebAssembly reserves gigabytes whatever the model, so only resident memory says anything.
  memory: () => ({ grown: process.resourceUsage().maxRSS * 1024 - restingBytes }),

  // The garbage collector makes resident memory say nothing of a leak.
  grow: () => ({ resident: null }),

  async close() {
    await session.release?.();
    return {};
  },
};

const say = (line) => new Promise((done) => process.stdout.write(`\n${JSON.stringify(line)}\n`, done));

async function serve() {
  // The main thread can be stuck in a model, so another one notices a killed harness.
  const watch = `setInterval(() => process.ppid === ${process.ppid} || process.kill(process.pid, 9), 500)`;
  new Worker(watch, { eval: true }).unref();
  ort = importRuntime();
  await say({ answer: {} });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { command, ...given } = JSON.parse(line);
    let answer;
    try {
      answer = await COMMANDS[command](given);
    } catch (error) {
      if (!(error instanceof Unable)) throw error;
      answer = { unable: error.message };
    }
    // Refused models leak WebAssembly memory. The harness goes on in a new process.
    await say({ answer, spent: process.memoryUsage.rss() > RESTART_ABOVE_BYTES });
  }
}

serve().then(
  () => process.exit(0),
  (error) => {
    fs.writeSync(2, `${error?.message ?? error}\n`);
    process.exit(PROBE_FAULT);
  },
);
