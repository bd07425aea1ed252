"""Drift: an output within its tolerance that lies much further from the baseline than it need."""

from dataclasses import replace

from ortmatrix.evidence.table import Reference
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Difference, worst_by_output
from ortmatrix.judge.thresholds import (
    FAULTY_DRIFT,
    FLOAT16_TOLERANCE,
    NOISE_FACTOR,
    SMALLEST_DRIFT,
)


def drift_of(column: Column) -> float | None:
    """Return the output's distance, if neither noise nor any other build comes near it."""
    if (own := _unexplained_distance(column)) is None:
        return None
    others = (column.median("other_level"), column.table.peers.get(column.name))
    nearest = min((other for other in others if other is not None), default=own)
    return own if own > NOISE_FACTOR * nearest else None


def needed_for_drift(column: Column) -> Reference | None:
    """Return the next measurement that would tell whether the output drifts."""
    if _unexplained_distance(column) is None:
        return None
    return column.first_unmeasured(("exact", "jitter", "other_level"))


def _unexplained_distance(column: Column) -> float | None:
    least = FLOAT16_TOLERANCE if column.rule.traits.is_half else SMALLEST_DRIFT
    # Another build need not repeat a random model's outputs.
    if column.table.is_random or (own := column.distance or 0) <= least:
        return None
    # A baseline whose 8-bit products saturate is itself the one that is off.
    if (exact := column.median("exact")) is not None and (own := min(own, exact)) <= least:
        return None
    return own if own > NOISE_FACTOR * (column.median("jitter") or 0) else None


def with_faulty_drift(
    column: Column, differences: list[Difference], drift: float
) -> list[Difference]:
    """Make the worst difference a fault, if the drift is large and only our default allows it."""
    rule = column.rule
    is_expected = any(against == "expected" for against, _ in column.ordinary)
    off = min(drift, column.median("expected") or 0) if is_expected else drift
    if off < FAULTY_DRIFT or not rule.is_default or rule.limits_replace:
        return differences
    own = (r for r in differences if r.against != "repeat" and r.cell.sample not in column.edges)
    worst = worst_by_output(one for one in own if one.kind == "values" and not one.excuse)
    return [replace(r, is_beyond=True, is_drift=True) if r in worst else r for r in differences]
