"""The values of one input, for one recipe.

Floats are normal values, and positive before Log, Sqrt or a division. Indices stay within their
table. Masks, lengths and positions fit each other, in the mask's own convention. Scales and zero
points keep the outputs from saturating. Categories are the model's own, and one that it lacks.
The features of trees, and what a comparison tests, lie on each side of the constant, and on it.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from ortmatrix.collect.samples.hints import Hint
from ortmatrix.collect.samples.recipes import Recipe
from ortmatrix.model.facts import dims_of
from ortmatrix.model.weights import element_bits
from ortmatrix.runtimes.probing.values import Array, Value, is_float

_WORDS = ["alpha", "beta", "gamma", "one two"]
_SETTING = re.compile(r"speed|scale|rate|temp|alpha|beta|ratio|factor|penalty|thresh|guidance")
OFFSET, HUGE = 1000, 2**31


class CannotGenerateError(Exception):
    """An input has a type that no value can be made for."""


@dataclass(frozen=True, kw_only=True)
class Filler:
    name: str
    hint: Hint
    recipe: Recipe
    random: np.random.Generator
    # New positions in the sequence, and those before them in a cache.
    length: int
    past: int
    # Indices stay below this.
    limit: int | None
    may_be_negative: bool

    def value(self, kind: TypeProto, shape: tuple[int, ...]) -> Value:
        if kind.HasField("optional_type"):
            return self.value(kind.optional_type.elem_type, shape)
        if kind.HasField("sequence_type"):
            return [self.value(kind.sequence_type.elem_type, shape) for _ in range(2)]
        if kind.HasField("map_type"):
            is_named = kind.map_type.key_type == TensorProto.STRING
            keys = self.hint.choices.get(None) or (_WORDS if is_named else range(4))
            values = np.asarray(self.value(kind.map_type.value_type, (len(keys),)))
            return dict(zip(keys, values.tolist(), strict=True))
        if not element_bits(kind.tensor_type.elem_type):
            raise CannotGenerateError(f"no value can be made for the type of '{self.name}'")
        dtype = helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
        is_fixed = all(isinstance(dim, int) for dim in dims_of(kind) or ())
        filled = self._by_role(dtype, shape)
        if filled is None:
            filled = self._by_type(dtype, shape, math.prod(shape) if is_fixed else math.inf)
        array = np.array(np.broadcast_to(filled, shape), dtype)
        self._apply_known_values(array)
        self._apply_conditions(array)
        return array

    def _has_edge(self, kind: str) -> bool:
        edge = self.recipe.edge
        return edge is not None and edge.kind == kind and edge.subject in ("", self.name)

    def _by_role(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        if (selected := dict(self.recipe.selected).get(self.name)) is not None:
            is_spread = self.hint.centres and dtype.kind == "f"
            return selected + self._unit(shape) - 0.5 if is_spread else selected
        is_integer, rows = dtype.kind in "iu", shape[0] if shape else 1
        is_padded = (
            self.recipe.is_padded or self._has_edge("left_padding") or self._has_edge("no_length")
        )
        may_mask = self.hint.mask_values and is_padded
        match self.hint.role or ("mask" if may_mask else None):
            case "mask" if dtype.kind != "O":
                return self._mask(dtype, shape)
            case "lengths" if is_integer and len(shape) <= 1:
                return self._kept(rows, self.length).reshape(shape)
            case "positions" if is_integer and shape:
                return (self.past + np.arange(shape[-1])) % (self.limit or HUGE)
            case "last_position":
                return max(0, self.past + self.length - 1)
            case "total_length":
                return self.past + self.length
            case "rate":
                return 16000
            case "uses_cache":
                return self.past > 0
            case "scale" | "output_scale" if dtype.kind == "f":
                # A sum of products of bytes needs the larger step to fit a byte again.
                return (0.02 if self.hint.role == "scale" else 0.5) * (0.5 + self._unit(shape))
            case "zero_point" if is_integer:
                middle = 0 if dtype.kind == "i" else np.iinfo(dtype).max // 2
                return middle + self.random.integers(-8, 9, shape) * (dtype.itemsize < 4)
            case "integer_bias" if is_integer:
                return self.random.integers(-20_000, 20_000, shape)
        return None

    def _kept(self, rows: int, length: int) -> Array:
        """Return how much of each row is not padding. The first of several is full."""
        kept = np.full(rows, length)
        if self.recipe.is_padded or self._has_edge("left_padding"):
            shorter = np.arange(rows) if rows > 1 else np.ones(rows, int)
            kept = np.maximum(min(1, length), length - shorter * max(1, length // 3))
        if self._has_edge("no_length"):
            kept[-1:] = 0
        return kept

    def _mask(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Any:
        """Make a mask that pads the last axis, by another amount for each row of the first."""
        keep, leave_out = self.hint.mask_values or (1, 0)
        if not shape:
            return keep
        rows = shape[0] if len(shape) > 1 else 1
        mask = np.arange(shape[-1]) < self._kept(rows, shape[-1])[:, None]
        # A cache is padded on the left, since the new token always counts.
        mask = mask[:, ::-1] if self._has_edge("left_padding") else mask | (self.past > 0)
        leave_out = float(np.finfo(dtype).min) if math.isinf(leave_out) else leave_out
        spread = (rows, *[1] * (len(shape) - 2), shape[-1]) if len(shape) > 1 else shape
        return np.where(mask, keep, leave_out).reshape(spread)

    def _by_type(self, dtype: np.dtype[Any], shape: tuple[int, ...], fixed_size: float) -> Any:
        if dtype.kind == "O":
            return self.random.choice(_WORDS, shape)
        if dtype.kind == "b":
            return self.recipe.number % 2 == 0 if fixed_size == 1 else self._unit(shape) < 0.5
        if not is_float(np.empty(0, dtype)):
            return self._integers(dtype, shape, fixed_size)
        if self.limit:
            return self.random.integers(0, self.limit, shape)
        is_named = _SETTING.search(self.name.lower()) and not self.recipe.number % 2
        if fixed_size == 1 or (fixed_size <= 4 and (is_named or self.hint.decides_a_size)):
            return 0.9 + 0.2 * self._unit(shape)
        if self.recipe.is_plain or self.hint.is_positive:
            return 0.1 + 0.9 * self._unit(shape)
        return self.random.standard_normal(shape, np.float32)

    def _unit(self, shape: tuple[int, ...]) -> Array:
        return self.random.random(shape, np.float32)

    def _integers(self, dtype: np.dtype[Any], shape: tuple[int, ...], fixed_size: float) -> Any:
        bits = element_bits(helper.np_dtype_to_tensor_dtype(dtype))
        is_unsigned = dtype.name.startswith("u")
        low = 0 if is_unsigned else -(2 ** (bits - 1))
        if self.limit:
            return self.random.integers(0, min(self.limit, low + 2**bits, 2**62), shape)
        if self.hint.role == "segments":
            return self.random.integers(0, 2, shape)
        if bits <= 8:  # Bytes are pixels or samples, and take their whole range.
            low, high = 1 if self.hint.is_positive else low, low + 2**bits
            return self.random.integers(low, high, shape, np.int16)
        if self.recipe.is_plain:
            return int(self.recipe.length > 1)
        # Never zero, which as a divisor kills some releases.
        small = self.random.integers(1, 3 if fixed_size == 1 else 5, shape)
        is_signed = self.may_be_negative and not is_unsigned and fixed_size > 4
        return small * self.random.choice([-1, 1], shape) if is_signed else small

    def _apply_known_values(self, array: Array) -> None:
        for column, choices in self.hint.choices.items():
            cells = array if column is None else array[..., column]
            fitting = [c for c in choices if isinstance(c, str) == (array.dtype.kind == "O")]
            if fitting and self.hint.is_sentence:
                texts = [" ".join(self.random.choice(fitting, 5)) for _ in range(cells.size)]
                cells[...] = np.array(texts, dtype=object).reshape(cells.shape)
            elif fitting:
                cells[...] = self._each_of(fitting, cells)
            if fitting and self.recipe.has_unknown:
                unknown = "unseen" if array.dtype.kind == "O" else np.nanmax([0, *fitting]) + 1
                cells[self._some(cells.shape)] = unknown
        for column, thresholds in self.hint.thresholds.items():
            finite = [threshold for threshold in thresholds if math.isfinite(threshold)]
            if finite and column not in self.hint.choices and array.dtype.kind != "O":
                picked = self.random.choice(finite, array.shape[:-1])
                # Beside a threshold and never on it, where rounding would decide.
                margin = 1e-3 * (np.abs(picked) + np.std(finite)) + 1e-6 if is_float(array) else 1
                array[..., column] = picked + margin * self.random.choice([-1, 1], picked.shape)

    def _each_of(self, values: Sequence[Any], cells: Array) -> Array:
        """Deal the values out in a random order, so that none is left out if there is room."""
        dealt = np.resize(self.random.permutation(list(dict.fromkeys(values))), cells.size)
        with np.errstate(invalid="ignore"):
            return self.random.permutation(dealt).astype(cells.dtype).reshape(cells.shape)

    def _some(self, shape: tuple[int, ...]) -> Array:
        """Mark about a quarter of the places, and always the first."""
        marks = np.asarray(self._unit(shape) < 0.25)
        marks.flat[:1] = True
        return marks

    def _apply_conditions(self, array: Array) -> None:
        recipe, hint = self.recipe, self.hint
        if recipe.is_on_constants and hint.takes_constants and array.dtype.kind in "fiu":
            self._apply_constants(array)
        if recipe.has_missing and hint.routes_missing and array.dtype.kind == "f":
            refusing = [at for at, keys in hint.choices.items() if all(key == key for key in keys)]
            missing = self._some(array.shape)
            for column in refusing:
                missing[... if column is None else (..., column)] = False
            array[missing] = np.nan
        if self._has_edge("offset"):
            array += OFFSET
        if (
            recipe.edge
            and self._has_edge("scaled")
            and hint.is_plain_data
            and array.dtype.kind == "f"
        ):
            array *= recipe.edge.size if array.size > 1 else 1
        if self._has_edge("huge"):
            array[...] = np.abs(array) * (HUGE + 1) + self.random.integers(0, 4, array.shape)
        if self._has_edge("nan") and array.size:
            # With many rows, also where a vector loop starts and in what it leaves over.
            middle = array.size // 2 + (array.size > 2)
            array.flat[[middle, 0, -1] if recipe.batch > 1 else [middle]] = np.nan

    def _apply_constants(self, array: Array) -> None:
        low, high = (0, self.limit - 1) if self.limit else (-math.inf, math.inf)
        for column, constants in self.hint.constants.items():
            cells = array if column is None else array[..., column]
            if fitting := [n for n in constants if low <= n <= high and math.isfinite(n)]:
                is_kept = (self._unit(cells.shape) < 0.4) & (cells.size > 2)
                cells[...] = np.where(is_kept, cells, self._each_of(fitting, cells))
