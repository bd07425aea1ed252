"""One sample's values in a file: raw bytes, then a JSON index, then the index's length."""

from __future__ import annotations

import ctypes
import io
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


NUMBERS = {np.dtype(name): number for number, name in NUMPY_TYPES.items()}


def read(ort: Any, path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        return load(ort, file)


def load(ort: Any, file: BinaryIO) -> dict[str, Any]:
    file.seek(-8, os.SEEK_END)
    size = int.from_bytes(file.read(8), "little")
    file.seek(-8 - size, os.SEEK_END)
    index = json.loads(file.read(size).decode())
    return {name: decode(ort, entry, file) for name, entry in index.items() if entry}


def write(values: dict[str, Any], path: str) -> None:
    with open(path, "wb") as file:
        dump(values, file)


def packed(values: dict[str, Any]) -> bytes:
    dump(values, file := io.BytesIO())
    return file.getvalue()


def dump(values: dict[str, Any], file: BinaryIO) -> None:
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
    if "unfetched" in entry:
        raise CannotFeedError(entry["unfetched"])
    file.seek(entry["offset"])
    if entry["type"] in NUMPY_TYPES:
        array = np.empty(entry["shape"], NUMPY_TYPES[entry["type"]])
        file.readinto(array)  # type: ignore[attr-defined]
        return array
    if not hasattr(ort and ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
        raise CannotFeedError("this release's Python API cannot pass an input of this type")
    is_wide = entry["type"] == RAW_TYPES["tensor(bfloat16)"][0]
    array = np.zeros(entry["shape"], "uint16" if is_wide else "uint8")
    array.reshape(-1).view("uint8")[: entry["size"]] = np.frombuffer(file.read(entry["size"]), "B")
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(array, entry["type"])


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
        element_type, shape, data = NUMBERS[value.dtype], value.shape, value.tobytes()
    entry = {"type": element_type, "shape": shape, "offset": file.tell(), "size": len(data)}
    file.write(data)
    return entry


def fetch(
    ort: Any, session: Any, feed: dict[str, Any], names: list[str] | None = None, *options: Any
) -> dict[str, Any]:
    outputs = session.get_outputs()
    names = names or [output.name for output in outputs]
    raw = [one.name for one in outputs if one.type.lower() in RAW_TYPES and one.name in names]
    if not raw:
        return dict(zip(names, session.run(names, feed, *options)))
    try:
        wrap = ort.OrtValue.ortvalue_from_numpy
        values = {k: v if hasattr(v, "data_ptr") else wrap(v) for k, v in feed.items()}
    except Exception as error:  # Strings, sequences and maps cannot be wrapped.
        rest = [name for name in names if name not in raw]
        fetched = dict(zip(rest, session.run(rest, feed, *options))) if rest else {}
        return {name: fetched.get(name, error) for name in names}
    return dict(zip(names, session.run_with_ort_values(names, values, *options)))
