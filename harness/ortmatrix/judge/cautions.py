"""The cautions and gaps of one model in one runtime. Those on cost are in costs.py."""

from collections import defaultdict
from collections.abc import Iterator

from ortmatrix.evidence.model_run import Gap, ModelRun
from ortmatrix.evidence.table import Run
from ortmatrix.judge.differences import reported_size
from ortmatrix.judge.judgement import Caution
from ortmatrix.judge.verdict import ModelJudgement


def cautions_of(run: ModelRun, judgement: ModelJudgement) -> Iterator[Caution]:
    table, setup = judgement.table, run.setup
    if judgement.saturates:
        yield Caution(kind="cpu", subject="saturation", size=table.saturation)
    if table.load.ok and setup.is_tied_to_cpu:
        yield Caution(kind="cpu", subject="layout")
    if judgement.run.ok:
        yield from (Caution(kind="frozen_axis", subject=axis.name) for axis in setup.frozen)
    if made_nan := judgement.nan_run:
        output = made_nan.with_nan[0] if len(made_nan.with_nan) == 1 else None
        yield Caution(kind="non_finite", output=output)
    # A condition can be tried on two shapes, and gets one caution.
    edges = (_on_edge(edge, run, judgement) for edge in judgement.edges)
    yield from {caution.subject or caution.sample: caution for caution in edges}.values()
    if drifts := judgement.drifts:
        output = next(iter(drifts)) if len(drifts) == 1 else None
        yield Caution(kind="drift", size=max(drifts.values()), output=output)


def _on_edge(edge: Run, run: ModelRun, judgement: ModelJudgement) -> Caution:
    wrong = None if edge.outcome.failed else judgement.fault_on(edge)
    return Caution(
        kind="edge_input",
        subject=run.samples[edge.sample].edge or "",
        size=reported_size(wrong) if wrong and wrong.kind == "values" else None,
        sample=edge.sample,
        status=edge.outcome.status,
    )


def gaps_of(run: ModelRun, judgement: ModelJudgement) -> Iterator[Gap]:
    table = judgement.table
    if not table.load.ok:
        return
    if table.cut_ordinary or table.cut_edges:
        cut = str(table.cut_ordinary), str(table.cut_edges)
        yield Gap(kind="out_of_time", case="ordinary" if table.cut_ordinary else "edge", names=cut)
    by_reason = defaultdict(list)
    for name, reason in judgement.not_compared.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield Gap(kind="not_compared", case=reason, names=tuple(names))
    yield from run.setup.gaps
    if judgement.run.ok and run.unrepeated:
        yield Gap(kind="not_repeated", case=run.unrepeated)
