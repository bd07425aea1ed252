"""A cell as a difference: its kind and size, and whether the output's rule allows it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ortmatrix.evidence.rules import Rule
from ortmatrix.evidence.table import LARGEST_RATIO, Cell, Reference
from ortmatrix.judge.kinds import DifferenceKind, Excuse
from ortmatrix.judge.thresholds import (
    GROSS_FACTOR,
    NEAR_ZERO,
    NEGLIGIBLE,
    NEGLIGIBLE_SHARE,
    WIDEST_EDGE_TOLERANCE,
    WIDEST_SLICE_TOLERANCE,
)

_SEVERITY = ("values", "labels", "non_finite", "shape")


@dataclass(frozen=True)
class Breach:
    """A limit that an output breaks."""

    metric: str
    value: float
    limit: float


@dataclass(frozen=True, kw_only=True)
class Difference:
    """A cell whose two sides are not identical."""

    cell: Cell
    against: Reference
    kind: DifferenceKind
    # Relative L2 with the floor, or the share of places that differ. 0 for another shape.
    size: float
    is_beyond: bool
    is_in_slice: bool = False
    is_label: bool = False
    breach: Breach | None = None
    excuse: Excuse | None = None
    # Within the tolerance, but a faulty drift.
    is_drift: bool = False
    # Of a tensor behind an output.
    is_inner: bool = False
    # The baseline's runtime is as far from the expected values.
    is_shared: bool = False

    @property
    def is_fault(self) -> bool:
        return self.is_beyond and not self.excuse


def floor_of(rule: Rule, largest: float) -> float:
    """Return the least scale that a difference is divided by.

    `largest` is the output's scale in its largest sample. An output that is always tiny has no
    floor, since the floor would pass any values for it.
    """
    if not rule.is_default or "l2" in rule.limits or largest < NEGLIGIBLE:
        return 0
    return min(NEAR_ZERO, min(NEGLIGIBLE, NEGLIGIBLE_SHARE * largest) / rule.tolerance)


def difference_in(
    cell: Cell, against: Reference, rule: Rule, floor: float, is_edge: bool
) -> Difference | None:
    """Say what kind of difference a cell is, and whether the tolerance allows it."""
    if cell.kind == "same":
        return None
    kind: DifferenceKind = cell.kind if cell.kind != "bytes" else "labels"
    if cell.kind == "bytes" and (rule.traits.is_quantised or rule.limits_replace):
        kind = "values"
    if kind != "values":
        share = cell.mismatches / (cell.places or 1)
        is_label = rule.traits.is_label
        return Difference(
            cell=cell, against=against, kind=kind, size=share, is_beyond=True, is_label=is_label
        )
    tolerance = rule.limits.get("l2", rule.tolerance) if rule.limits_replace else rule.tolerance
    size = min(cell.error / floor, LARGEST_RATIO) if floor > cell.scale else cell.l2
    part, is_in_slice = cell.slice, False
    if part and size <= tolerance and part.error > floor * tolerance:
        is_in_slice = part.size > _widened(tolerance, WIDEST_SLICE_TOLERANCE)
        size = part.size if is_in_slice else size
    most = _widened(tolerance, WIDEST_EDGE_TOLERANCE) if is_edge else tolerance
    return Difference(
        cell=cell,
        against=against,
        kind=kind,
        size=size,
        is_beyond=size > most,
        is_in_slice=is_in_slice,
    )


def worst_by_output(differences: Iterable[Difference]) -> tuple[Difference, ...]:
    """Return each output's worst difference, the worst of them first."""

    def rank(one: Difference) -> tuple[bool, int, int, float]:
        mismatches = 0 if one.kind == "values" else one.cell.mismatches
        return one.is_fault, _SEVERITY.index(one.kind), mismatches, one.size

    worst: dict[str, Difference] = {}
    for difference in sorted(differences, key=rank, reverse=True):
        worst.setdefault(difference.cell.output, difference)
    return tuple(worst.values())


def _widened(tolerance: float, widest: float) -> float:
    return max(tolerance, min(GROSS_FACTOR * tolerance, widest))


def reported_size(difference: Difference) -> float:
    """Return the size to report. The floor near zero only decides what passes."""
    cell = difference.cell
    is_plain = difference.kind == "values" and not difference.is_in_slice and cell.scale
    return cell.l2 if is_plain and difference.is_beyond else difference.size
