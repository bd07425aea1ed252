"""Validate the user's data against the model's declared types and shapes, and convert it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper

from ortmatrix.collect.samples.data_files import UNNAMED, RawSample
from ortmatrix.collect.samples.hints import Hint
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import Dim
from ortmatrix.model.facts import dims_of, element_name, type_name
from ortmatrix.model.weights import element_bits
from ortmatrix.runtimes.probing.values import Array, Value, is_float
from ortmatrix.wording import did_you_mean, listing, shape_text

_NAME_IT = "Give it by name; in Python, a tuple with None for the others also serves. "
_CACHE_NOTE = "The decoder's cache was not given, so it is empty."


@dataclass(frozen=True, kw_only=True)
class Conformer:
    # Where the data came from, such as a file name, for error messages.
    source: str
    role: str
    declared: Sequence[ValueInfoProto]
    required: Sequence[str] = ()
    hints: Mapping[str, Hint] = field(default_factory=dict)
    # A decoder's KV-cache inputs, which the user may omit.
    caches: Sequence[str] = ()
    # The class labels of each ZipMap output.
    labels: Mapping[str, list[int | str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def sample(self, raw: RawSample, batch: int = 1) -> dict[str, Value]:
        types = {value.name: value.type for value in self.declared}
        expected = list(self.required or types)
        caches = [n for n in self.caches if _empty_cache(types[n], 1) is not None]
        expected = [name for name in expected if name in raw or name not in caches]
        if UNNAMED in raw:
            if len(expected) != 1:
                raise self._misfit(
                    f"{self.role}s", listing(expected, 20), "one unnamed array", _NAME_IT
                )
            raw = {expected[0]: raw[UNNAMED]}
        unknown = [name for name in raw if name not in types]
        if (
            unknown
            or not set(self.required) <= {*raw, *caches}
            or (self.role == "output" and not raw)
        ):
            hint = did_you_mean(unknown[0], types) if unknown else ""
            names = listing(raw, 20) or "none"
            raise self._misfit(f"{self.role} names", listing(expected, 20) or "none", names, hint)
        if self.role == "output":
            raw = {name: self._as_declared(name, raw[name], types[name], batch) for name in raw}
        given = {name: self._value(name, raw[name], types[name]) for name in raw}
        for name in (name for name in caches if name not in raw):
            given[name] = _empty_cache(types[name], batch_of(given))
            self.notes.extend({_CACHE_NOTE} - set(self.notes))
        return {name: given[name] for name in types if name in given}

    def _as_declared(self, name: str, raw: Any, kind: TypeProto, batch: int) -> Any:
        """Adapt an expected output: turn scores into ZipMap maps, or add or drop a size-1 axis."""
        shape, dims = _shape_of(raw), dims_of(kind)
        if (labels := self.labels.get(name)) and len(shape) == 2:
            if shape[1] != len(labels):
                raise self._misfit(f"shape of '{name}'", f"[?, {len(labels)}]", shape_text(shape))
            return [dict(zip(labels, row, strict=True)) for row in np.asarray(raw).tolist()]
        if dims is None or not kind.HasField("tensor_type") or abs(len(shape) - len(dims)) != 1:
            return raw
        places = range(max(len(shape), len(dims)))
        choices = [(*shape[:at], 1, *shape[at:]) for at in places]
        if len(shape) > len(dims):
            choices = [(*shape[:at], *shape[at + 1 :]) for at in places if shape[at] == 1]
        fitting = [choice for choice in choices if _fits(choice, dims)]
        best = next(
            (choice for choice in fitting if choice[:1] == (batch,)), next(iter(fitting), shape)
        )
        reshaped = np.asarray(raw, None if isinstance(raw, np.ndarray) else object).reshape(best)
        return reshaped if isinstance(raw, np.ndarray) else reshaped.tolist()

    def _misfit(self, what: str, expected: str, given: str, hint: str = "") -> OrtmatrixError:
        return OrtmatrixError(
            f"{self.source} does not fit the model. "
            f"For the {what}: expected {expected}; given {given}.",
            f"{hint}`modelmeta info` lists the model's inputs and outputs.",
        )

    def _value(self, name: str, raw: Any, kind: TypeProto) -> Value:
        if kind.HasField("optional_type"):
            return None if raw is None else self._value(name, raw, kind.optional_type.elem_type)
        if kind.HasField("sequence_type") and isinstance(raw, list | np.ndarray):
            return [self._value(name, item, kind.sequence_type.elem_type) for item in raw]
        if kind.HasField("map_type") and isinstance(raw, dict):
            return self._map(name, raw, kind)
        if kind.WhichOneof("value") not in (None, "tensor_type"):
            raise self._misfit(f"type of '{name}'", type_name(kind), type(raw).__name__)
        try:
            array = _as_array(raw, kind.tensor_type.elem_type)
        except ValueError:
            raise self._misfit(f"shape of '{name}'", "rows of one length", "ragged rows") from None
        self._check_shape(name, array, kind)
        converted = self._converted(name, array, kind.tensor_type.elem_type)
        if isinstance(raw, np.ndarray) and converted.dtype not in (array.dtype, object):
            note = (
                f"The {self.role} '{name}' was converted from {array.dtype} to {converted.dtype}."
            )
            self.notes.extend({note} - set(self.notes))
        limit = self.hints.get(name, Hint()).certain_limit
        if limit and converted.dtype.kind != "O":
            self._check_range(name, converted, -limit, limit - 1, f" (a table of {limit} rows)")
        return converted

    def _map(self, name: str, raw: dict[Any, Any], kind: TypeProto) -> Value:
        element = kind.map_type.value_type.tensor_type.elem_type
        try:
            keys = [k.decode() if isinstance(k, bytes) else k for k in raw]
            keys = list(map(str if kind.map_type.key_type == TensorProto.STRING else int, keys))
            values = np.asarray(list(raw.values())).reshape(len(keys))
        except ValueError:
            raise self._misfit(f"type of '{name}'", type_name(kind), "another map") from None
        return dict(zip(keys, self._converted(name, values, element).tolist(), strict=True))

    def _check_shape(self, name: str, array: Array, kind: TypeProto) -> None:
        dims = dims_of(kind)
        # Declared output sizes are often stale, so only a runtime's answer can contradict them.
        fixed = dims if self.role == "input" else [None] * len(dims or ())
        if dims is not None and not _fits(array.shape, fixed or ()):
            expected = f"{shape_text(dims)} (rank {len(dims)})"
            given = f"{shape_text(array.shape)} (rank {array.ndim})"
            raise self._misfit(f"shape of '{name}'", expected, given)

    def _converted(self, name: str, array: Array, element: int) -> Array:
        if not element_bits(element):
            return array
        dtype = helper.tensor_dtype_to_np_dtype(element)
        items = array.reshape(-1).tolist() if array.dtype.kind in "OUS" else None
        are_strings = items is not None and all(isinstance(item, str | bytes) for item in items)
        if element == TensorProto.STRING and (are_strings or not array.size):
            texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in items or []]
            return np.array(texts, dtype=object).reshape(array.shape)
        if items and all(isinstance(item, int | float | np.number) for item in items):
            array, items = np.array(items).reshape(array.shape), None
        if array.dtype == dtype and items is None:
            return array
        if array.dtype.kind == "V" and array.dtype.name.startswith("void"):
            if array.itemsize == dtype.itemsize:  # NumPy saves e.g. bfloat16 as raw bytes.
                return array.view(dtype)
            items = []
        if element == TensorProto.STRING or items is not None or array.dtype.kind in "cmM":
            given = (
                "strings" if are_strings else "nulls or mixed values" if items else str(array.dtype)
            )
            raise self._misfit(f"type of '{name}'", TensorProto.DataType.Name(element), given)
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
            if is_float(converted):
                lost = np.isfinite(array) & ~np.isfinite(converted)
            else:
                lost = converted.astype(np.float64) != array.astype(np.float64)
        if lost.any():
            given = f"{array[lost].flat[0]} ({array.dtype})"
            raise self._misfit(f"values of '{name}'", f"{_range_of(dtype)}", given)
        return converted

    def _check_range(self, name: str, array: Array, low: int, high: int, why: str) -> None:
        if array.size and (float(array.min()) < low or float(array.max()) >= high + 1):
            given = f"{array.min()} to {array.max()}"
            raise self._misfit(f"value range of '{name}'", f"0 to {high}{why}", given)


def batch_of(sample: Mapping[str, Value]) -> int:
    return next((len(v) for v in sample.values() if isinstance(v, np.ndarray) and v.ndim > 1), 1)


def _empty_cache(kind: TypeProto, batch: int) -> Array | None:
    """Make an empty KV cache for the first decoding step. None if no axis can have size 0."""
    dims, element = dims_of(kind) or (), kind.tensor_type.elem_type
    shape = [
        dim if _is_fixed(dim) else batch if not at or "batch" in str(dim).lower() else 0
        for at, dim in enumerate(dims)
    ]
    if not (0 in shape and element_bits(element)):
        return None
    return np.zeros(shape, helper.tensor_dtype_to_np_dtype(element))


def _is_fixed(dim: Dim) -> TypeGuard[int]:
    return isinstance(dim, int) and dim >= 0


def _fits(shape: Sequence[int], dims: Sequence[Dim]) -> bool:
    pairs = zip(dims, shape, strict=False)
    return len(shape) == len(dims) and all(dim == size or not _is_fixed(dim) for dim, size in pairs)


def _shape_of(raw: Any) -> tuple[int, ...]:
    try:
        return tuple(np.shape(raw))
    except ValueError:  # Ragged rows get their own message later.
        return ()


def _as_array(raw: Any, element: int) -> Array:
    """Make an array with every value as given. NumPy would turn a mixed list into one type."""
    array = np.asarray(raw)
    if not isinstance(raw, list) or array.dtype.kind not in "USf":
        return array
    items = np.asarray(raw, dtype=object)
    if array.dtype.kind != "f":
        return items
    if "INT" not in element_name(element) or not np.all(np.abs(array) < 2**63) or np.any(array % 1):
        return array
    return np.array([int(number) for number in items.flat], np.int64).reshape(items.shape)


def _range_of(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "iu":
        return (
            f"whole numbers in the range {np.iinfo(dtype).min} to {np.iinfo(dtype).max} ({dtype})"
        )
    return f"numbers in the range of {dtype}"
