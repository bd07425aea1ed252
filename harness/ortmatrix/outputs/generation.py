"""Seeded inputs, made from what the graph expects."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, ValueInfoProto, helper

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import dims_of
from ortmatrix.model.weights import element_bits
from ortmatrix.outputs.hints import Hint
from ortmatrix.outputs.shapes import Sizes, choose_shapes
from ortmatrix.probing.bundle import Array, Sample, Value, is_float
from ortmatrix.wording import byte_size

MAX_SAMPLE_BYTES = 256 << 20
_TABLE_ROWS = 64
_WORDS = ["alpha", "beta", "gamma", "one two"]
_SETTING = re.compile(r"speed|scale|rate|temp|alpha|beta|ratio|factor|penalty|thresh|guidance")
_LENGTH = re.compile(r"(^|_)(seq)?len(gth)?s?($|_)")


@dataclass(frozen=True)
class Style:
    name: str
    # One for each sample, in turn.
    sizes: tuple[Sizes, ...]
    is_plain: bool = True


VARIED = Style(
    "varied", (Sizes(1, 8, 32, 4000), Sizes(2, 13, 64, 2000), Sizes(1, 16, 32, 4000)), False
)
# Tried in this order when the baseline rejects the one before.
STYLES = (
    VARIED,
    Style("plain", (Sizes(1, 8, 32, 4000),)),
    Style("plain, larger", (Sizes(1, 128, 224, 16000),)),
    Style("minimal", (Sizes(1, 1, 1, 1),)),
)


class CannotGenerateError(Exception):
    """An input has a type that no value can be made for."""


@dataclass(frozen=True, kw_only=True)
class Generator:
    inputs: Sequence[ValueInfoProto]
    hints: Mapping[str, Hint]
    dims: Mapping[str, int]
    samples: int
    seed: int
    is_tabular: bool = False
    # An integer that we could not follow may still be an index, which must not be negative.
    has_tables: bool = True

    def sample_bytes(self, style: Style) -> int:
        def size(value: ValueInfoProto, shape: tuple[int, ...]) -> int:
            return math.prod(shape) * max(1, element_bits(value.type.tensor_type.elem_type) // 8)

        every = [self._shapes(sizes, style) for sizes in style.sizes[: self.samples]]
        return max(sum(size(v, shapes[v.name]) for v in self.inputs) for shapes in every)

    def require_within_limit(self) -> None:
        if (size := self.sample_bytes(VARIED)) > MAX_SAMPLE_BYTES:
            raise OrtmatrixError(
                f"One sample of generated inputs would take {byte_size(size)}, above the limit of "
                f"{MAX_SAMPLE_BYTES >> 20} MiB.",
                "Choose smaller axes with --dim NAME=N, pass --inputs FILE, or use --no-run.",
            )

    def generate(self, style: Style) -> Iterator[Sample]:
        for number in range(self.samples if self.inputs else 1):
            shapes = self._shapes(style.sizes[number % len(style.sizes)], style)
            length = next((shape[1] for shape in shapes.values() if len(shape) > 1), 1)
            random = np.random.default_rng([self.seed, number])
            yield {
                value.name: _Filler(
                    name=value.name.lower(),
                    hint=self.hints.get(value.name, Hint()),
                    random=random,
                    number=number,
                    style=style,
                    length=length,
                    signed=not self.has_tables and number % 3 == 2,
                ).value(value.type, shapes[value.name])
                for value in self.inputs
            }

    def _shapes(self, sizes: Sizes, style: Style) -> dict[str, tuple[int, ...]]:
        if self.is_tabular and not style.is_plain and sizes.batch > 1:
            sizes = Sizes(_TABLE_ROWS, _TABLE_ROWS, sizes.image, sizes.signal)
        return choose_shapes(self.inputs, self.hints, sizes, self.dims)


@dataclass(frozen=True, kw_only=True)
class _Filler:
    name: str
    hint: Hint
    random: np.random.Generator
    number: int
    style: Style
    length: int
    signed: bool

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
        array = np.asarray(self._fill(dtype, shape, math.prod(shape) if is_fixed else math.inf))
        array = array.astype(dtype, copy=False)
        self._apply_known_values(array)
        return array

    def _fill(self, dtype: np.dtype[Any], shape: tuple[int, ...], fixed_size: float) -> Any:
        if dtype.kind == "O":
            return self.random.choice(_WORDS, shape)
        if "mask" in self.name and not self.name.startswith("has"):
            return np.ones(shape, np.float32)
        if dtype.kind == "b":
            is_set = self.number % 2 == 0 and self.style is not STYLES[-1]
            return np.full(shape, is_set) if fixed_size == 1 else self._unit(shape) < 0.5
        if not is_float(np.empty(0, dtype)):
            return self._integers(dtype, shape, fixed_size)
        if self.hint.limit:
            return self.random.integers(0, self.hint.limit, shape)
        if fixed_size == 1 or (fixed_size <= 4 and _SETTING.search(self.name)):
            return 0.9 + 0.2 * self._unit(shape)
        if self.style.is_plain or self.hint.is_positive:
            return 0.1 + 0.9 * self._unit(shape)
        return self.random.standard_normal(shape, np.float32)

    def _unit(self, shape: tuple[int, ...]) -> Array:
        return self.random.random(shape, np.float32)

    def _integers(self, dtype: np.dtype[Any], shape: tuple[int, ...], fixed_size: float) -> Any:
        limit, bits = self.hint.limit, element_bits(helper.np_dtype_to_tensor_dtype(dtype))
        is_unsigned = dtype.name.startswith("u")
        if _LENGTH.search(self.name) and len(shape) <= 1 and not limit:
            return np.full(shape, self.length)
        if self.name in ("sr", "sample_rate", "sampling_rate"):
            return np.full(shape, 16000)
        if "position" in self.name and shape:
            return np.broadcast_to(np.arange(shape[-1]) % (limit or shape[-1] or 1), shape)
        if self.style.is_plain:
            return np.full(shape, 0 if limit == 1 or self.style is STYLES[-1] else 1)
        if limit or re.search("token_type|segment", self.name):
            return self.random.integers(0, min(limit or 2, 2 ** (bits - 1)), shape)
        if bits <= 8 and not self.hint.is_positive:
            low = 0 if is_unsigned else -(2 ** (bits - 1))
            return self.random.integers(low, low + 2**bits, shape, np.int16)
        # Never zero, which as a divisor kills some releases.
        small = self.random.integers(1, 3 if fixed_size == 1 else 5, shape)
        may_be_negative = self.signed and not is_unsigned and fixed_size > 4
        return small * self.random.choice([-1, 1], shape) if may_be_negative else small

    def _apply_known_values(self, array: Array) -> None:
        for column, choices in self.hint.choices.items():
            cells = array if column is None else array[..., column]
            fitting = [c for c in choices if isinstance(c, str) == (array.dtype.kind == "O")]
            if fitting and self.hint.is_sentence:
                texts = [" ".join(self.random.choice(fitting, 5)) for _ in range(cells.size)]
                cells[...] = np.array(texts, dtype=object).reshape(cells.shape)
            elif fitting:
                cells[...] = self.random.choice(fitting, cells.shape).astype(array.dtype)
        for column, thresholds in self.hint.thresholds.items():
            finite = [threshold for threshold in thresholds if math.isfinite(threshold)]
            if finite and column not in self.hint.choices and array.dtype.kind != "O":
                picked = self.random.choice(finite, array.shape[:-1])
                # Beside a threshold and never on it, where rounding would decide.
                margin = 1e-3 * (np.abs(picked) + np.std(finite)) + 1e-6 if is_float(array) else 1
                array[..., column] = picked + margin * self.random.choice([-1, 1], picked.shape)
