"""How one set of outputs departs from another."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ortmatrix.outputs.tolerance import Tolerance
from ortmatrix.probing.bundle import Array, Bundle, Unfetched, Value, is_float, is_text
from ortmatrix.results.matrix import Difference, DifferenceKind
from ortmatrix.wording import clip, shape_text

_CHUNK = 1 << 20
# Outputs near zero: a root-mean-square difference below this always agrees.
_NEGLIGIBLE = 1e-6
_LARGEST_FLOOR = 1e-2
# Equal values this large are masks, and would drown every real difference beside them.
_MASKED = 1e4
_SEVERITY = ("values", "labels", "non_finite", "shape")


@dataclass(frozen=True)
class Comparison:
    # One for each sample and output that is not identical, within the tolerance or not.
    differences: tuple[Difference, ...]
    compared: int
    not_compared: tuple[str, ...]


def compare(baseline: Bundle, outputs: Bundle, tolerance: Tolerance) -> Comparison:
    differences: list[Difference] = []
    compared, skipped = 0, {}
    for number, (expected, sample) in enumerate(zip(baseline, outputs, strict=True)):
        for name in sample:
            if name not in expected:
                skipped[name] = "the baseline has no value for it"
                continue
            theirs, ours = expected[name], sample[name]
            if unfetched := next((v for v in (ours, theirs) if isinstance(v, Unfetched)), None):
                skipped[name] = unfetched.reason
                continue
            compared += 1
            if baseline.sha256 != outputs.sha256:
                differences += _difference(name, number, theirs, ours, tolerance)
    not_compared = tuple(f"{name} ({reason})" for name, reason in skipped.items())
    return Comparison(tuple(differences), compared, not_compared)


def agree(one: Bundle, other: Bundle, tolerance: Tolerance) -> bool:
    return not any(map(tolerance.is_exceeded_by, compare(one, other, tolerance).differences))


def worst_by_output(differences: Iterable[Difference]) -> tuple[Difference, ...]:
    """Each output's worst difference, the worst of them first."""
    ranked = sorted(
        differences, key=lambda d: (-_SEVERITY.index(d.kind), -d.mismatches, -(d.size or 0))
    )
    worst: dict[str, Difference] = {}
    for difference in ranked:
        worst.setdefault(difference.output, difference)
    return tuple(worst.values())


def _difference(
    name: str, sample: int, theirs: Value, ours: Value, tolerance: Tolerance
) -> Iterator[Difference]:
    found = partial(Difference, output=name, sample=sample)
    if _layout(theirs) != _layout(ours):
        yield found(kind="shape", size=None, detail=f"{_outline(ours)} against {_outline(theirs)}")
        return
    expected, given = _elements(theirs), _elements(ours)

    def worst(index: int) -> str:
        values = (clip(_shown(array[index]), 40) for array in (given, expected))
        return "at {}: {} against {}".format(_place(ours, index) or "[]", *values)

    def counted(kind: DifferenceKind, number: int, words: str, index: int) -> Difference:
        detail, share = f"{number} of {given.size} {words}", number / given.size
        return found(kind=kind, size=share, detail=detail, mismatches=number, worst=worst(index))

    is_measured = is_float(given) or (tolerance.is_quantised and given.dtype.name.endswith("int8"))
    if not is_measured or is_text(expected):
        unequal = np.flatnonzero(expected != given)
        if unequal.size:
            yield counted("labels", unequal.size, "labels differ", unequal[0])
        return
    gap = _numeric_gap(expected, given)
    if gap.misplaced:
        yield counted("non_finite", gap.misplaced, "places differ in NaN or infinity", gap.worst)
    elif gap.error:
        floor = min(_LARGEST_FLOOR, _NEGLIGIBLE / (tolerance.relative_l2 or _NEGLIGIBLE))
        size = min(gap.error / max(gap.norm, floor * math.sqrt(given.size)), 1e300)
        detail = f"relative L2 difference {size:.2g}"
        yield found(kind="values", size=size, detail=detail, worst=worst(gap.worst))


@dataclass
class _Gap:
    error: float = 0.0
    norm: float = 0.0
    misplaced: int = 0
    worst: int = 0


def _numeric_gap(expected: Array, given: Array) -> _Gap:
    gap, largest = _Gap(), 0.0
    wide = np.complex128 if "c" in (expected.dtype.kind, given.dtype.kind) else np.float64
    for start in range(0, given.size, _CHUNK):
        with np.errstate(all="ignore"):
            a, b = (array[start : start + _CHUNK].astype(wide) for array in (expected, given))
            same = (a == b) | (np.isnan(a) & np.isnan(b))
            finite = np.isfinite(a) & np.isfinite(b)
            error = np.where(finite, np.minimum(np.abs(a - b), 1e300), np.where(same, 0, np.inf))
        counted = finite & ~(same & (np.abs(a) >= _MASKED))
        gap.misplaced += int(np.count_nonzero(~finite & ~same))
        gap.error = math.hypot(gap.error, _norm(error[finite]))
        gap.norm = math.hypot(gap.norm, _norm(np.abs(a[counted])))
        if error.max() > largest:
            largest, gap.worst = error.max(), start + int(error.argmax())
    return gap


def _norm(magnitudes: Array) -> float:
    scale = float(magnitudes.max(initial=0))
    return scale and scale * math.sqrt(np.square(magnitudes / scale).sum())


def _layout(value: Value) -> Hashable:
    if isinstance(value, list):
        return "sequence", tuple(map(_layout, value))
    if isinstance(value, dict):
        return "map", tuple(sorted(value))
    return value.shape if isinstance(value, np.ndarray) else None


def _outline(value: Value) -> str:
    if isinstance(value, list):
        return f"a sequence of {len(value)}" + (f" ({_outline(value[-1])} last)" if value else "")
    if isinstance(value, dict):
        return f"keys {clip(str(sorted(value)), 60)}"
    return f"shape {shape_text(value.shape)}" if isinstance(value, np.ndarray) else "no value"


def _elements(value: Value) -> Array:
    if isinstance(value, list) and value:
        return np.concatenate([_elements(item) for item in value])
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    return value.reshape(-1) if isinstance(value, np.ndarray) else np.empty(0)


def _place(value: Value, index: int) -> str:
    """The subscripts of an element, from its index in `_elements`."""
    if isinstance(value, dict):
        return f"[{sorted(value)[index]!r}]"
    if isinstance(value, np.ndarray):
        return shape_text([int(at) for at in np.unravel_index(index, value.shape)])
    for position, item in enumerate(value if isinstance(value, list) else []):
        if index < (size := _elements(item).size):
            return f"[{position}]{_place(item, index)}"
        index -= size
    return ""


def _shown(element: object) -> str:
    if isinstance(element, str):
        return repr(str(element))
    return f"{element:.7g}" if isinstance(element, np.floating) else str(element)
