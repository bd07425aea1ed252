"""Ask one onnxruntime about one model. Needs Python 3.8+, onnxruntime and NumPy, nothing else.

    python probe.py load MODEL                  does it open here?
    python probe.py scan MODEL                  which opset stamps open here?
    python probe.py stamp MODEL OPSET IR OUT    relabel a copy; this is not a conversion

The harness calls `python probe.py serve REQUEST`; docs/architecture.md has that protocol.
"""

from __future__ import annotations

import ctypes
import gc
import json
import os
import platform
import signal
import sys
from typing import Any, BinaryIO, Callable, Iterator

CPU = "CPUExecutionProvider"
PROBE_FAULT = 70
MAX_OUTPUT_BYTES = 1 << 30
# These make a runtime accept or refuse other models than it does by default.
VERDICT_CHANGING_VARIABLES = ("ALLOW_RELEASED_ONNX_OPSET_ONLY", "ORT_LOAD_CONFIG_FROM_MODEL")
LEVELS = {"extended": "ORT_ENABLE_EXTENDED", "basic": "ORT_ENABLE_BASIC", "off": "ORT_DISABLE_ALL"}
NUMPY_TYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    14: "complex64", 15: "complex128",
}  # fmt: skip
# Element types that NumPy lacks: onnxruntime's name, ONNX's number and the width in bits.
RAW_TYPES = {
    "tensor(bfloat16)": (16, 16), "tensor(float8e4m3fn)": (17, 8),
    "tensor(float8e4m3fnuz)": (18, 8), "tensor(float8e5m2)": (19, 8),
    "tensor(float8e5m2fnuz)": (20, 8), "tensor(uint4)": (21, 4), "tensor(int4)": (22, 4),
    "tensor(float4e2m1)": (23, 4), "tensor(float8e8m0)": (24, 8),
    "tensor(uint2)": (25, 2), "tensor(int2)": (26, 2),
}  # fmt: skip


class ProviderError(Exception):
    """The provider asked for is not the one in use."""


class CannotFeedError(Exception):
    """This release's Python API has no way to pass an input of that type."""


# Stamping


def read_varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ValueError("not an ONNX model: a number in it is cut short")


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def fields(data: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Yield each protobuf field's tag, its payload, and all of its bytes."""
    at = 0
    while at < len(data):
        tag, start = read_varint(data, at)
        if tag & 7 == 0:
            end = read_varint(data, start)[1]
        elif tag & 7 == 2:
            size, start = read_varint(data, start)
            end = start + size
        elif tag & 7 in (1, 5):
            end = start + (8 if tag & 7 == 1 else 4)
        else:
            raise ValueError("not an ONNX model: unknown protobuf wire type")
        if end > len(data):
            raise ValueError("not an ONNX model: a field in it is cut short")
        yield tag, data[start:end], data[at:end]
        at = end


def stamp(model: bytes, opset: int, ir_version: int | None) -> list[bytes | memoryview]:
    """The pieces of a model with another default opset and IR version, sharing its memory."""

    def opset_import(kept: bytes) -> bytes:
        body = kept + b"\x10" + varint(opset)
        return b"\x42" + varint(len(body)) + body

    pieces: list[bytes | memoryview] = []
    if ir_version is not None:
        pieces.append(b"\x08" + varint(ir_version))
    imported = False
    for tag, payload, whole in fields(memoryview(model)):
        if tag == 0x42:
            entry = list(fields(payload))
            domain = [b""] + [bytes(text) for key, text, _ in entry if key == 0x0A]
            if domain[-1] in (b"", b"ai.onnx"):
                pieces.append(opset_import(b"".join(raw for key, _, raw in entry if key != 0x10)))
                imported = True
                continue
        if tag != 0x08 or ir_version is None:
            pieces.append(whole)
    return pieces if imported else [*pieces, opset_import(b"\x0a\x00")]


# Values, as raw bytes followed by a JSON index


def decode(ort: Any, entry: Any, file: BinaryIO) -> Any:
    import numpy as np

    if entry is None:
        return None
    if "sequence" in entry:
        return [decode(ort, item, file) for item in entry["sequence"]]
    if "map" in entry:
        return dict(entry["map"])
    if "strings" in entry:
        return np.array(entry["strings"], dtype=object).reshape(entry["shape"])
    is_raw = entry["type"] not in NUMPY_TYPES
    if is_raw and not hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
        raise CannotFeedError("this release's Python API cannot pass an input of this type")
    carrier = "uint16" if entry["type"] == RAW_TYPES["tensor(bfloat16)"][0] else "uint8"
    array = np.zeros(entry["shape"], NUMPY_TYPES.get(entry["type"], carrier))
    file.seek(entry["offset"])
    array.reshape(-1).view("uint8")[: entry["size"]] = np.frombuffer(file.read(entry["size"]), "B")
    if is_raw:
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, entry["type"])
    return array


