"""Drift: an output within its tolerance that lies much further from the baseline than it need."""

from dataclasses import replace

from ortmatrix.evidence.table import Table
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Reading, worst_by_output
from ortmatrix.judge.thresholds import (
    FAULTY_DRIFT,
    FLOAT16_TOLERANCE,
    NOISE_FACTOR,
    SMALLEST_DRIFT,
)


def drift_of(column: Column, table: Table) -> float | None:
    """Return the output's distance, if neither noise nor any other build comes near it."""
    least = FLOAT16_TOLERANCE if column.rule.traits.is_half else SMALLEST_DRIFT
    # Another build need not repeat a random model's outputs.
    if table.is_random or (own := column.distance or 0) <= least:
        return None
    # A baseline whose 8-bit products saturate is itself the one that is off.
    if (exact := column.median("exact")) is not None and (own := min(own, exact)) <= least:
        return None
    if own <= NOISE_FACTOR * (column.median("jitter") or 0):
        return None
    others = (column.median("other_level"), table.peers.get(column.name))
    nearest = min((other for other in others if other is not None), default=own)
    return own if own > NOISE_FACTOR * nearest else None


def with_faulty_drift(column: Column, readings: list[Reading], drift: float) -> list[Reading]:
    """Mark the worst reading as a fault, if the drift is large and only our default allows it."""
    rule = column.rule
    is_expected = any(against == "expected" for against, _ in column.ordinary)
    off = min(drift, column.median("expected") or 0) if is_expected else drift
    if off < FAULTY_DRIFT or not rule.is_default or rule.limits_replace:
        return readings
    own = (r for r in readings if r.against != "repeat" and r.cell.sample not in column.edges)
    worst = worst_by_output(one for one in own if one.kind == "values" and not one.excuse)
    return [replace(r, is_beyond=True, is_drift=True) if r in worst else r for r in readings]
