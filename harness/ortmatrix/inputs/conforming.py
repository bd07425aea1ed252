"""Fitting the user's data to the model's declared types, or saying why it does not fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper

from ortmatrix.errors import OrtmatrixError
from ortmatrix.inputs.data_files import UNNAMED, RawSample
from ortmatrix.inputs.hints import Hint
from ortmatrix.model.facts import dims_of, element_name, type_name
from ortmatrix.model.weights import element_bits
from ortmatrix.probing.values import Array, Value, is_float
from ortmatrix.wording import did_you_mean, listing, shape_text


@dataclass(frozen=True, kw_only=True)
class Conformer:
    path: Path
    role: str
    declared: Sequence[ValueInfoProto]
    required: Sequence[str] = ()
    hints: Mapping[str, Hint] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def sample(self, raw: RawSample) -> dict[str, Value]:
        types = {value.name: value.type for value in self.declared}
        expected = list(self.required or types)
        if UNNAMED in raw:
            if len(expected) != 1:
                raise self._misfit(f"{self.role}s", listing(expected, 20), "one unnamed array")
            raw = {expected[0]: raw[UNNAMED]}
        unknown = [name for name in raw if name not in types]
        if unknown or not set(self.required) <= set(raw) or (self.role == "output" and not raw):
            hint = did_you_mean(unknown[0], types) if unknown else ""
            given = listing(raw, 20) or "none"
            raise self._misfit(f"{self.role} names", listing(expected, 20) or "none", given, hint)
        return {name: self._value(name, raw[name], types[name]) for name in types if name in raw}

    def _misfit(self, what: str, expected: str, given: str, hint: str = "") -> OrtmatrixError:
        return OrtmatrixError(
            f"{self.path} does not fit the model. "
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
        fixed = dims if dims and self.role == "input" else ()
        if dims is not None and (
            len(dims) != array.ndim
            or any(
                isinstance(d, int) and 0 <= d != n for d, n in zip(fixed, array.shape, strict=False)
            )
        ):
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
        if array.dtype == dtype and items is None:
            return array
        if array.dtype.kind == "V" and array.dtype.name.startswith("void"):
            if array.itemsize == dtype.itemsize:  # How NumPy saves a type that it lacks.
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
