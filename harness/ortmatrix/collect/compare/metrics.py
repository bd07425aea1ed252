"""The figures by which users judge an output, beside its relative L2: abs, cosine and top1."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ortmatrix.collect.compare.contents import elements
from ortmatrix.evidence.rules import AT_LEAST
from ortmatrix.evidence.table import Cell
from ortmatrix.judge.thresholds import MASKED, RANK_OF_IMAGES
from ortmatrix.runtimes.probing.values import Array, Value

# Squares of numbers up to this still fit a float64.
_LARGEST = 1e150


def with_figures(cell: Cell, theirs: Value, ours: Value, wanted: Iterable[str]) -> Cell:
    """Add the usual figures, and those along the axes that are wanted."""
    if cell.blank or elements(ours).dtype.kind == "c":
        return cell
    expected, given = _as_array(theirs), _as_array(ours)
    # NaN and infinity are compared by their places, elsewhere. Masks would drown the rest.
    is_mask = (expected == given) & (np.abs(expected) >= MASKED)
    counts = np.isfinite(expected) & np.isfinite(given) & ~is_mask
    if not (counts | is_mask).any():
        return cell
    a, b = (np.where(counts, np.clip(x, -_LARGEST, _LARGEST), 0) for x in (expected, given))
    figures, rows = {"abs": float(np.abs(a - b).max())}, {}
    usual = AT_LEAST if a.ndim < RANK_OF_IMAGES else ("cosine",)
    for key in (*usual, *sorted(key for key in wanted if "@" in key)):
        metric, _, number = key.partition("@")
        axis = int(number or -1)
        if not -a.ndim <= axis < a.ndim or a.shape[axis] == 1:
            continue
        if metric == "cosine":
            figures[key] = float(_cosines(a, b, axis).min())
        elif (said := ~np.isnan(expected).any(axis)).any():
            is_same = expected.argmax(axis) == given.argmax(axis)
            figures[key], rows[key] = float(np.mean(is_same, where=said)), int(said.sum())
    return replace(cell, figures=figures, rows=rows)


def _as_array(value: Value) -> Array:
    """Lay a value out as one array. The keys of its maps are the columns."""
    if isinstance(value, np.ndarray):
        return np.atleast_1d(value.astype(np.float64))
    maps = [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]
    width = len(maps[0]) if len({len(one) for one in maps}) == 1 else 1
    return elements(value).astype(np.float64).reshape(-1, width)


def _cosines(a: Array, b: Array, axis: int) -> Array:
    lengths = np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis)
    cosines = np.clip((a * b).sum(axis) / np.where(lengths > 0, lengths, 1), -1, 1)
    return np.where((a == b).all(axis), 1, cosines)
