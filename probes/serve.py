"""The harness's probe: a command on each line of standard input, an answer on each line of output.

A command is a JSON object: "command" names a public method of `Runtime`, or "fork" or "reap", and
the other keys are its arguments. With "size", that many bytes follow the line. An answer is a line
{"answer": ..., "size": ...}, and the first comes as soon as the runtime is imported. probe.mjs and
reference.py speak the same protocol. Exit code 70 is a fault of the probe, and not of the model.

A sample's values travel in a file, which value_files.py describes. Nothing is pickled.
"""

from __future__ import annotations

import io
import json
import os
import platform
import sys
import time
from typing import IO, Any, BinaryIO, Callable

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))  # Python's -I leaves it out.

import forking
import probe
import session_options
import value_files

PROBE_FAULT = 70
WARNING, FATAL = 2, 4
PACKAGES = ("onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime")


class ProviderError(Exception):
    """The provider asked for is not the one in use."""


class Runtime:
    """The onnxruntime of this environment. Each public method is a command."""

    def __init__(self) -> None:
        self._ort = probe.import_runtime()
        self._scratch = ""
        self._session: Any = None
        self._step: dict[str, Any] = {}
        self._resting: dict[str, int] = {}

    def describe(self) -> dict[str, Any]:
        from importlib import metadata

        import numpy

        ort = self._ort
        site = os.path.dirname(os.path.dirname(ort.__file__))
        installed = {
            str(item.metadata["Name"]).lower().replace("_", "-"): item.version
            for item in metadata.distributions(path=[site])
        }
        package = next((name for name in PACKAGES if name in installed), "onnxruntime")
        return {
            "package": package,
            "version": installed.get(package, ort.__version__),
            "python": platform.python_version(),
            "numpy": numpy.__version__,
            "binary": self._binary(),
            "files": [sys.executable, site, ort.__file__, numpy.__file__],
        }

    def open(self, **step: Any) -> dict[str, Any]:
        self._scratch = self._scratch or os.getcwd()  # Not earlier: a fork has its own folder.
        source, self._step = probe.model_source(self._ort, step, self._scratch), step
        self._resting = memory_use()
        started = time.perf_counter()
        try:
            self._session = session = self._new_session(source, step)
        except Exception as error:
            if "custom_ops" in step["session"] and "Failed to load library" in str(error):
                return {
                    "unable": "its library does not open here: "
                    + str(error).rpartition("error:")[2].strip()
                }
            return {"load": probe.outcome(error)}
        return {
            "load": probe.outcome(),
            "seconds": time.perf_counter() - started,
            "takes": ports(session.get_inputs()),
            "gives": ports(session.get_outputs()),
        }

    def signature(self) -> dict[str, Any]:
        """Return all that a program can ask a session about its model."""
        session = self._session
        meta = session.get_modelmeta()
        return {
            "inputs_meta": ports(session.get_inputs()),
            "outputs_meta": ports(session.get_outputs()),
            "overridable_initializers": ports(session.get_overridable_initializers()),
            "model_meta": {n: getattr(meta, n) for n in dir(meta) if not n.startswith("_")},
        }

    def run(self, inputs: str, outputs: str) -> dict[str, Any]:
        with open(inputs, "rb") as source:
            answer, values = self._run(source)
        if values is not None:
            value_files.write(values, outputs)
        return answer

    def call(self, body: bytes, names: list[str], options: dict[str, Any]) -> dict[str, Any]:
        """Run as `run` does, with the values in the pipe, and for these outputs only."""
        chosen = [self._ort.RunOptions()] if options else []
        for one in chosen:
            one.terminate = options["terminate"]
            for key, value in options["entries"].items():
                one.add_run_config_entry(key, value)
        answer, values = self._run(io.BytesIO(body), names, *chosen)
        return {**answer, "body": b"" if values is None else value_files.packed(values)}

    def _run(
        self, inputs: BinaryIO, names: list[str] | None = None, *options: Any
    ) -> tuple[dict[str, Any], dict[str, Any] | None]:
        try:
            feed = value_files.load(self._ort, inputs)
        except value_files.CannotFeedError as error:
            return {"run": {**probe.outcome(error), "status": "skipped"}}, None
        started = time.perf_counter()
        try:
            values = value_files.fetch(self._ort, self._session, feed, names, *options)
        except ImportError:  # The environment is damaged; no model can cause this.
            raise
        except Exception as error:
            return {"run": probe.outcome(error)}, None
        return {"run": probe.outcome(), "seconds": time.perf_counter() - started}, values

    def time(self, inputs: str, seconds: float) -> dict[str, Any]:
        feed = value_files.read(self._ort, inputs)
        times: list[float] = []
        end = time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            started = time.perf_counter()
            value_files.fetch(self._ort, self._session, feed)
            times.append(time.perf_counter() - started)
        return {"times": times}

    def memory(self) -> dict[str, Any]:
        """Measure the peak's rise since before the load.

        Reserved or resident, whichever is more.
        """
        now, before = memory_use(), self._resting
        grown = max(now["VmPeak"] - before["VmSize"], now["VmHWM"] - before["VmRSS"])
        return {"grown": grown if now["VmHWM"] else None}

    def grow(self, inputs: str, runs: int) -> dict[str, Any]:
        """Run this many times, each on new inputs as a server does, and return resident memory."""
        for _ in range(runs):
            value_files.fetch(self._ort, self._session, value_files.read(self._ort, inputs))
        return {"resident": memory_use()["VmRSS"] or None}

    def defaults(self, op: str, domain: str) -> dict[str, Any]:
        """Return the default of each optional attribute of an operator, as a protobuf in hex."""
        schemas: Any = getattr(self._ort.capi._pybind_state, "get_all_operator_schema", list)()
        return {
            name: attribute._default_value.hex()
            for schema in schemas
            if (schema.name, schema.domain) == (op, domain)
            for name, attribute in schema.attributes.items()
            if not attribute.required
        }

    def close(self) -> dict[str, Any]:
        session, self._session = self._session, None
        events = profiled_nodes(session) if self._step["profile"] else []
        answer: dict[str, Any] = {"profile": [[e["args"]["op_name"], e["dur"]] for e in events]}
        if self._step["provider"] != probe.CPU:
            by_name = {event["name"]: event["args"] for event in events}.values()
            profiled = [[node["provider"], node["op_name"]] for node in by_name]
            answer["placed"] = assigned_nodes(session) or profiled or None
        return answer

    def _new_session(self, source: str | bytes, step: dict[str, Any]) -> Any:
        ort, provider, chosen = self._ort, step["provider"], step["session"]
        options = ort.SessionOptions()
        options.log_severity_level = WARNING if step["logs"] else FATAL
        options.enable_profiling = step["profile"]
        options.profile_file_prefix = os.path.join(self._scratch, "profile")
        settings = {"threads": step["threads"], **step["entries"], **chosen}
        if provider != probe.CPU:
            if provider not in ort.get_available_providers():
                raise ProviderError(
                    "this build has only " + ", ".join(ort.get_available_providers())
                )
            settings["session.record_ep_graph_assignment_info"] = "1"
        session_options.apply(ort, options, settings)
        disabled = chosen.get("disabled_optimizers")
        extra = {"disabled_optimizers": set(disabled.split(","))} if disabled else {}
        ort.set_seed(step["seed"])
        session = ort.InferenceSession(
            source, options, providers=[provider], enable_fallback=0, **extra
        )
        session.disable_fallback()
        if provider not in session.get_providers():
            raise ProviderError("it did not start, and onnxruntime fell back to the CPU")
        return session

    def _binary(self) -> str:
        core = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state", self._ort)
        return str(core.__file__)


