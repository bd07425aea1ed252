"""Columns of small values, such as scores beside boxes, which the norm of the whole would hide."""

from dataclasses import dataclass

import numpy as np

from ortmatrix.judge.thresholds import (
    DENSE_SLICE,
    NEAR_ZERO,
    SLICE_FLOOR,
    SMALL_SLICE,
    SMALLEST_SLICED,
)
from ortmatrix.runtimes.probing.values import Array, Value

_FEWEST_VALUES = 4
_MOST_VALUES = 1 << 22


@dataclass(frozen=True)
class Part:
    subscript: str
    error: float
    size: float
    # The index of its worst element in the whole.
    worst: int


def worst_slice(expected: Value, given: Value, overall: float) -> Part | None:
    """Find the small row or column that differs most, if it does so more than the whole."""
    if not (isinstance(expected, np.ndarray) and isinstance(given, np.ndarray)):
        return None
    if expected.size > _MOST_VALUES or overall < SMALLEST_SLICED or expected.dtype.kind == "c":
        return None
    with np.errstate(all="ignore"):
        values = np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)
        errors = np.nan_to_num(np.abs(given.astype(np.float64) - expected), posinf=0)
        whole = np.sqrt(np.mean(np.square(values)))
        found = (_along(axis, values, errors, whole) for axis in range(expected.ndim))
        worst = max(filter(None, found), key=lambda part: part.size, default=None)
    return worst if worst and worst.size > overall else None


def _along(axis: int, values: Array, errors: Array, whole: float) -> Part | None:
    if values.size < _FEWEST_VALUES * values.shape[axis]:
        return None
    rows, wrong = (np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in (values, errors))
    own, error = (np.sqrt(np.mean(np.square(a), axis=1)) for a in (rows, wrong))
    has_scale = (own <= SMALL_SLICE * whole) & (
        np.count_nonzero(rows, axis=1) > DENSE_SLICE * rows.shape[1]
    )
    scales = np.maximum(own, max(NEAR_ZERO, SLICE_FLOOR * whole))
    sizes = np.where(has_scale, np.nan_to_num(error / scales), 0)
    if not sizes[at := int(sizes.argmax())]:
        return None
    inside: Array = np.indices(values.shape, sparse=True)[axis] == at
    subscript = ", ".join(str(at) if other == axis else ":" for other in range(values.ndim))
    worst = int((errors * inside).argmax())
    return Part(f"[{subscript}]", float(np.nan_to_num(error[at])), float(sizes[at]), worst)
