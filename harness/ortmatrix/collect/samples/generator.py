"""Seeded samples, made from what the graph expects.

They follow from the model, the options and the seed alone, so a busy machine gets the same ones.
Ordinary samples have batches of 1 and more; short, odd and long axes; axes that differ from each
other; padded masks and ragged lengths; a first and a later decoder step; each remainder of a
stride; and each branch of an If. Edge samples have axes of 0, 1 or 2, zero lengths, left padding,
an offset of 1000, values scaled by 1e-3, 30 and 1e5, integers past 2**31, and NaN.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto

from ortmatrix.collect.samples.filling import OFFSET, Filler
from ortmatrix.collect.samples.recipes import (
    Edge,
    Recipe,
    first_choices,
    ordinary_recipes,
    with_other_branches,
)
from ortmatrix.collect.samples.roles import FLOATS
from ortmatrix.collect.samples.shapes import Shaper, Shapes, evaluate
from ortmatrix.collect.samples.thresholds import length_thresholds
from ortmatrix.collect.samples.tracing import hints_for
from ortmatrix.collect.samples.windows import Windows
from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import op_types_in, used_domains
from ortmatrix.model.weights import element_bits
from ortmatrix.model.workload import LIGHT, Workload
from ortmatrix.runtimes.probing.values import Padding, Value
from ortmatrix.wording import byte_size, listing

MAX_SAMPLE_BYTES = 256 << 20
# Near an epsilon; where activations saturate; and past the range of float16.
_FACTORS: tuple[float, ...] = (1e-3, 30, 1e5)
# These make a classifier sure of one class, where a larger one would saturate several.
_CONFIDENT_FACTORS = (3, 10)
_MANY_ROWS = 1024
# Attention takes time and memory by the square of the length.
_LONGEST = 2100
_MOST_OF_A_KIND, _MOST_REMAINDERS = 6, 16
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
        self._hints, self._branch_sizes = hints_for(model, inputs)
        self._shaper = Shaper(inputs=inputs, hints=self._hints, dims=dims or {}, fixed=shapes or {})
        self._windows, self._workload = Windows(model), Workload(model)
        self._is_tabular = "ai.onnx.ml" in used_domains(model)
        # An integer that we could not follow may still be an index, which must not be negative.
        ops = op_types_in(model)
        self._has_tables = not ops or any("Gather" in op for op in ops)
        self._has_attention = any("Attention" in op for op in ops) or {"MatMul", "Softmax"} <= ops
        self._has_softmax = any("Softmax" in op for op in ops)
        self._thresholds, self._outputs = length_thresholds(model), model.graph.output
        self._branch_values = {name: h.selects for name, h in self._hints.items() if h.selects}

    @cached_property
    def base(self) -> Recipe:
        """The first sample. It has fewer tokens where each is much work."""
        usual = Recipe(selected=tuple((name, own[0]) for name, own in self._branch_values.items()))
        short = replace(usual, length=4)
        return (
            short
            if self.work(usual) > LIGHT and self.work(usual) - self.work(short) > LIGHT
            else usual
        )

    def bases(self) -> Iterator[Recipe]:
        """Yield candidates for the first sample. Another branch is the last resort."""
        starts = (self.base, *with_other_branches(self.base, self._branch_values))
        return filter(self.is_worth_trying, (r for start in starts for r in first_choices(start)))

    def first_that_fits(self) -> Recipe:
        return next(self.bases(), self.base)

    def ordinary(self, base: Recipe) -> list[Recipe]:
        usual = ordinary_recipes(
            base,
            self._branch_values,
            is_tabular=self._is_tabular,
            is_affordable=lambda recipe: self.is_affordable(recipe, base),
        )
        several = replace(usual[0], past=0, is_padded=False)
        optional = [replace(one, is_optional=True) for one in self._from_the_graph(base, several)]
        return [replace(one, number=n) for n, one in enumerate([*usual, *optional], 1)]

    def is_affordable(self, recipe: Recipe, base: Recipe) -> bool:
        work = self.work(recipe)
        return work <= LIGHT or work <= _AFFORDABLE_GROWTH * self.work(base)

    def work(self, recipe: Recipe) -> float:
        return self._workload.at(self.shapes(recipe))

    def edges(self, base: Recipe) -> list[Recipe]:
        """Return the edge samples, each with one condition.

        Shapes come last: a fault there can damage the process.
        """
        padded, wide = replace(base, batch=2), self._wide(base)
        values = list(self._value_edges(wide))
        found = [replace(one, edge=edge) for one in dict.fromkeys([base, wide]) for edge in values]
        found += [replace(padded, edge=edge) for edge in self._padding_edges()]
        return found + [replace(base, edge=edge) for edge in self._axis_edges()]

    def identity(self, recipe: Recipe) -> Hashable:
        """Return a key that two recipes share if they differ only in their random values."""
        hints = self._hints.values()
        conditions = (
            recipe.is_padded and any(hint.role == "lengths" or hint.mask_values for hint in hints),
            recipe.has_missing and any(hint.routes_missing for hint in hints),
            recipe.is_on_constants,
            recipe.has_unknown,
        )
        edge = recipe.edge if recipe.edge and recipe.edge.kind != "axis" else None
        return str(self.shapes(recipe)), conditions, recipe.selected, edge

    def shapes(self, recipe: Recipe) -> Shapes:
        return self._shaper.shapes(recipe)

    def free_sizes(self, recipe: Recipe) -> dict[str, int]:
        """Return the size of each open axis that is ours to choose, by the user's name for it."""
        sizes = self._shaper.sizes(recipe)
        return {axis.words: sizes[key] for key, axis in self._shaper.free.items()}

    def resized(self, base: Recipe, words: str) -> Iterator[Recipe]:
        """Yield samples in which an axis has another size: with those like it, and then alone."""
        key, axis = next(pair for pair in self._shaper.free.items() if pair[1].words == words)
        field = "image" if axis.role == "volume" else axis.role
        own = self._shaper.sizes(base)[key]
        for size in (2 * getattr(base, field), getattr(base, field) + 1):
            yield replace(base, **{field: size})
        yield from (replace(base, alone=(key, size)) for size in (2 * own, own + 1))

    def extents(self, recipe: Recipe) -> tuple[int, ...]:
        """Return the batch, and then the sizes of the other axes that we chose."""
        sizes, axes = self._shaper.sizes(recipe), self._shaper.axes
        return recipe.batch, *(sizes[key] for key, axis in axes.items() if axis.role != "batch")

    def sample_bytes(self, recipe: Recipe) -> int:
        shapes = self.shapes(recipe)
        widths = (max(8, element_bits(v.type.tensor_type.elem_type)) // 8 for v in self._inputs)
        return sum(math.prod(shapes[v.name]) * w for v, w in zip(self._inputs, widths, strict=True))

    def is_worth_trying(self, recipe: Recipe) -> bool:
        """Whether a sample is small enough, and fits every window.

        The user's sizes need not fit.
        """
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

    def padding(self, recipe: Recipe, inputs: Mapping[str, Value]) -> Padding | None:
        """Return the positions that a sample's mask hides, and the outputs that have them."""
        for name, hint in self._hints.items():
            mask = inputs[name]
            if (
                hint.role == "mask"
                and isinstance(mask, np.ndarray)
                and mask.ndim == 2
                and not recipe.edge
            ):
                kept = (mask == (hint.mask_values or (1, 0))[0]).sum(axis=1)
                if kept.min(initial=mask.shape[1]) < mask.shape[1]:
                    length = self._shaper.keys[name][1]
                    axes = tuple(_positions_in(self._outputs, length))
                    return Padding(mask.shape[1], tuple(kept.tolist()), axes)
        return None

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

    def _wide(self, base: Recipe) -> Recipe:
        """Widen a recipe to fill a kernel's vectors and leave some over, if that is little work."""
        wide = replace(base, batch=17, length=base.length + 9)
        return wide if self.work(wide) <= LIGHT / 20 else base

    def _from_the_graph(self, base: Recipe, several: Recipe) -> Iterator[Recipe]:
        """Yield the samples that this graph's constants, axes, branches and strides call for."""
        hints = self._hints
        many = replace(several, batch=_MANY_ROWS, length=_MANY_ROWS)
        if not (self._is_tabular and self.work(many) <= LIGHT / 20):
            many = several if self._wide(base) == base else self._wide(base)
        if any(hint.takes_constants for hint in hints.values()):
            yield replace(many, is_on_constants=True)
        if any(hint.choices for hint in hints.values()):
            yield many
            yield replace(several, has_unknown=True)
        yield from (replace(several, stretched=key) for key in self._shaper.twins[:_MOST_OF_A_KIND])
        # One query against more keys, as in a decoder's later steps. Kernels have a path for it.
        lengths = [key for key in self._shaper.twins if self._shaper.axes[key].role == "length"]
        for key in lengths[:_MOST_OF_A_KIND] if self._has_attention else ():
            yield from (replace(several, alone=(key, 1), past=past) for past in (0, 3))
        centres = [(name, value) for name, hint in hints.items() for value in hint.centres]
        for pair in centres[:_MOST_OF_A_KIND]:
            yield replace(several, selected=(*base.selected, pair))
        for threshold in sorted(self._thresholds)[:_MOST_OF_A_KIND]:
            longer = (
                replace(base, length=n) for n in (2 * threshold, threshold + 16) if n <= _LONGEST
            )
            yield from islice((one for one in longer if self.is_affordable(one, base)), 1)
        sizes = self._branch_sizes[:_MOST_OF_A_KIND]
        sized = [replace(base, length=n, image=n, signal=n) for n in sizes]
        sized += [replace(base, batch=n) for n in sizes]
        sized += [base.grown(by) for by in self._windows.growths()[:_MOST_REMAINDERS]]
        fitting = (
            one
            for one in sized
            if self.shapes(one) != self.shapes(base) and self.sample_bytes(one) <= MAX_SAMPLE_BYTES
        )
        spent = 0.0
        for recipe in fitting:
            if self.work(recipe) <= LIGHT and spent <= _AFFORDABLE_GROWTH * LIGHT:
                spent += self.work(recipe)
                yield recipe

    def _value_edges(self, wide: Recipe) -> Iterator[Edge]:
        """Yield the conditions on values.

        None for an input whose values decide a size, which could then take all memory.
        """
        plain = [value for value in self._inputs if self._hints[value.name].is_plain_data]
        floats = []
        for value in plain[:_MOST_INPUTS_WITH_EDGES]:
            name, kind = value.name, value.type.tensor_type.elem_type
            is_many = math.prod(self.shapes(wide)[name]) > 1
            if kind in FLOATS and is_many:
                floats.append(name)
                yield Edge("offset", f"{name} is offset by {OFFSET}", name)
                if not self._hints[name].is_rounded:
                    yield Edge("nan", f"{name} holds a NaN", name)
            if kind == TensorProto.INT64 or (
                kind == TensorProto.DOUBLE and not self._hints[name].is_rounded
            ):
                noun = "integers" if kind == TensorProto.INT64 else "values"
                yield Edge("huge", f"{name} holds {noun} past 2^31", name)
        has_range = not any(
            self._hints[v.name].is_halved or self._hints[v.name].is_rounded for v in plain
        )
        factors = _FACTORS if has_range else _FACTORS[:-1]
        if self._has_softmax:
            factors = (*_CONFIDENT_FACTORS, *factors)
        for factor in factors if floats else ():
            yield Edge("scaled", f"{listing(floats, 2)} is scaled by {factor:g}", size=factor)

    def _padding_edges(self) -> Iterator[Edge]:
        masks = [n for n, hint in self._hints.items() if hint.mask_values and self._shaper.keys[n]]
        lengths = [name for name, hint in self._hints.items() if hint.role == "lengths"]
        if masks:
            yield Edge("left_padding", f"{masks[0]} is padded on the left")
        if lengths or masks:
            when = f"{lengths[0]} holds a 0" if lengths else f"{masks[0]} hides a whole row"
            yield Edge("no_length", when)

    def _axis_edges(self) -> Iterator[Edge]:
        for size in (2, 1, 0):
            for key, axis in self._shaper.axes.items():
                is_free = axis.role not in ("total", "channels") and evaluate(key, {}, 1) is None
                if is_free and (size == 0 or axis.role not in ("batch", "past")):
                    yield Edge("axis", f"{axis.words} is {size}", key, size)


def _positions_in(
    outputs: Sequence[ValueInfoProto], length: int | str
) -> Iterator[tuple[str, int]]:
    """Yield the outputs' axes that can hold the positions: after the batch, or the heads."""
    for output in outputs:
        dims = dims_of(output.type) or ()
        for axis in range(1, min(3, len(dims))):
            if dims[axis] == length or not (isinstance(dims[axis], int) or isinstance(length, int)):
                yield output.name, axis


def _size_at(place: tuple[str, int] | None, shapes: Shapes) -> int | None:
    shape = shapes.get(place[0], ()) if place else ()
    return shape[place[1]] if place and -len(shape) <= place[1] < len(shape) else None
