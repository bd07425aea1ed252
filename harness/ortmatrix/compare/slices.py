"""Columns of small values, such as scores beside boxes, which the norm of the whole would hide."""

from dataclasses import dataclass

import numpy as np

from ortmatrix.policy.thresholds import (
    DENSE_SLICE,
    GROSS_FACTOR,
    NEAR_ZERO,
    SMALL_SLICE,
    WIDEST_SLICE_TOLERANCE,
)
from ortmatrix.probing.values import Array, Value

_FEWEST_VALUES = 4
_MOST_VALUES = 1 << 22


@dataclass(frozen=True)
class Slice:
    subscript: str
    size: float
    # The index of its worst element in the whole.
    worst: int


def worst_slice(expected: Value, given: Value, overall: float, tolerance: float) -> Slice | None:
    """Find the small row or column that differs most.

    Only a gross difference counts: small values carry the rounding of large neighbours.
    """
    if not (isinstance(expected, np.ndarray) and isinstance(given, np.ndarray)):
        return None
    if expected.size > _MOST_VALUES or overall < tolerance / 1000 or expected.dtype.kind == "c":
        return None
    with np.errstate(all="ignore"):
        values = np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0)
        errors = np.nan_to_num(np.abs(given.astype(np.float64) - expected), posinf=0)
        whole = np.sqrt(np.mean(np.square(values)))
        found = (_along(axis, values, errors, whole, tolerance) for axis in range(expected.ndim))
        return max(filter(None, found), key=lambda part: part.size, default=None)


def _along(axis: int, values: Array, errors: Array, whole: float, tolerance: float) -> Slice | None:
    if values.size < _FEWEST_VALUES * values.shape[axis]:
        return None
    rows, wrong = (np.moveaxis(a, axis, 0).reshape(a.shape[axis], -1) for a in (values, errors))
    own, error = (np.sqrt(np.mean(np.square(a), axis=1)) for a in (rows, wrong))
    has_scale = (own <= SMALL_SLICE * whole) & (
        np.count_nonzero(rows, axis=1) > DENSE_SLICE * rows.shape[1]
    )
    sizes = np.where(
        has_scale & (error > whole * tolerance / 100), error / np.maximum(own, NEAR_ZERO), 0
    )
    at = int(sizes.argmax())
    if not sizes[at] > max(tolerance, min(GROSS_FACTOR * tolerance, WIDEST_SLICE_TOLERANCE)):
        return None
    inside: Array = np.indices(values.shape, sparse=True)[axis] == at
    subscript = ", ".join(str(at) if other == axis else ":" for other in range(values.ndim))
    return Slice(f"[{subscript}]", float(sizes[at]), int((errors * inside).argmax()))
