"""The cautions on cost and drift, in words."""

from collections.abc import Iterator, Sequence

from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Run
from ortmatrix.judge.costs import faster_release, leaks, quicker_to_load, smaller_release
from ortmatrix.judge.verdict import Judgement
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import Caution, Cost, RuntimeResult
from ortmatrix.wording import count, figure, listing

TIED_TO_THIS_CPU = Caution(
    kind="cpu",
    when="it runs on another kind of CPU",
    summary="The file was saved after optimisation, and has NCHWc operators. Their layout fits "
    "only CPUs like the one that saved it; on others it can fail or give wrong answers. Ship the "
    "original, or save it at the optimisation level 'extended'.",
)


def frozen_caution(axis: str, size: int, refused: Sequence[int]) -> Caution:
    return Caution(
        kind="frozen_axis",
        when=f"{axis} is not {size}",
        summary=f"The model declares {axis} as open, but runs only at size {size}. It failed at "
        f"{listing(map(str, refused))}. Export it again with that axis dynamic throughout, or "
        f"declare the axis as {size}.",
    )


def nan_caution(run: Run, edge: str | None, shapes: str) -> Caution:
    names = listing(f"'{name}'" for name in run.with_nan)
    return Caution(
        kind="non_finite",
        when=edge or f"it runs on sample {run.sample} ({shapes})",
        summary=f"Output {names} holds NaN, though no input does. If real inputs can be like "
        "these, guard the model against it. If not, scan with real ones: --inputs FILE.",
        output=None if run.with_nan[1:] else run.with_nan[0],
    )


def drift_cautions(found: Judgement, rules: Rules) -> Iterator[Caution]:
    if not (drifts := found.drifts):
        return
    name, more = max(drifts, key=drifts.__getitem__), len(drifts) - 1
    which = f"'{name}'" + (f" (and {count(more, 'more output')})" if more else "")
    rule = rules.of(name)
    passes = (
        "Its limits allow" if rule.limits_replace else f"Its tolerance, {rule.tolerance:g}, allows"
    )
    yield Caution(
        kind="drift",
        when="you need exact values",
        summary=f"Output {which} differs from the baseline by {drifts[name]:.2g} on a typical "
        f"sample (relative L2). {passes} that, but another release or optimisation level comes "
        "much closer to the baseline. The pin admits these releases: exclude them if it matters.",
        size=drifts[name],
        output=None if more else name,
    )


def slower_caution(cost: Cost, than: Cost, name: str, shapes: str) -> Caution:
    summary = (
        f"{figure(cost.run_ms / than.run_ms)} times as slow as {name}: {figure(cost.run_ms)} ms "
        f"a run, against {figure(than.run_ms)}."
    )
    return Caution(kind="slower", when=_when(shapes), summary=summary)


def cost_cautions(row: RuntimeResult, matrix: Matrix) -> Iterator[Caution]:
    shapes = matrix.measurement_of(row).timed_on or ""
    if row.cost and (older := faster_release(row, matrix)) and older.cost:
        yield slower_caution(row.cost, older.cost, older.id, shapes)
    if row.cost and (older := quicker_to_load(row, matrix)) and older.cost:
        ours, theirs = row.cost.load_ms, older.cost.load_ms
        summary = f"{figure(ours)} ms to load, against {figure(theirs)} on {older.id}."
        yield Caution(kind="slower", when="it loads", summary=summary)
    if row.cost and leaks(row.cost):
        growth = row.cost.growth_kb or 0
        summary = (
            f"Memory keeps growing, by {figure(growth)} kB in every {row.cost.growth_runs:,} runs."
        )
        yield Caution(kind="leak", when="it serves many requests", summary=summary)
    if row.cost and (older := smaller_release(row, matrix)) and older.cost:
        summary = (
            f"{row.cost.peak_mb:,.0f} MB reserved or resident, against "
            f"{older.cost.peak_mb:,.0f} on {older.id}."
        )
        yield Caution(kind="memory", when=_when(shapes), summary=summary)


def _when(shapes: str) -> str:
    return f"it runs on inputs of shape {shapes}" if shapes else "it runs"
