"""Where a release costs the model much more than an earlier one, or far more than a later one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.version import Version

from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.judgement import Caution, Judgement, Row
from ortmatrix.judge.thresholds import (
    LEAK_KB,
    MEMORY_FACTOR,
    MEMORY_STEP_MB,
    OLDER_FACTOR,
    SLOWER_FACTOR,
    SLOWER_LOAD_FACTOR,
    SLOWER_LOAD_STEP_MS,
    SLOWER_STEP_MS,
)


def is_slower(cost: Cost, than: Cost) -> bool:
    """Tell whether a cost is slower by a large step, and in every round."""
    is_large = cost.run_ms > max(SLOWER_FACTOR * than.run_ms, than.run_ms + SLOWER_STEP_MS)
    return is_large and cost.run_ms_low > than.run_ms_high


def _loads_slower(cost: Cost, than: Cost) -> bool:
    least = max(SLOWER_LOAD_FACTOR * than.load_ms, than.load_ms + SLOWER_LOAD_STEP_MS)
    return cost.load_ms > least and (cost.load_ms_low or 0) > (than.load_ms_high or than.load_ms)


def _is_larger(cost: Cost, than: Cost) -> bool:
    if cost.peak_mb is None or than.peak_mb is None:
        return False
    return cost.peak_mb > max(MEMORY_FACTOR * than.peak_mb, than.peak_mb + MEMORY_STEP_MB)


_STEPS = {"run": is_slower, "load": _loads_slower, "memory": _is_larger}


class Timed(NamedTuple):
    """A release's cost for one model."""

    id: str
    version: Version
    cost: Cost


def cost_cautions(row: Row, judgement: Judgement[Row]) -> Iterator[Caution]:
    models: Iterable[str | None] = row.costs or [None]
    for model in models:
        if (cost := cost_of(row, model)) is None:
            continue
        for subject in ("run", "load"):
            if cheaper_release(row, judgement, subject, model):
                yield Caution(kind="slower", subject=subject, model=model)
        if (cost.growth_kb or 0) >= LEAK_KB:
            yield Caution(kind="leak", model=model)
        if cheaper_release(row, judgement, "memory", model):
            yield Caution(kind="memory", subject="memory", model=model)


def cost_of(row: Row, model: str | None) -> Cost | None:
    """Return the cost of one of a program's models, or with None of a scan's model."""
    return row.cost if model is None else row.costs.get(model)


def cheaper_release(
    row: Row, judgement: Judgement[Row], subject: str, model: str | None = None
) -> Timed | None:
    """Return the last release before a step up in cost, or else the first after a steep fall."""
    if (cost := cost_of(row, model)) is None:
        return None
    is_step, own = _STEPS[subject], Timed(row.id, release_order(row.version), cost)
    peers, reference = _peers(row, judgement, model), None
    for other in (*(peer for peer in peers if peer.version < own.version), own):
        if not (reference and is_step(other.cost, reference.cost)):
            reference = other
    if reference is not own:
        return reference
    newer = (peer for peer in peers if peer.version > own.version)
    return next((peer for peer in newer if is_step(cost, _raised(peer.cost))), None)


def _raised(cost: Cost) -> Cost:
    """Releases get cheaper bit by bit, so an old one has to be further off than a new one."""
    return replace(
        cost,
        run_ms=OLDER_FACTOR * cost.run_ms,
        load_ms=OLDER_FACTOR * cost.load_ms,
        peak_mb=cost.peak_mb and OLDER_FACTOR * cost.peak_mb,
    )


def _peers(row: Row, judgement: Judgement[Row], model: str | None) -> list[Timed]:
    """Return the releases that were timed beside it and work, oldest first."""
    place, baseline = (
        (row.measurement, judgement.series_of(row)),
        judgement.measurement_of(row).baseline,
    )
    peers = [
        Timed(other.id, release_order(other.version), cost)
        for other in judgement.runtimes
        if other.works and (other.measurement, judgement.series_of(other)) == place
        if (cost := cost_of(other, model))
    ]
    if model and baseline and baseline.version and model in baseline.costs:
        peers.append(
            Timed(baseline.version, release_order(baseline.version), baseline.costs[model])
        )
    return sorted(peers, key=lambda peer: peer.version)
