"""What one side's values hold, before they are compared with anything."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ortmatrix.evidence.table import NoValues
from ortmatrix.runtimes.probing.values import Array, Unfetched, Value, Values, is_float, is_text

# Values are widened this many at a time, so that the work stays in the CPU's cache.
CHUNK = 1 << 14


class Content(NamedTuple):
    blank: NoValues | None
    # The root mean square of its finite numbers.
    scale: float = 0


@lru_cache(maxsize=1024)
def contents_of(values: Values) -> dict[str, Content]:
    return {name: content_of(value) for name, value in values.items()}


def content_of(value: Value) -> Content:
    flat = elements(value)
    if isinstance(value, Unfetched) or not flat.size:
        return Content("unfetched" if isinstance(value, Unfetched) else "empty")
    if is_text(flat):
        return Content(None)
    length, finite = 0.0, 0
    for start in range(0, flat.size, CHUNK):
        sizes = np.abs(widened(flat[start : start + CHUNK]))
        sizes = sizes[np.isfinite(sizes)]
        length, finite = math.hypot(length, norm(sizes)), finite + sizes.size
    return Content(None if finite else "non_finite", length / math.sqrt(flat.size))


def widened(array: Array) -> Array:
    with np.errstate(all="ignore"):
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def norm(magnitudes: Array) -> float:
    """Return the L2 norm. Numbers whose squares would leave float64's range are scaled first."""
    if 1e-200 < (squares := float(np.einsum("i,i", magnitudes, magnitudes))) < math.inf:
        return math.sqrt(squares)
    scale = min(float(magnitudes.max(initial=0)), 1e300)
    return scale and scale * math.sqrt(np.square(np.minimum(magnitudes, scale) / scale).sum())


def is_numeric(array: Array) -> bool:
    """Whether its values can be a little off: floats, and 8-bit integers."""
    return is_float(array) or array.dtype.name.endswith("int8")


def has_one_value(samples: Sequence[Values], name: str) -> bool:
    """Whether it holds one number throughout, or is the same in several samples."""
    given = (sample[name] for sample in samples if name in sample.names())
    arrays = (array for array in map(elements, given) if array.size)
    if (first := next(arrays, None)) is None:
        return False
    if np.all(first == first[0]):
        return all(np.all(array == first[0]) for array in arrays)
    return len(samples) > 1 and all(np.array_equal(array, first) for array in arrays)


@lru_cache(maxsize=1024)
def with_nan(values: Values) -> tuple[str, ...]:
    """Return the names of the values that hold a NaN."""
    arrays = ((name, elements(value)) for name, value in values.items())
    return tuple(name for name, array in arrays if is_float(array) and np.isnan(array).any())


def nan_made(inputs: Values, outputs: Values | None) -> tuple[str, ...]:
    """Return the outputs that hold a NaN, where no input does."""
    found = with_nan(outputs) if outputs else ()
    return found if found and not with_nan(inputs) else ()


def layout(value: Value) -> Hashable:
    if isinstance(value, list):
        return "sequence", tuple(map(layout, value))
    if isinstance(value, dict):
        return "map", tuple(sorted(value))
    return value.shape if isinstance(value, np.ndarray) else None


def elements(value: Value) -> Array:
    if isinstance(value, list) and value:
        return np.concatenate([elements(item) for item in value])
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    return value.reshape(-1) if isinstance(value, np.ndarray) else np.empty(0)
