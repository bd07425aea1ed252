"""What one output's column shows: its differences, and whether anything supports a pass."""

from dataclasses import dataclass, replace
from typing import Literal

from ortmatrix.evidence.table import Blank, Cell, Reference, Table
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Reading
from ortmatrix.judge.drift import drift_of, with_faulty_drift
from ortmatrix.judge.excuses import NOISE, excused
from ortmatrix.judge.limits import metrics_of, under_limits
from ortmatrix.judge.thresholds import NOISE_FACTOR

# Why an output has no evidence.
Lack = Blank | Literal["no_baseline", "itself", "noise"]


@dataclass(frozen=True, kw_only=True)
class OutputJudgement:
    readings: tuple[Reading, ...]
    # None if it agreed, on some ordinary sample, in values that say something.
    lack: Lack | None
    metrics: dict[str, float]
    # The median distance from the baseline's runtime, and the same where that is a drift.
    distance: float | None
    drift: float | None


def judge_output(column: Column, table: Table) -> OutputJudgement:
    readings = under_limits(column, list(column.read(column.deciding)))
    readings += column.read(column.repeats)
    readings = [excused(_with_sharing(one, column), column, table) for one in readings]
    ordinary = [one for one in readings if one.cell.sample not in column.edges]
    is_quiet = not any(one.is_fault or one.excuse in NOISE for one in ordinary)
    if drift := drift_of(column, table) if is_quiet else None:
        readings = with_faulty_drift(column, readings, drift)
    noisy = {one.cell.sample for one in ordinary if one.excuse in NOISE}
    lacks = [
        "noise" if cell.sample in noisy else _lack_in(cell, against, column, table)
        for against, cell in column.ordinary
    ]
    return OutputJudgement(
        readings=tuple(readings),
        lack=None if None in lacks else _most_telling(lacks),
        metrics=metrics_of([cell for _, cell in column.ordinary]),
        distance=column.distance if is_quiet else None,
        drift=drift,
    )


def _lack_in(cell: Cell, against: Reference, column: Column, table: Table) -> Lack | None:
    # All that an output which is empty by declaration can show is its shape.
    if cell.blank and not (cell.blank == "empty" and column.rule.traits.is_declared_empty):
        return cell.blank
    if against == "expected" or table.baseline == "other":
        return None
    # The user did not ask for it to be its own baseline, so another level gives a second opinion.
    has_second = table.baseline == "same_build" and column.agrees_with("other_level", cell.sample)
    return None if has_second else "itself"


def _most_telling(lacks: list[Lack | None]) -> Lack:
    """Prefer any reason to "empty", for which the tensors behind an output can make up."""
    return min(filter(None, lacks), key=lambda lack: lack == "empty", default="no_baseline")


def _with_sharing(reading: Reading, column: Column) -> Reading:
    if reading.against != "expected" or reading.kind != "values" or column.distance is None:
        return reading
    return replace(reading, is_shared=NOISE_FACTOR * column.distance < reading.size)
