// The probe for onnxruntime-web and onnxruntime-node. It speaks the protocol of probe.py:
//
//     node probe.mjs PACKAGE FOLDER serve REQUEST
import fs from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { Worker } from "node:worker_threads";

const PROBE_FAULT = 70;
const ABORTED = 134;
const RESTART_ABOVE_BYTES = 1.5e9;
const LEVELS = { extended: "extended", basic: "basic", off: "disabled" };
const TYPES = [
  [1, "float32", Float32Array], [2, "uint8", Uint8Array], [3, "int8", Int8Array],
  [4, "uint16", Uint16Array], [5, "int16", Int16Array], [6, "int32", Int32Array],
  [7, "int64", BigInt64Array], [9, "bool", Uint8Array], [10, "float16", Uint16Array],
  [11, "float64", Float64Array], [12, "uint32", Uint32Array], [13, "uint64", BigUint64Array],
  [21, "uint4", Uint8Array], [22, "int4", Int8Array],
];

const [packageName, folder, , requestPath] = process.argv.slice(2);
const isWeb = packageName === "onnxruntime-web";
const root = path.join(folder, "node_modules", packageName);
const { version } = JSON.parse(fs.readFileSync(path.join(root, "package.json"), "utf8"));
const [major, minor] = version.split(".").map(Number);
const isAtLeast = (wanted) => major > 1 || minor >= wanted;
let printed = [];

// Stamping

function readVarint(data, at) {
  for (let value = 0, scale = 1; at < data.length; scale *= 128) {
    value += (data[at] & 0x7f) * scale;
    if (data[at++] < 0x80) return [value, at];
  }
  throw new Error("not an ONNX model: a number in it is cut short");
}

const varint = (n) => (n < 0x80 ? [n] : [(n & 0x7f) | 0x80, ...varint(Math.floor(n / 128))]);

function* fields(data) {
  for (let at = 0; at < data.length; ) {
    let [tag, start] = readVarint(data, at);
    let size = { 1: 8, 5: 4 }[tag & 7];
    if ((tag & 7) === 0) size = readVarint(data, start)[1] - start;
    if ((tag & 7) === 2) [size, start] = readVarint(data, start);
    if (size === undefined) throw new Error("not an ONNX model: unknown protobuf wire type");
    yield { tag, payload: data.subarray(start, start + size), whole: data.subarray(at, start + size) };
    at = start + size;
  }
}

function stamp(model, opset, irVersion) {
  const opsetImport = (kept) => {
    const body = Buffer.concat([...kept, Buffer.from([0x10, ...varint(opset)])]);
    return Buffer.concat([Buffer.from([0x42, ...varint(body.length)]), body]);
  };
  const pieces = [Buffer.from([0x08, ...varint(irVersion)])];
  let imported = false;
  for (const { tag, payload, whole } of fields(model)) {
    const entry = tag === 0x42 ? [...fields(payload)] : null;
    const domain = entry?.filter((field) => field.tag === 0x0a).pop()?.payload.toString() ?? "";
    if (entry && ["", "ai.onnx"].includes(domain)) {
      pieces.push(opsetImport(entry.filter((f) => f.tag !== 0x10).map((f) => f.whole)));
      imported = true;
    } else if (tag !== 0x08) pieces.push(whole);
  }
  return Buffer.concat(imported ? pieces : [...pieces, opsetImport([Buffer.from([0x0a, 0])])]);
}

// Values, as raw bytes followed by a JSON index

