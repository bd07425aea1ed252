// The page of browser.mjs: a Runner on WebGPU, which asks its server for each next command.
import { Runner } from "./runner.mjs";

const LACKS_HALF_FLOATS = /\bf16\b/;
const TOO_LARGE = /larger than the max\w* .*binding size|exceeds the max buffer size|max_\w*buffer_binding_size/i;
const PLACED = /placed on \[(\w+)\]\. Number of nodes: (\d+)|\] {2,}(\w+) \(/;

class WebGpuRunner extends Runner {
  faults = [];
  warnings = [];

  async start({ isSoftware }) {
    const request = navigator.gpu?.requestAdapter.bind(navigator.gpu);
    const wanted = (options) => request({ ...options, forceFallbackAdapter: isSoftware });
    this.adapter = request && (await wanted());
    if (!this.adapter) return { adapter: null };
    navigator.gpu.requestAdapter = wanted;
    this.watchDevices();
    // 1.17 and 1.18 call what browsers have since removed.
    GPUAdapter.prototype.requestAdapterInfo ??= async () => this.adapter.info;
    console.log = console.debug = console.info = console.warn = console.error = (...words) =>
      this.printed.push(words.join(" "));
    Object.assign(this.ort.env.wasm, { numThreads: 1, wasmPaths: new URL("dist/", location).href });
    const { vendor, architecture, description, isFallbackAdapter } = this.adapter.info;
    const adapter = description || [vendor, architecture].filter(Boolean).join(" ") || "unnamed";
    return { adapter, isSoftware: isFallbackAdapter ?? this.adapter.isFallbackAdapter };
  }

  // JSEP does not throw on a validation error: it returns wrong outputs.
  watchDevices() {
    const [runner, request] = [this, GPUAdapter.prototype.requestDevice];
    GPUAdapter.prototype.requestDevice = async function (...given) {
      const device = (runner.device = await request.apply(this, given));
      device.addEventListener("uncapturederror", ({ error }) => runner.faults.push(error.message));
      device.lost.then(({ reason, message }) => {
        if (reason !== "destroyed") runner.lost = `the WebGPU device was lost: ${message}`;
      });
      return device;
    };
  }

  async check() {
    await this.device?.queue.onSubmittedWorkDone().catch(() => {});
    const fault = this.lost ?? this.faults[0];
    if (fault) throw Object.assign(new Error(fault), { name: "GPUError" });
  }

  failure(error) {
    const outcome = super.failure(error);
    const message = [...new Set([this.lost, this.faults[0], outcome.message])].filter(Boolean).join("\n");
    this.faults = [];
    const lacksHalves = LACKS_HALF_FLOATS.test(message) && !this.adapter.features.has("shader-f16");
    const lack = lacksHalves ? "shader-f16" : TOO_LARGE.test(message) && "room for so large a buffer";
    if (!lack) return { ...outcome, message };
    return { ...outcome, error_type: "AdapterError", message: `this adapter lacks ${lack}` };
  }

  // Only the verbose log tells where each node runs.
  async open({ source, options, provider }) {
    const answer = await super.open({ source, options: { ...options, logSeverityLevel: provider ? 0 : 2 } });
    this.warnings = this.printed.filter((line) => line.includes("[W:") && !line.includes("IsAssignedToAnEp"));
    let [placed, owner] = [[]];
    for (const line of this.printed.filter((line) => line.includes("IsAssignedToAnEp"))) {
      const [, name, number, op] = PLACED.exec(line) ?? [];
      if (name) owner = name.startsWith("CPU") ? name : provider;
      if (op) placed.push([owner, op]);
      if (line.includes("All nodes")) placed = Array(Number(number)).fill([owner, ""]);
    }
    return { ...answer, placed };
  }
}

// Bytes travel beside a command, and stand in it as { blob: number }.
async function withBytes(value) {
  if (typeof value !== "object" || value === null) return value;
  if ("blob" in value) return new Uint8Array(await (await fetch(`blob/${value.blob}`)).arrayBuffer());
  const parts = await Promise.all(Object.values(value).map(withBytes));
  return Array.isArray(value) ? parts : Object.fromEntries(Object.keys(value).map((key, n) => [key, parts[n]]));
}

const post = (place, body) => fetch(place, { method: "POST", body });
const runner = new WebGpuRunner(globalThis.ort);
// Its body never ends, unless the page dies.
(await post("alive")).text().catch(() => {});
for (let said = {}; ; ) {
  const { command, given } = await (await post("next", JSON.stringify(said))).json();
  if (command === "reload") break;
  try {
    const { pieces, ...answer } = await runner[command](await withBytes(given));
    if (pieces) await post("pieces", new Blob(pieces));
    said = { answer, warnings: runner.warnings.splice(0) };
  } catch (error) {
    said = { error: String(error?.message ?? error), isTrap: error instanceof WebAssembly.RuntimeError };
  }
}
location.reload();
