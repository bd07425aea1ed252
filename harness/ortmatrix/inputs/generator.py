"""Seeded samples, made from what the graph expects."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.inputs.filling import OFFSET, Filler
from ortmatrix.inputs.hints import hints_for
from ortmatrix.inputs.recipes import (
    Edge,
    Recipe,
    first_choices,
    ordinary_recipes,
    with_other_branches,
)
from ortmatrix.inputs.shapes import Shaper, Shapes, evaluate
from ortmatrix.inputs.windows import Windows
from ortmatrix.model.graph import op_types_in, used_domains
from ortmatrix.model.weights import element_bits
from ortmatrix.model.workload import LIGHT, Workload
from ortmatrix.probing.values import Value
from ortmatrix.wording import byte_size

MAX_SAMPLE_BYTES = 256 << 20
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_MOST_INPUTS_WITH_EDGES = 4
# A sample that is not light may take this many times the work of the first.
_AFFORDABLE_GROWTH = 4


class Generator:
    def __init__(
        self,
        model: ModelProto,
        inputs: Sequence[ValueInfoProto],
        *,
        dims: Mapping[str, int] | None = None,
        shapes: Mapping[str, tuple[int, ...]] | None = None,
        seed: int = 0,
    ) -> None:
        self._inputs, self._seed = inputs, seed
        # With the model, these decide every sample.
        self.settings = (sorted((dims or {}).items()), sorted((shapes or {}).items()), seed)
        self._hints = hints_for(model, inputs)
        self._shaper = Shaper(inputs=inputs, hints=self._hints, dims=dims or {}, fixed=shapes or {})
        self._windows, self._workload = Windows(model), Workload(model)
        self._is_tabular = "ai.onnx.ml" in used_domains(model)
        # An integer that we could not follow may still be an index, which must not be negative.
        ops = op_types_in(model)
        self._has_tables = not ops or any("Gather" in op for op in ops)
        self._selectors = {name: h.selects for name, h in self._hints.items() if h.selects}

    @cached_property
    def base(self) -> Recipe:
        """The first sample. It has fewer tokens where each is much work."""
        usual = Recipe(selected=tuple((name, own[0]) for name, own in self._selectors.items()))
        short = replace(usual, length=4)
        return (
            short
            if self.work(usual) > LIGHT and self.work(usual) - self.work(short) > LIGHT
            else usual
        )

    def bases(self) -> Iterator[Recipe]:
        """Candidates for the first sample. Another branch is the last resort."""
        starts = (self.base, *with_other_branches(self.base, self._selectors))
        return filter(self.is_worth_trying, (r for start in starts for r in first_choices(start)))

    def first_that_fits(self) -> Recipe:
        return next(self.bases(), self.base)

    def ordinary(self, base: Recipe) -> list[Recipe]:
        return ordinary_recipes(
            base,
            self._selectors,
            is_tabular=self._is_tabular,
            is_affordable=lambda recipe: self.is_affordable(recipe, base),
        )

    def is_affordable(self, recipe: Recipe, base: Recipe) -> bool:
        work = self.work(recipe)
        return work <= LIGHT or work <= _AFFORDABLE_GROWTH * self.work(base)

    def work(self, recipe: Recipe) -> float:
        return self._workload.at(self.shapes(recipe))

    def edges(self, base: Recipe) -> list[Recipe]:
        """One condition each. Shapes come last: a fault there can damage the process."""
        padded = replace(base, batch=2)
        found = [replace(base, edge=edge) for edge in self._value_edges()]
        found += [replace(padded, edge=edge) for edge in self._padding_edges()]
        return found + [replace(base, edge=edge) for edge in self._axis_edges()]

    def identity(self, recipe: Recipe) -> Hashable:
        """Two recipes with the same differ in their random values alone."""
        hints = self._hints.values()
        is_padded = recipe.is_padded and any(
            h.role in ("mask", "lengths") or h.has_mask_name for h in hints
        )
        has_missing = recipe.has_missing and any(hint.routes_missing for hint in hints)
        edge = recipe.edge if recipe.edge and recipe.edge.kind != "axis" else None
        return str(self.shapes(recipe)), is_padded, has_missing, recipe.selected, edge

    def shapes(self, recipe: Recipe) -> Shapes:
        return self._shaper.shapes(recipe)

    def extents(self, recipe: Recipe) -> tuple[int, ...]:
        """The batch, and then the sizes of the other axes that we chose."""
        sizes, axes = self._shaper.sizes(recipe), self._shaper.axes
        return recipe.batch, *(sizes[key] for key, axis in axes.items() if axis.role != "batch")

    def sample_bytes(self, recipe: Recipe) -> int:
        shapes = self.shapes(recipe)
        widths = (max(8, element_bits(v.type.tensor_type.elem_type)) // 8 for v in self._inputs)
        return sum(math.prod(shapes[v.name]) * w for v, w in zip(self._inputs, widths, strict=True))

    def is_worth_trying(self, recipe: Recipe) -> bool:
        """Sizes that the user chose are always tried."""
        are_ours = any(axis.role != "batch" for axis in self._shaper.axes.values())
        is_small_enough = self.sample_bytes(recipe) <= MAX_SAMPLE_BYTES
        return is_small_enough and (not are_ours or self._windows.fit(self.shapes(recipe)))

    def require_within_limit(self) -> None:
        if (size := self.sample_bytes(self.base)) > MAX_SAMPLE_BYTES:
            raise OrtmatrixError(
                f"One sample of generated inputs would take {byte_size(size)}, above the limit of "
                f"{MAX_SAMPLE_BYTES >> 20} MiB.",
                "Choose smaller axes with --dim NAME=N, pass --inputs FILE, or use --no-run.",
            )

    def make(self, recipe: Recipe) -> dict[str, Value]:
        shapes, past = self.shapes(recipe), self._shaper.past(recipe)
        random = np.random.default_rng([self._seed, recipe.number])
        return {
            value.name: Filler(
                name=value.name,
                hint=self._hints[value.name],
                recipe=recipe,
                random=random,
                length=self._length(value.name, shapes),
                past=past,
                limit=self._limit(value.name, shapes),
                may_be_negative=not self._has_tables and recipe.number % 3 == 2,
            ).value(value.type, shapes[value.name])
            for value in self._inputs
        }

    def _length(self, name: str, shapes: Shapes) -> int:
        if (size := _size_at(self._hints[name].sequence, shapes)) is not None:
            return size
        data = (shape for other, shape in shapes.items() if not self._hints[other].role)
        return next((shape[1] for shape in data if len(shape) > 1), 1)

    def _limit(self, name: str, shapes: Shapes) -> int | None:
        hint = self._hints[name]
        sizes = [hint.limit, _size_at(hint.table, shapes)]
        if hint.indexes_unknown and not any(sizes):  # Such a table is as long as some input.
            others = (s for other, s in shapes.items() if not self._hints[other].indexes_unknown)
            sizes += [shape[0] for shape in others if len(shape) > 1]
        return min(filter(None, sizes), default=None)

    def _value_edges(self) -> Iterator[Edge]:
        """None for an input whose values decide a size, which could then take all memory."""
        plain = [value for value in self._inputs if self._hints[value.name].is_plain_data]
        for value in plain[:_MOST_INPUTS_WITH_EDGES]:
            name, kind = value.name, value.type.tensor_type.elem_type
            if kind in _FLOATS and math.prod(self.shapes(self.base)[name]) > 1:
                yield Edge("offset", f"{name} is offset by {OFFSET}", name)
                if not self._hints[name].is_rounded:
                    yield Edge("nan", f"{name} holds a NaN", name)
            elif kind == TensorProto.INT64 and not self._has_tables:
                yield Edge("huge", f"{name} holds integers past 2^31", name)

    def _padding_edges(self) -> Iterator[Edge]:
        masks = [
            n for n, h in self._hints.items() if h.role == "mask" and len(self._shaper.keys[n]) == 2
        ]
        lengths = [name for name, hint in self._hints.items() if hint.role == "lengths"]
        if masks:
            yield Edge("left_padding", f"{masks[0]} is padded on the left")
        if lengths or masks:
            when = f"{lengths[0]} holds a 0" if lengths else f"a row of {masks[0]} is all 0"
            yield Edge("no_length", when)

    def _axis_edges(self) -> Iterator[Edge]:
        for size in (2, 1, 0):
            for key, axis in self._shaper.axes.items():
                is_free = axis.role not in ("total", "channels") and evaluate(key, {}, 1) is None
                if is_free and (size == 0 or axis.role not in ("batch", "past")):
                    yield Edge("axis", f"{axis.words} is {size}", key, size)


def _size_at(place: tuple[str, int] | None, shapes: Shapes) -> int | None:
    shape = shapes.get(place[0], ()) if place else ()
    return shape[place[1]] if place and -len(shape) <= place[1] < len(shape) else None
