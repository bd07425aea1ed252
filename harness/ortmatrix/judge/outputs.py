"""What one output's column shows: its differences, and whether anything supports a pass."""

from dataclasses import dataclass, replace

from ortmatrix.evidence.table import Cell, Reference
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Difference
from ortmatrix.judge.drift import drift_of, needed_for_drift, with_faulty_drift
from ortmatrix.judge.excuses import NOISE, needed_to_excuse, with_excuse
from ortmatrix.judge.kinds import NoEvidence
from ortmatrix.judge.limits import deciding_metrics, under_limits
from ortmatrix.judge.thresholds import NOISE_FACTOR


@dataclass(frozen=True, kw_only=True)
class OutputJudgement:
    differences: tuple[Difference, ...]
    # None if it agreed, on some ordinary sample, in values that say something.
    no_evidence: NoEvidence | None
    metrics: dict[str, float]
    # The median distance from the baseline's runtime, and the same where that is a drift.
    distance: float | None
    drift: float | None
    # The further measurements that could change this, each with the sample that it is for.
    needs: tuple[tuple[Reference, int | None], ...]


def judge_output(column: Column) -> OutputJudgement:
    differences = under_limits(column, column.differences_in(column.deciding))
    differences += column.differences_in(column.repeats)
    differences = [
        with_excuse(_noting_if_baseline_differs_too(one, column), column) for one in differences
    ]
    needs: list[tuple[Reference | None, int | None]] = [
        (needed_to_excuse(one, column), one.cell.sample) for one in differences if one.is_fault
    ]
    ordinary = [one for one in differences if one.cell.sample not in column.edges]
    is_quiet = not any(one.is_fault or one.excuse in NOISE for one in ordinary)
    drift = None
    if is_quiet:
        needs.append((needed_for_drift(column), None))
        if drift := drift_of(column):
            differences = with_faulty_drift(column, differences, drift)
    noisy = {one.cell.sample for one in ordinary if one.excuse in NOISE}
    reasons = [
        "noise" if cell.sample in noisy else _why_no_evidence(cell, against, column)
        for against, cell in column.ordinary
    ]
    if "itself" in reasons and column.table.baseline == "same_build":
        needs.append((column.first_unmeasured(["other_level"]), None))
    return OutputJudgement(
        differences=tuple(differences),
        no_evidence=None if None in reasons else _most_telling(reasons),
        metrics=deciding_metrics(
            column.counted, (one for one in ordinary if one.against != "repeat")
        ),
        distance=column.distance if is_quiet else None,
        drift=drift,
        needs=tuple((reference, sample) for reference, sample in needs if reference),
    )


def _why_no_evidence(cell: Cell, against: Reference, column: Column) -> NoEvidence | None:
    table = column.table
    # All that an output which is empty by declaration can show is its shape.
    if cell.blank and not (cell.blank == "empty" and column.rule.traits.is_declared_empty):
        return cell.blank
    if against == "expected" or table.baseline == "other":
        return None
    # The user did not ask for it to be its own baseline, so another level gives a second opinion.
    has_second = table.baseline == "same_build" and column.agrees_with("other_level", cell.sample)
    return None if has_second else "itself"


def _most_telling(reasons: list[NoEvidence | None]) -> NoEvidence:
    """Prefer any reason to "empty", for which the tensors behind an output can make up."""
    return min(filter(None, reasons), key=lambda why: why == "empty", default="no_baseline")


def _noting_if_baseline_differs_too(difference: Difference, column: Column) -> Difference:
    if difference.against != "expected" or difference.kind != "values" or column.distance is None:
        return difference
    return replace(difference, is_shared=NOISE_FACTOR * column.distance < difference.size)