function decode(ort, entry, data) {
  if (entry.strings) return new ort.Tensor("string", entry.strings, entry.shape);
  const [, name, Elements] = TYPES.find(([number]) => number === entry.type) ?? [];
  if (!name) throw new TypeError("the JavaScript API cannot pass an input of this type");
  const bytes = new Uint8Array(data.subarray(entry.offset, entry.offset + entry.size));
  return new ort.Tensor(name, new Elements(bytes.buffer), entry.shape);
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

// Loading and running

function importRuntime() {
  process.env.ORT_DISABLE_TELEMETRY = "1";
  // Older web builds take a global fetch as proof of a browser, and fetch their own file by path.
  if (isWeb && !isAtLeast(17)) delete globalThis.fetch;
  // They also print the reason for a refusal and throw something that lacks it.
  console.log = console.warn = console.error = (...words) => printed.push(words.join(" "));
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

function modelSource(step, scratch) {
  if (!isWeb && !step.stamp && !step.weights_dir) return step.model;
  let data = fs.readFileSync(step.model);
  if (step.stamp) data = stamp(data, ...step.stamp);
  if (isWeb || !step.weights_dir) return data;
  if (isAtLeast(24)) {
    process.chdir(step.weights_dir);
    return data;
  }
  for (const location of step.weights) {
    const [source, link] = [step.weights_dir, scratch].map((at) => path.join(at, location));
    if (fs.existsSync(link)) continue;
    fs.mkdirSync(path.dirname(link), { recursive: true });
    (process.platform === "win32" ? fs.copyFileSync : fs.symlinkSync)(source, link);
  }
  const copy = path.join(scratch, "ortmatrix-stamp.onnx");
  fs.writeFileSync(copy, data);
  return copy;
}

const weightFiles = new Map();

function sessionOptions(step) {
  const options = { executionProviders: [isWeb ? "wasm" : "cpu"], intraOpNumThreads: 1 };
  const session = {};
  if (step.level in LEVELS) options.graphOptimizationLevel = LEVELS[step.level];
  if (!step.prepack) session.disable_prepacking = "1";
  const optimization = step.disabled.length
    ? { disable_specified_optimizers: step.disabled.join(";") }
    : {};
  options.extra = { session, optimization };
  if (isWeb && step.weights.length) {
    options.externalData = step.weights.map((location) => {
      const file = path.join(step.weights_dir ?? path.dirname(step.model), location);
      if (!weightFiles.has(file)) weightFiles.set(file, fs.readFileSync(file));
      return { path: location, data: weightFiles.get(file) };
    });
  }
  return options;
}

async function runSamples(ort, session, step) {
  const data = fs.readFileSync(step.inputs);
  const size = Number(data.readBigUInt64LE(data.length - 8));
  const samples = JSON.parse(data.subarray(data.length - 8 - size, data.length - 8));
  const file = fs.openSync(step.outputs, "w");
  const [errors, accepted, index] = [[], [], []];
  for (const [number, sample] of samples.entries()) {
    let values;
    try {
      const given = Object.entries(sample).filter(([, entry]) => entry !== null);
      values = await session.run(Object.fromEntries(given.map(([k, v]) => [k, decode(ort, v, data)])));
    } catch (error) {
      errors.push(failure(error));
      continue;
    }
    accepted.push(number);
    index.push(Object.fromEntries(Object.entries(values).map(([k, v]) => [k, encode(v, file)])));
  }
  const text = Buffer.from(JSON.stringify(index));
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(text.length));
  fs.appendFileSync(file, Buffer.concat([text, length]));
  fs.closeSync(file);
  return { run: errors[0] ?? { status: "ok" }, accepted };
}

async function tryModel(ort, step, scratch, say) {
  printed = [];
  const source = modelSource(step, scratch);
  let session;
  try {
    session = await ort.InferenceSession.create(source, sessionOptions(step));
  } catch (error) {
    return say({ load: failure(error), done: true });
  }
  const named = (names) => names.map((name) => ({ name }));
  say({ load: { status: "ok" }, takes: named(session.inputNames), gives: named(session.outputNames) });
  const answer = step.inputs ? await runSamples(ort, session, step) : {};
  await session.release?.();
  say({ ...answer, done: true });
}

async function serve() {
  // The main thread can be stuck in a model, so another one notices a killed harness.
  const watch = `setInterval(() => process.ppid === ${process.ppid} || process.kill(process.pid, 9), 500)`;
  new Worker(watch, { eval: true }).unref();
  const request = JSON.parse(fs.readFileSync(requestPath, "utf8"));
  const say = (line) => fs.appendFileSync(request.answers, `${JSON.stringify(line)}\n`);
  const ort = importRuntime();
  const binary = path.join(root, "package.json");
  const facts = { package: packageName, version, node: process.versions.node, binary };
  say({ ready: request.describe ? { ...facts, files: [process.execPath] } : {} });
  for (const step of request.steps) {
    await tryModel(ort, step, path.dirname(requestPath), say);
    // Refused models leak WebAssembly memory. The harness goes on in a new process.
    if (process.memoryUsage.rss() > RESTART_ABOVE_BYTES) break;
  }
}

serve().then(
  () => process.exit(0),
  (error) => {
    fs.writeSync(2, `${error?.message ?? error}\n`);
    process.exit(PROBE_FAULT);
  },
);