def ports(values: list[Any]) -> list[dict[str, Any]]:
    return [{"name": value.name, "type": value.type, "dims": value.shape} for value in values]


def assigned_nodes(session: Any) -> list[list[str]]:
    """Return provider and operator of each node, from 1.24 on."""
    parts: Any = getattr(session, "get_provider_graph_assignment_info", list)()
    return [[part.ep_name, node.op_type] for part in parts for node in part.get_nodes()]


def profiled_nodes(session: Any) -> list[dict[str, Any]]:
    with open(session.end_profiling(), encoding="utf-8", errors="replace") as file:
        return [event for event in json.load(file) if "provider" in event.get("args", {})]


def memory_use() -> dict[str, int]:
    """Return this process's memory in bytes, under Linux's names. Others tell less."""
    names = ("VmPeak", "VmSize", "VmHWM", "VmRSS")
    found = dict.fromkeys(names, 0)
    if sys.platform == "linux":
        with open("/proc/self/status", errors="replace") as status:
            pairs = (line.split(":", 1) for line in status if line.startswith(names))
            found.update((name, 1024 * int(size.split()[0])) for name, size in pairs)
    elif sys.platform == "darwin":
        import resource

        found["VmHWM"] = found["VmRSS"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return found


def say(answer: dict[str, Any], answers: IO[bytes]) -> None:
    body = answer.pop("body", b"")
    answers.write(b'{"answer": %b, "size": %d}\n' % (json.dumps(answer).encode(), len(body)))
    answers.write(body)
    answers.flush()


def serve(start: Callable[[], object]) -> None:
    # Runtimes print to standard output, so the answers get a descriptor of their own.
    commands: IO[bytes] = sys.stdin.buffer
    answers: IO[bytes] = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        probe.dump_no_core()
        runtime = start()
        answers.write(b"\n")
        say({}, answers)
        while True:
            given = json.loads(commands.readline() or b"{}")
            if not given:
                break
            command = given.pop("command")
            if "size" in given:
                given["body"] = commands.read(given.pop("size"))
            if command == "fork":
                answer, own = forking.fork(**given)
                commands, answers = own or (commands, answers)
            elif command == "reap":
                answer = forking.reap(**given)
            else:
                answer = getattr(runtime, command)(**given)
            say(answer, answers)
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(PROBE_FAULT)
    os._exit(0)  # Every answer is written; tearing the runtime down only costs time.


if __name__ == "__main__":
    serve(Runtime)
