"""Which differences are not the runtime's fault.

Each excuse rests on cells that are costly to measure. They are requested one kind at a time, and
only for a difference that has no excuse yet.
"""

from dataclasses import replace

from ortmatrix.evidence.table import Reference
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Difference
from ortmatrix.judge.kinds import Excuse
from ortmatrix.judge.thresholds import NOISE_FACTOR, WIDEST_TIE

NOISE: tuple[Excuse, ...] = ("random", "rounding", "sensitive")


def with_excuse(difference: Difference, column: Column) -> Difference:
    if not difference.is_fault:
        return difference
    return replace(difference, excuse=_excuse(difference, column))


def needed_to_excuse(difference: Difference, column: Column) -> Reference | None:
    """Return the next measurement that could excuse a fault. The order is that of `_excuse`."""
    could: list[Reference] = []
    if _may_be_a_tie(difference):
        could.append("ties")
    if column.table.is_random:
        could.append("random")
    is_by_chance = _is_covered("random", difference, column)
    if _is_the_users_standard(difference):
        return column.first_unmeasured([*could, "reversed"] if is_by_chance else could)
    if difference.against == "baseline":
        could.append("exact")
    if is_by_chance:
        could.append("draws")
    return column.first_unmeasured([*could, "rounding", "more_rounding", "sensitive"])


def _excuse(difference: Difference, column: Column) -> Excuse | None:
    sample, measured = difference.cell.sample, column.table.cells
    if _may_be_a_tie(difference):
        widest = min(column.rule.tolerance, WIDEST_TIE)
        if any(gap.error <= widest for gap in column.cells("ties", sample)):
            return "tie"
    is_by_chance = _is_covered("random", difference, column)
    if _is_the_users_standard(difference):
        # Huge expected values would make any output look only 100% off.
        others = column.differences("reversed", sample)
        holds_both_ways = all(_is_covered("random", other, column) for other in others)
        return "random" if is_by_chance and "reversed" in measured and holds_both_ways else None
    if difference.against == "baseline" and column.agrees_with("exact", sample):
        return "cpu"
    if is_by_chance and "draws" in measured and not _draws_alike(column):
        return "random"
    if _is_covered("rounding", difference, column):
        return "rounding"
    if _is_covered("more_rounding", difference, column):
        return "rounding"
    return "sensitive" if _is_covered("sensitive", difference, column) else None


def _may_be_a_tie(difference: Difference) -> bool:
    return difference.kind == "labels" and difference.against != "repeat" and difference.is_label


def _is_the_users_standard(difference: Difference) -> bool:
    """The user's expected outputs and limits stand, however noisy our baseline is."""
    return difference.against == "expected" or difference.breach is not None


def _draws_alike(column: Column) -> bool:
    """Whether the runtime draws the baseline's random numbers, so that chance explains nothing."""
    draws = column.table.cells["draws"]
    return bool(draws) and all(
        cell.kind in ("same", "values") and cell.l2 <= column.rule.tolerance for cell in draws
    )


def _is_covered(kind: Reference, difference: Difference, column: Column) -> bool:
    """Whether noise of this kind moves the baseline's own output about as far."""
    for noise in column.differences(kind, difference.cell.sample):
        if noise.kind == "shape":
            if difference.kind != "non_finite":
                return True
        elif noise.kind == difference.kind and NOISE_FACTOR * noise.size >= difference.size:
            return True
    return False
