"""One sample's values in a file: raw bytes, then a JSON index, then the index's length."""

from __future__ import annotations

import ctypes
import json
import os
from typing import Any, BinaryIO

import numpy as np

MAX_OUTPUT_BYTES = 1 << 30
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


class CannotFeedError(Exception):
    """This release's Python API has no way to pass an input of that type."""


def read(ort: Any, path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(8), "little")
        file.seek(-8 - size, os.SEEK_END)
        index = json.loads(file.read(size))
        return {name: decode(ort, entry, file) for name, entry in index.items() if entry}


def write(values: dict[str, Any], path: str) -> None:
    with open(path, "wb") as file:
        text = json.dumps({name: encode(value, file) for name, value in values.items()}).encode()
        file.write(text + len(text).to_bytes(8, "little"))


def decode(ort: Any, entry: Any, file: BinaryIO) -> Any:
    if entry is None:
        return None
    if "sequence" in entry:
        return [decode(ort, item, file) for item in entry["sequence"]]
    if "map" in entry:
        return dict(entry["map"])
    if "strings" in entry:
        return np.array(entry["strings"], dtype=object).reshape(entry["shape"])
    is_raw = entry["type"] not in NUMPY_TYPES
    if is_raw and not hasattr(ort and ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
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