def encode(value: Any, file: BinaryIO) -> Any:
    if value is None:
        return None
    if isinstance(value, Exception):
        return {"unfetched": str(value)}
    if isinstance(value, list):
        return {"sequence": [encode(item, file) for item in value]}
    if isinstance(value, dict):
        return {"map": sorted(value.items())}
    if hasattr(value, "data_ptr") and value.data_type() in RAW_TYPES:
        element_type, bits = RAW_TYPES[value.data_type()]
        shape = value.shape()
        for size in shape:
            bits *= size
        data = ctypes.string_at(value.data_ptr(), (bits + 7) // 8) if bits else b""
    elif hasattr(value, "data_ptr") and value.is_tensor():
        return encode(value.numpy(), file)
    elif not hasattr(value, "dtype"):
        return {"unfetched": "onnxruntime's Python API cannot return it"}
    elif value.dtype.kind in "OU":
        return {"strings": value.reshape(-1).tolist(), "shape": value.shape}
    elif value.nbytes > MAX_OUTPUT_BYTES:
        return {"unfetched": "it is larger than 1 GiB"}
    else:
        element_type = next(n for n, name in NUMPY_TYPES.items() if name == value.dtype.name)
        shape, data = value.shape, value.tobytes()
    entry = {"type": element_type, "shape": shape, "offset": file.tell(), "size": len(data)}
    file.write(data)
    return entry


# Loading and running


def import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for name in VERDICT_CHANGING_VARIABLES:
        os.environ.pop(name, None)
    gc.disable()  # Importing is most of a small scan's time, and makes no garbage.
    import onnxruntime

    gc.freeze()
    gc.enable()
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def outcome(error: Exception | None = None) -> dict[str, Any]:
    if error is None:
        return {"status": "ok"}
    status = "skipped" if isinstance(error, CannotFeedError) else "error"
    return {"status": status, "error_type": type(error).__name__, "message": str(error)}


def model_source(ort: Any, step: dict[str, Any], scratch: str) -> str | bytes:
    """What to open: the path as given, or a relabelled model that still finds its weights."""
    path: str = step["model"]
    if not step.get("stamp") and not step.get("weights_dir"):
        return os.fsencode(path).decode()  # The runtime takes UTF-8, whatever the locale.
    with open(path, "rb") as file:
        data = file.read()
    if step.get("stamp"):
        data = b"".join(stamp(data, *step["stamp"]))
    if not step.get("weights_dir"):
        return data
    # Symlinks to weights are refused from 1.24. Before that, some optimisers need a model path.
    if tuple(int(part) for part in ort.__version__.split(".")[:2]) >= (1, 24):
        os.chdir(step["weights_dir"])
        return data
    for location in step["weights"]:
        link = os.path.join(scratch, location)
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            link_or_copy(os.path.join(step["weights_dir"], location), link)
    copy = os.path.join(scratch, "ortmatrix-stamp.onnx")
    with open(copy, "wb") as stamped:
        stamped.write(data)
    return copy


def link_or_copy(source: str, link: str) -> None:
    try:
        os.symlink(source, link)
    except OSError:  # Windows grants symlinks only in developer mode.
        import shutil

        shutil.copyfile(source, link)


def open_session(ort: Any, source: str | bytes, step: dict[str, Any], scratch: str) -> Any:
    provider = step.get("provider", CPU)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if step.get("level") in LEVELS:
        level = getattr(ort.GraphOptimizationLevel, LEVELS[step["level"]])
        options.graph_optimization_level = level
    if not step.get("prepack", True):
        options.add_session_config_entry("session.disable_prepacking", "1")
    if provider != CPU:
        if provider not in ort.get_available_providers():
            raise ProviderError("this build has only " + ", ".join(ort.get_available_providers()))
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        options.enable_profiling = bool(step.get("inputs"))
        options.profile_file_prefix = os.path.join(scratch, "profile")
    extra = {"disabled_optimizers": set(step["disabled"])} if step.get("disabled") else {}
    ort.set_seed(step.get("seed", 0))
    session = ort.InferenceSession(
        source, options, providers=[provider], enable_fallback=0, **extra
    )
    session.disable_fallback()
    if provider not in session.get_providers():
        raise ProviderError("it did not start, and onnxruntime fell back to the CPU")
    return session


def fetch(ort: Any, session: Any, feed: dict[str, Any]) -> dict[str, Any]:
    names = [output.name for output in session.get_outputs()]
    raw = [output.name for output in session.get_outputs() if output.type.lower() in RAW_TYPES]
    if not raw:
        return dict(zip(names, session.run(names, feed)))
    try:
        wrap = ort.OrtValue.ortvalue_from_numpy
        values = {k: v if hasattr(v, "data_ptr") else wrap(v) for k, v in feed.items()}
    except Exception as error:  # Strings, sequences and maps cannot be wrapped.
        rest = [name for name in names if name not in raw]
        fetched = dict(zip(rest, session.run(rest, feed))) if rest else {}
        return {name: fetched.get(name, error) for name in names}
    return dict(zip(names, session.run_with_ort_values(names, values)))


def run_samples(ort: Any, session: Any, step: dict[str, Any]) -> dict[str, Any]:
    errors, accepted, index = [], [], []
    with open(step["inputs"], "rb") as inputs, open(step["outputs"], "wb") as outputs:
        inputs.seek(-8, os.SEEK_END)
        size = int.from_bytes(inputs.read(8), "little")
        inputs.seek(-8 - size, os.SEEK_END)
        for number, sample in enumerate(json.loads(inputs.read(size))):
            try:
                feed = {name: decode(ort, entry, inputs) for name, entry in sample.items()}
                values = fetch(ort, session, {k: v for k, v in feed.items() if v is not None})
            except Exception as error:
                errors.append(outcome(error))
                continue
            accepted.append(number)
            index.append({name: encode(value, outputs) for name, value in values.items()})
        text = json.dumps(index).encode()
        outputs.write(text + len(text).to_bytes(8, "little"))
    return {"run": errors[0] if errors else outcome(), "accepted": accepted}


def placed_nodes(session: Any, has_run: bool) -> list[list[str]] | None:
    """Provider and operator of each node, where this release can tell."""
    if hasattr(session, "get_provider_graph_assignment_info"):
        parts = session.get_provider_graph_assignment_info()
        if placed := [[part.ep_name, node.op_type] for part in parts for node in part.get_nodes()]:
            return placed
    if not has_run:
        return None
    with open(session.end_profiling(), encoding="utf-8", errors="replace") as file:
        events = {event["name"]: event.get("args", {}) for event in json.load(file)}
    return [[args["provider"], args["op_name"]] for args in events.values() if "provider" in args]


def try_model(ort: Any, step: dict[str, Any], scratch: str, say: Callable[..., None]) -> None:
    source = model_source(ort, step, scratch)
    try:
        session = open_session(ort, source, step, scratch)
    except Exception as error:
        say(load=outcome(error), done=True)
        return
    say(
        load=outcome(),
        takes=[{"name": v.name, "type": v.type, "dims": v.shape} for v in session.get_inputs()],
        gives=[{"name": v.name, "type": v.type, "dims": v.shape} for v in session.get_outputs()],
    )
    answer = run_samples(ort, session, step) if step.get("inputs") else {}
    if step.get("provider", CPU) != CPU:
        answer["placed"] = placed_nodes(session, bool(answer.get("accepted")))
    del session  # A crash on the way out belongs to this step, not to the next.
    say(**answer, done=True)


def describe(ort: Any) -> dict[str, Any]:
    from importlib import metadata

    import numpy

    site = os.path.dirname(os.path.dirname(ort.__file__))
    installed = metadata.distributions(path=[site])
    names = [str(item.metadata["Name"]).lower().replace("_", "-") for item in installed]
    flavours = sorted(name for name in names if name in ("onnxruntime-gpu", "onnxruntime-openvino"))
    core = sys.modules.get("onnxruntime.capi.onnxruntime_pybind11_state", ort)
    return {
        "package": flavours[0] if flavours else "onnxruntime",
        "version": ort.__version__,
        "python": platform.python_version(),
        "numpy": numpy.__version__,
        "binary": core.__file__,
        "files": [sys.executable, site, ort.__file__, numpy.__file__],
    }


def serve(request_path: str) -> None:
    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    with open(request["answers"], "w", encoding="utf-8") as answers:

        def say(**line: Any) -> None:
            print(json.dumps(line), file=answers, flush=True)

        ort = import_runtime()
        say(ready=describe(ort) if request.get("describe") else {})
        for step in request["steps"]:
            try_model(ort, step, os.path.dirname(request_path), say)


def leave_nothing_behind() -> None:
    """No core dump in a weights folder, and no probe that outlives a killed harness."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)


# On its own, on a device


def load_alone(path: str, opset: int | None = None) -> dict[str, Any]:
    """One load in a process of its own, so that a crash or a hang costs one answer."""
    import subprocess
    import tempfile

    folder = os.path.dirname(os.path.abspath(path))
    step: dict[str, Any] = {"model": os.path.abspath(path)}
    if opset is not None:
        step.update(weights_dir=folder, weights=os.listdir(folder))
        step.update(stamp=[opset, None] if opset else None)
    with tempfile.TemporaryDirectory(prefix="probe-") as scratch:
        request, answers = (os.path.join(scratch, f"probe-{n}.json") for n in ("in", "out"))
        with open(request, "w", encoding="utf-8") as file:
            json.dump({"answers": answers, "steps": [step]}, file)
        command = [sys.executable, os.path.abspath(__file__), "serve", request]
        try:
            ended = subprocess.run(command, capture_output=True, timeout=300)
        except subprocess.TimeoutExpired:
            return {"load": "error", "error_type": "Timeout", "message": "no answer in 300 s"}
        if ended.returncode == PROBE_FAULT:
            raise ValueError(ended.stderr.decode(errors="replace").splitlines()[-1])
        if ended.returncode:
            return {"load": "error", "error_type": "Crash", "message": f"exit {ended.returncode}"}
        with open(answers, encoding="utf-8") as lines:
            load = json.loads(lines.readlines()[1])["load"]
    return {"load": load.pop("status"), "error_type": None, "message": "", **load}


def scan_alone(path: str) -> dict[str, Any]:
    if load_alone(path)["load"] != load_alone(path, opset=0)["load"]:
        raise ValueError("stamps cannot reach the weights; copy the model and them to one folder")
    opsets = range(1, 28)
    ok = [opset for opset in opsets if load_alone(path, opset)["load"] == "ok"]
    failed = [opset for opset in opsets if opset not in ok]
    bounds = {"min_ok": min(ok, default=None), "max_ok": max(ok, default=None)}
    return {**bounds, "ok": ok, "failed": failed}


def stamp_file(path: str, opset: str, ir_version: str, out: str) -> dict[str, Any]:
    if os.path.exists(out) and os.path.samefile(path, out):
        raise ValueError("OUT is the model itself; name another file")
    with open(path, "rb") as model:
        pieces = stamp(model.read(), int(opset), int(ir_version))
    with open(out, "wb") as file:
        file.writelines(pieces)
    return {"out": out, "opset": int(opset), "ir_version": int(ir_version)}


def main(arguments: list[str]) -> int:
    commands: dict[tuple[str, int], Callable[..., dict[str, Any]]] = {
        ("load", 1): load_alone,
        ("scan", 1): scan_alone,
        ("stamp", 4): stamp_file,
    }
    name, *rest = arguments or [""]
    if (name, len(rest)) == ("serve", 1):
        try:
            leave_nothing_behind()
            serve(rest[0])
        except Exception:
            sys.excepthook(*sys.exc_info())
            return PROBE_FAULT
        os._exit(0)  # Every answer is written; tearing the runtime down only costs time.
    if (name, len(rest)) not in commands:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        print(json.dumps(commands[name, len(rest)](*rest)))
    except (OSError, ValueError) as error:
        print(json.dumps({"error": str(error)}))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
