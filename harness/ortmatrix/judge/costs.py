"""Where a release costs the model much more than an earlier one, or far more than a later one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ortmatrix.evidence.model_run import Cost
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


def cost_cautions(row: Row, judgement: Judgement[Row]) -> Iterator[Caution]:
    if row.cost is None:
        return
    for subject in ("run", "load"):
        if cheaper_release(row, judgement, subject):
            yield Caution(kind="slower", subject=subject)
    if (row.cost.growth_kb or 0) >= LEAK_KB:
        yield Caution(kind="leak")
    if cheaper_release(row, judgement, "memory"):
        yield Caution(kind="memory", subject="memory")


def cheaper_release(row: Row, judgement: Judgement[Row], subject: str) -> Row | None:
    """Return the last release before a step up in cost, or else the first after a steep fall."""
    is_step = _STEPS[subject]
    peers, own, reference = _peers(row, judgement), release_order(row.version), None
    for other in (*(peer for peer in peers if release_order(peer.version) < own), row):
        if not (
            reference and reference.cost and other.cost and is_step(other.cost, reference.cost)
        ):
            reference = other
    if reference is not row:
        return reference
    newer = (peer for peer in peers if release_order(peer.version) > own)
    return next(
        (p for p in newer if row.cost and p.cost and is_step(row.cost, _raised(p.cost))), None
    )


def _raised(cost: Cost) -> Cost:
    """Releases get cheaper bit by bit, so an old one has to be further off than a new one."""
    return replace(
        cost,
        run_ms=OLDER_FACTOR * cost.run_ms,
        load_ms=OLDER_FACTOR * cost.load_ms,
        peak_mb=cost.peak_mb and OLDER_FACTOR * cost.peak_mb,
    )


def _peers(row: Row, judgement: Judgement[Row]) -> Sequence[Row]:
    """Return the releases that were timed beside it and work, oldest first."""
    peers = [
        other
        for other in judgement.runtimes
        if other.cost
        and other.works
        and (other.measurement, judgement.series_of(other))
        == (row.measurement, judgement.series_of(row))
    ]
    return sorted(peers, key=lambda peer: release_order(peer.version))
