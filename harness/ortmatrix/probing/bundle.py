"""Samples of values in a file that every probe can read: raw bytes, then a JSON index."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ortmatrix.files import file_sha256
from ortmatrix.model.weights import element_bits


@dataclass(frozen=True)
class Unfetched:
    """An output that the runtime computed but could not hand over."""

    reason: str


Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "Array | list[Value] | dict[Any, Any] | Unfetched | None"
Sample: TypeAlias = Mapping[str, Value]


@dataclass(frozen=True)
class Bundle:
    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(path, file_sha256(path))

    @classmethod
    def write(cls, path: Path, samples: Iterable[Sample]) -> Self:
        with path.open("wb") as file:
            index = [{name: _encode(v, file) for name, v in sample.items()} for sample in samples]
            text = json.dumps(index).encode()
            file.write(text + len(text).to_bytes(8, "little"))
        return cls.at(path)

    def __iter__(self) -> Iterator[Sample]:
        return (_StoredSample(self.path, entries) for entries in self._index())

    def __len__(self) -> int:
        return len(self._index())

    def _index(self) -> list[dict[str, Any]]:
        with self.path.open("rb") as file:
            file.seek(-8, os.SEEK_END)
            size = int.from_bytes(file.read(8), "little")
            file.seek(-8 - size, os.SEEK_END)
            return list(json.loads(file.read(size)))


class _StoredSample(Mapping[str, Value]):
    """Reads a value only when it is asked for, so that one at a time is in memory."""

    def __init__(self, path: Path, entries: dict[str, Any]) -> None:
        self._path = path
        self._entries = entries

    def __getitem__(self, name: str) -> Value:
        with self._path.open("rb") as file:
            return _decode(self._entries[name], file)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def is_text(array: Array) -> bool:
    return array.dtype.kind in "OU"


def is_float(array: Array) -> bool:
    """True for the types that NumPy lacks, such as bfloat16, as well."""
    return "float" in array.dtype.name or array.dtype.kind == "c"


def element_type(array: Array) -> int:
    return TensorProto.STRING if is_text(array) else helper.np_dtype_to_tensor_dtype(array.dtype)


def _encode(value: Value, file: BinaryIO) -> Any:
    if value is None:
        return None
    if isinstance(value, Unfetched):
        return {"unfetched": value.reason}
    if isinstance(value, list):
        return {"sequence": [_encode(item, file) for item in value]}
    if isinstance(value, dict):
        return {"map": sorted(value.items())}
    if is_text(value):
        return {"strings": value.reshape(-1).tolist(), "shape": value.shape}
    kind, offset = element_type(value), file.tell()
    if element_bits(kind) < 8:
        file.write(numpy_helper.from_array(value).raw_data)
    else:
        file.write(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    return {"type": kind, "shape": value.shape, "offset": offset, "size": file.tell() - offset}


def _decode(entry: Any, file: BinaryIO) -> Value:
    if entry is None:
        return None
    if "unfetched" in entry:
        return Unfetched(entry["unfetched"])
    if "sequence" in entry:
        return [_decode(item, file) for item in entry["sequence"]]
    if "map" in entry:
        return dict(entry["map"])
    if "strings" in entry:
        return np.array(entry["strings"], dtype=object).reshape(entry["shape"])
    kind, shape = entry["type"], entry["shape"]
    file.seek(entry["offset"])
    data = file.read(entry["size"])
    if element_bits(kind) < 8:
        return numpy_helper.to_array(TensorProto(data_type=kind, dims=shape, raw_data=data))
    return np.frombuffer(data, helper.tensor_dtype_to_np_dtype(kind)).reshape(shape)
