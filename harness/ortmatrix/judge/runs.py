"""Which runs count, and which failures are the runtime's."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.table import Run, Table
from ortmatrix.judge.thresholds import HANG_FACTOR


def with_runs_counted(table: Table) -> Table:
    """Count a timeout with little room as a cut, and a crash on small sizes as an edge."""
    cut = [r for r in table.runs if r.headroom is not None and r.headroom < HANG_FACTOR]
    edges = sum(run.is_edge for run in cut)
    survived = [r.sizes for r in table.runs if r.outcome.ok and r.sizes and not r.is_edge]
    runs = (
        replace(run, is_edge=True)
        if run.outcome.status == "crash" and run.sizes and _is_too_small(survived, *run.sizes)
        else run
        for run in table.runs
        if run not in cut
    )
    return replace(
        table,
        runs=tuple(runs),
        cut_ordinary=table.cut_ordinary + len(cut) - edges,
        cut_edges=table.cut_edges + edges,
    )


def is_blamed(run: Run, are_inputs_sound: bool = True) -> bool:
    """Whether a failed run counts: a crash or a hang always, an error only on a valid sample."""
    is_valid = are_inputs_sound and run.has_baseline
    return run.outcome.failed and (is_valid or run.outcome.status != "error")


def _is_too_small(survived: Sequence[tuple[int, ...]], batch: int, *own: int) -> bool:
    """Whether only larger sizes than these, which were of our choosing, were seen to run."""
    larger = [sizes for sizes in survived if own and all(map(int.__lt__, own, sizes[1:]))]
    has_run_as_small = any(all(map(int.__le__, sizes[1:], own)) for sizes in survived)
    return not has_run_as_small and any(min(batch, 2) <= sizes[0] for sizes in larger)
