"""Columns of small values, such as scores beside boxes, which the norm of the whole would hide."""

from dataclasses import dataclass

import numpy as np

from ortmatrix.probing.values import Array

_FEWEST_VALUES = 4
_MOST_VALUES = 1 << 22
# A slice is judged on its own where it is at most this share of the whole in size.
_SMALL = 0.1
# Below this root mean square, a slice counts as zero.
_FLOOR = 1e-2


@dataclass(frozen=True)
class Slice:
    subscript: str
    size: float
    # The index of its worst element in the whole.
    worst: int


def worst_slice(expected: Array, given: Array, overall: float, tolerance: float) -> Slice | None:
    """Only a gross difference counts: small values carry the rounding of large neighbours."""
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
    # A channel that is mostly zero, as after Relu, has no scale of its own.
    has_scale = (own <= _SMALL * whole) & (np.count_nonzero(rows, axis=1) > 0.9 * rows.shape[1])
    sizes = np.where(
        has_scale & (error > whole * tolerance / 100), error / np.maximum(own, _FLOOR), 0
    )
    at = int(sizes.argmax())
    if not sizes[at] > max(tolerance, min(10 * tolerance, 0.5)):
        return None
    inside: Array = np.indices(values.shape, sparse=True)[axis] == at
    subscript = ", ".join(str(at) if other == axis else ":" for other in range(values.ndim))
    return Slice(f"[{subscript}]", float(sizes[at]), int((errors * inside).argmax()))
