"""Which differences are not the runtime's fault.

Each excuse rests on cells that are costly to measure, so they are read only where they count.
"""

from dataclasses import replace

from ortmatrix.evidence.table import Reference, Table
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Reading
from ortmatrix.judge.thresholds import NOISE_FACTOR, WIDEST_TIE
from ortmatrix.reports.matrix.row import Excuse

NOISE: tuple[Excuse, ...] = ("random", "rounding", "sensitive")


def excused(reading: Reading, column: Column, table: Table) -> Reading:
    if not reading.is_fault:
        return reading
    return replace(reading, excuse=_excuse(reading, column, table))


def _excuse(reading: Reading, column: Column, table: Table) -> Excuse | None:
    sample = reading.cell.sample

    def is_covered(kind: Reference, difference: Reading) -> bool:
        return any(_covers(noise, difference) for noise in column.readings(kind, sample))

    if reading.kind == "labels" and reading.against != "repeat" and reading.is_label:
        widest = min(column.rule.tolerance, WIDEST_TIE)
        if any(gap.error <= widest for gap in column.cells("ties", sample)):
            return "tie"
    is_by_chance = table.is_random and is_covered("random", reading)
    # The user's expected outputs and limits stand, however noisy our baseline is.
    if reading.against == "expected" or reading.breach:
        # Huge expected values would make any output look only 100% off.
        others = column.readings("reversed", sample) if is_by_chance else ()
        return "random" if is_by_chance and all(is_covered("random", r) for r in others) else None
    if reading.against == "baseline" and column.agrees_with("exact", sample):
        return "cpu"
    if is_by_chance and not _draws_alike(column, table, sample):
        return "random"
    if is_covered("rounding", reading) or is_covered("more_rounding", reading):
        return "rounding"
    return "sensitive" if is_covered("sensitive", reading) else None


def _draws_alike(column: Column, table: Table, sample: int) -> bool:
    """Whether the runtime draws the baseline's random numbers, so that chance explains nothing."""
    column.cells("draws", sample)
    draws = table.cells.get("draws", ())
    return bool(draws) and all(
        cell.kind in ("same", "values") and cell.l2 <= column.rule.tolerance for cell in draws
    )


def _covers(noise: Reading, difference: Reading) -> bool:
    if noise.kind == "shape":
        return difference.kind != "non_finite"
    return noise.kind == difference.kind and NOISE_FACTOR * noise.size >= difference.size
