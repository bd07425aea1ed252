"""One sample's values in a file that every probe can read: raw bytes, then a JSON index."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from ortmatrix.evidence.model_run import SampleFacts
from ortmatrix.model.weights import element_bits
from ortmatrix.workspace.files import file_sha256


@dataclass(frozen=True)
class Unfetched:
    """An output that the runtime computed but could not hand over."""

    reason: str


Array: TypeAlias = NDArray[Any]
Value: TypeAlias = "Array | list[Value] | dict[Any, Any] | Unfetched | None"


@dataclass(frozen=True)
class Values:
    """One sample's values in a file. Each is read when asked for, to keep few in memory."""

    sha256: str
    path: str = field(repr=False, compare=False)

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls(file_sha256(path), str(path))

    @classmethod
    def write(cls, path: Path, values: Mapping[str, Value]) -> Self:
        with path.open("wb") as file:
            text = json.dumps({name: _encode(v, file) for name, v in values.items()}).encode()
            file.write(text + len(text).to_bytes(8, "little"))
        return cls.at(path)

    @classmethod
    def save(cls, path: Path, packed: bytes) -> Self:
        path.write_bytes(packed)
        return cls(hashlib.sha256(packed).hexdigest(), str(path))

    def __getitem__(self, name: str) -> Value:
        def read(offset: int, size: int) -> bytes:
            file.seek(offset)
            return file.read(size)

        with open(self.path, "rb") as file:
            return _decode(_index(self)[name], read)

    def names(self) -> list[str]:
        return list(_index(self))

    def items(self) -> Iterator[tuple[str, Value]]:
        return ((name, self[name]) for name in self.names())

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each value that is a tensor."""
        entries = _index(self).items()
        return {name: tuple(entry["shape"]) for name, entry in entries if "shape" in (entry or ())}

    def discard(self) -> None:
        os.unlink(self.path)


@dataclass(frozen=True)
class Padding:
    """The positions that a mask hides. What a model gives there means nothing."""

    length: int
    # For each row of the batch, how many positions count.
    kept: tuple[int, ...]
    # Each output, with an axis that holds the positions if it has that length.
    axes: tuple[tuple[str, int], ...]

    def cleared(self, outputs: Values) -> Values:
        """Write the outputs again, with zeros at those positions."""
        values, shapes, done = dict(outputs.items()), outputs.shapes(), set()
        hidden = np.arange(self.length) >= np.array(self.kept)[:, None]
        for name, axis in self.axes:
            shape = shapes.get(name, ())
            if (
                name not in done
                and shape[:1] == (len(self.kept),)
                and shape[axis : axis + 1] == (self.length,)
            ):
                values[name] = array = np.array(values[name])
                np.moveaxis(array, axis, 1)[hidden] = "" if is_text(array) else 0
                done.add(name)
        return Values.write(Path(outputs.path), values) if done else outputs


@dataclass(frozen=True)
class Sample:
    values: Values
    number: int = field(default=0, repr=False)
    # For an edge sample, its condition in the user's words.
    edge: str | None = None
    # Of an edge sample. "plausible": NaN on it is worth a caution. "refused": by the baseline.
    kind: Literal["plain", "plausible", "refused"] = "plain"
    padding: Padding | None = None

    @property
    def facts(self) -> SampleFacts:
        is_refused = self.kind == "refused"
        return SampleFacts(
            shapes=self.values.shapes(), edge=self.edge, is_refused_by_baseline=is_refused
        )


@lru_cache(maxsize=256)
def _index(values: Values) -> dict[str, Any]:
    with open(values.path, "rb") as file:
        file.seek(-8, os.SEEK_END)
        size = int.from_bytes(file.read(8), "little")
        file.seek(-8 - size, os.SEEK_END)
        return dict(json.loads(file.read(size)))


def index_text(packed: bytes) -> bytes:
    """Return the JSON index of values that are held in memory."""
    return packed[-8 - int.from_bytes(packed[-8:], "little") : -8]


def unpacked(packed: bytes) -> dict[str, Value]:
    """Return values that are held in memory. The arrays are views of `packed`."""

    def read(offset: int, size: int) -> memoryview:
        return memoryview(packed)[offset : offset + size]

    return {name: _decode(entry, read) for name, entry in json.loads(index_text(packed)).items()}


def varied(value: Value, times: int = 1) -> Value:
    """Return other values of the same kind: in reverse order and, for floats, a little smaller.

    The first axis gets `times` its size.
    """
    if isinstance(value, list):
        return [varied(item, times) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    other = value.reshape(-1)[::-1] * 0.75 if is_float(value) else value.reshape(-1)[::-1]
    other = other.astype(value.dtype).reshape(value.shape)
    return np.concatenate([other] * times) if other.ndim else other


def is_text(array: Array) -> bool:
    return array.dtype.kind in "OU"


def is_float(array: Array) -> bool:
    """Whether an array holds floats, including those that NumPy lacks, such as bfloat16."""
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


def _decode(entry: Any, read: Callable[[int, int], bytes | memoryview]) -> Value:
    if entry is None:
        return None
    if "unfetched" in entry:
        return Unfetched(entry["unfetched"])
    if "sequence" in entry:
        return [_decode(item, read) for item in entry["sequence"]]
    if "map" in entry:
        return dict(entry["map"])
    if "strings" in entry:
        return np.array(entry["strings"], dtype=object).reshape(entry["shape"])
    kind, shape = entry["type"], entry["shape"]
    data = read(entry["offset"], entry["size"])
    if element_bits(kind) < 8:
        return numpy_helper.to_array(TensorProto(data_type=kind, dims=shape, raw_data=bytes(data)))
    return np.frombuffer(data, helper.tensor_dtype_to_np_dtype(kind)).reshape(shape)
