"""Measuring cells: how far each of one side's values is from the other's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ortmatrix.collect.compare.contents import (
    CHUNK,
    content_of,
    contents_of,
    elements,
    is_numeric,
    layout,
    norm,
    widened,
)
from ortmatrix.collect.compare.metrics import with_figures
from ortmatrix.collect.compare.slices import worst_slice
from ortmatrix.evidence.table import Cell, Example, Slice
from ortmatrix.judge.thresholds import MASKED
from ortmatrix.runtimes.probing.values import Array, Unfetched, Value, Values, is_float, is_text
from ortmatrix.wording import clip, shape_text

# The metrics to take beside the usual ones, such as top1@1. None for no figures at all.
Wanted = frozenset[str] | None


# Releases mostly agree bit for bit, so each distinct answer is compared once.
@lru_cache(maxsize=1024)
def cells_of(
    expected: Values, given: Values, sample: int = 0, wanted: Wanted = None
) -> tuple[Cell, ...]:
    """Return a cell for each of the expected values."""
    cells, names = [], given.names()
    for name, content in contents_of(expected).items():
        cell = Cell(output=name, sample=sample, blank=content.blank, scale=content.scale)
        if name not in names:
            cell = replace(cell, blank="absent")
        elif content.blank != "unfetched" and (expected != given or wanted is not None):
            cell = _measured(cell, expected[name], given[name], wanted)
        cells.append(cell)
    return tuple(cells)


def cell_of(name: str, expected: Value, given: Value, wanted: Wanted = None) -> Cell:
    content = content_of(expected)
    cell = Cell(output=name, sample=0, blank=content.blank, scale=content.scale)
    return cell if content.blank == "unfetched" else _measured(cell, expected, given, wanted)


def cells_between(
    expected: Sequence[Values | None], given: Sequence[Values | None]
) -> Iterator[Cell]:
    """Compare two runs over the same samples, where both have outputs."""
    for number, (theirs, ours) in enumerate(zip(expected, given, strict=False)):
        yield from cells_of(theirs, ours, number) if theirs and ours else ()


def distance(one: Values, other: Values) -> float:
    """Return the worst output's relative L2 or share of unequal places. 1 for another shape."""

    def size(cell: Cell) -> float:
        if cell.kind in ("labels", "non_finite"):
            return cell.mismatches / cell.places
        return 1 if cell.kind == "shape" else cell.l2

    return max(map(size, cells_of(one, other)), default=0)


def _measured(cell: Cell, theirs: Value, ours: Value, wanted: Wanted) -> Cell:
    if isinstance(ours, Unfetched):
        return replace(cell, blank="unfetched")
    if layout(theirs) != layout(ours):
        return replace(cell, kind="shape", example=Example("", _outline(ours), _outline(theirs)))
    expected, given = elements(theirs), elements(ours)

    def example(index: int) -> Example:
        shown = (clip(_shown(array[index]), 40) for array in (given, expected))
        return Example(_place(ours, index) or "[]", *shown)

    cell = replace(cell, places=given.size)
    if not is_float(given) or is_text(expected):
        if (unequal := np.flatnonzero(expected != given)).size:
            cell = replace(
                cell, kind="labels", mismatches=unequal.size, example=example(unequal[0])
            )
        if not is_numeric(given) or is_text(expected):
            return cell
    found, root = _deviation(expected, given), math.sqrt(given.size or 1)
    if found.error or found.misplaced:
        cell = replace(
            cell,
            kind="non_finite" if found.misplaced else "values" if is_float(given) else "bytes",
            error=found.error / root,
            scale=found.norm / root,
            mismatches=found.misplaced or cell.mismatches,
            example=example(found.worst),
        )
    if not found.misplaced and (part := worst_slice(theirs, ours, cell.l2)):
        own = Slice(subscript=part.subscript, error=part.error, size=part.size)
        cell = replace(cell, slice=replace(own, example=example(part.worst)))
    return cell if wanted is None else with_figures(cell, theirs, ours, wanted)


@dataclass
class _Deviation:
    error: float = 0.0
    norm: float = 0.0
    misplaced: int = 0
    worst: int = 0


def _deviation(expected: Array, given: Array) -> _Deviation:
    deviation, largest = _Deviation(), 0.0
    for start in range(0, given.size, CHUNK):
        with np.errstate(all="ignore"):
            a, b = (widened(array[start : start + CHUNK]) for array in (expected, given))
            error, sizes = np.abs(a - b), np.abs(a)
        finite_error = error
        if not (error.max() < MASKED and sizes.max() < MASKED):  # A NaN, an infinity or a mask.
            same = (a == b) | (np.isnan(a) & np.isnan(b))
            finite = np.isfinite(a) & np.isfinite(b)
            error = np.where(finite, np.minimum(error, 1e300), np.where(same, 0, np.inf))
            finite_error, sizes = error[finite], sizes[finite & ~(same & (sizes >= MASKED))]
            deviation.misplaced += int(np.count_nonzero(~finite & ~same))
        deviation.error = math.hypot(deviation.error, norm(finite_error))
        deviation.norm = math.hypot(deviation.norm, norm(sizes))
        if error.max() > largest:
            largest, deviation.worst = error.max(), start + int(error.argmax())
    return deviation


def _outline(value: Value) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}" + (f" ({_outline(value[-1])} last)" if value else "")
    if isinstance(value, dict):
        return f"keys {clip(str(sorted(value)), 60)}"
    return f"shape {shape_text(value.shape)}" if isinstance(value, np.ndarray) else "no value"


def _place(value: Value, index: int) -> str:
    """Return the subscripts of an element, from its index in `elements`."""
    if isinstance(value, dict):
        return f"[{sorted(value)[index]!r}]"
    if isinstance(value, np.ndarray):
        return shape_text([int(at) for at in np.unravel_index(index, value.shape)])
    for position, item in enumerate(value if isinstance(value, list) else []):
        if index < (size := elements(item).size):
            return f"[{position}]{_place(item, index)}"
        index -= size
    return ""


def _shown(element: object) -> str:
    if isinstance(element, str):
        return repr(str(element))
    return f"{element:.7g}" if isinstance(element, np.floating) else str(element)
