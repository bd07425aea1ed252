// One session of a JavaScript build, on bytes. It runs under Node and in a page.
import { decode, encode } from "./values.mjs";

const now = () => performance.now() / 1000;
// Lines of onnxruntime's log below the level of errors.
const ROUTINE = /\[[VIW]:/;
const COLOUR = /\x1b\[[\d;]*m/g;

export class Runner {
  // Builds print the reason for a refusal, and throw something that lacks it.
  printed = [];

  constructor(ort) {
    this.ort = ort;
  }

  // Throws what went wrong without the runtime's throwing it.
  async check() {}

  failure(error) {
    // After a trap the WebAssembly instance is unusable, which is what a crash is on the web.
    if (error instanceof WebAssembly.RuntimeError) throw error;
    const isBare = typeof error === "number";
    const text = isBare ? `the WebAssembly build failed with no message, only the number ${error}` : (error?.message ?? error);
    const message = [text, ...this.printed.filter((line) => !ROUTINE.test(line))].join("\n").replace(COLOUR, "");
    return { status: "error", error_type: isBare ? "Number" : (error?.name ?? "Error"), message };
  }

  async open({ source, options }) {
    this.printed = [];
    const started = now();
    try {
      this.session = await this.ort.InferenceSession.create(source, options);
      await this.check();
    } catch (error) {
      return { load: this.failure(error) };
    }
    const named = (names) => names.map((name) => ({ name }));
    const ports = { takes: named(this.session.inputNames), gives: named(this.session.outputNames) };
    return { load: { status: "ok" }, ...ports, seconds: now() - started };
  }

  async run({ inputs, names, options }) {
    this.printed = [];
    let values, seconds;
    try {
      const feed = decode(this.ort, inputs);
      const started = now();
      values = await (names ? this.session.run(feed, names, options) : this.session.run(feed));
      seconds = now() - started;
      await this.check();
    } catch (error) {
      return { run: this.failure(error) };
    }
    return { run: { status: "ok" }, seconds, pieces: encode(values) };
  }

  async time({ inputs, seconds }) {
    const [feed, times, end] = [decode(this.ort, inputs), [], now() + seconds];
    do {
      const started = now();
      await this.session.run(feed);
      times.push(now() - started);
    } while (now() < end);
    return { times };
  }

  async close() {
    await this.session.release?.();
    return {};
  }
}
