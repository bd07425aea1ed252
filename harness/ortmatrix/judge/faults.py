"""Every fault of one model in one runtime, and not only the one that decides its verdict."""

from collections.abc import Iterator
from dataclasses import replace

from ortmatrix.evidence.model_run import ModelRun
from ortmatrix.evidence.table import Run, Status
from ortmatrix.judge.differences import reported_size
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.runs import is_blamed
from ortmatrix.judge.verdict import ModelJudgement

# A cure adds its culprit to these. Any other cause is about a graph that the culprit made.
_PLAIN_CAUSES = ("crash", "timeout", "run_error", "output_differs", "unstable")


def faults_of(run: ModelRun, judgement: ModelJudgement) -> list[Fault]:
    """Return the faults, the deciding one first."""
    if judgement.works or judgement.verdict == "unavailable":
        return []
    faults = [*_failures(run, judgement), *_wrong_outputs(judgement)]
    faults.sort(key=lambda fault: fault.reason != judgement.reason)
    # A cure was tried on the deciding fault, and all outputs that are wrong in its way share it.
    shared = judgement.verdict == "differs"
    return [
        _with_culprit(fault, run)
        if not n or (shared and fault.reason == judgement.reason)
        else fault
        for n, fault in enumerate(faults)
    ]


def _failures(run: ModelRun, judgement: ModelJudgement) -> Iterator[Fault]:
    table = judgement.table
    if symptom := run.load_symptom:
        yield Fault(reason="refused", causes=(symptom.cause,), op=symptom.op)
    if judgement.reason == "idle_provider" and table.placement:
        ops = table.placement.fell_back
        op = ops[0] if len(ops) == 1 and ops[0] in run.setup.operators else None
        yield Fault(reason="idle_provider", causes=("provider",), op=op)
    # It can fail on one sample and crash on another.
    first_of_each: dict[Status, Run] = {}
    for one in judgement.ordinary.values():
        if is_blamed(one, table.inputs == "sound"):
            first_of_each.setdefault(one.outcome.status, one)
    for one in first_of_each.values():
        symptom = run.symptoms[one.sample]
        yield Fault(reason="run_failed", causes=(symptom.cause,), op=symptom.op, sample=one.sample)


def _wrong_outputs(judgement: ModelJudgement) -> Iterator[Fault]:
    every = judgement.differences_on(judgement.ordinary)
    # A race in one output says nothing of another that is wrong every time.
    unsteady = {one.cell.output for one in every if one.against == "repeat" and one.is_fault}
    for one in judgement.wrong_outputs:
        is_unstable = one.cell.output in unsteady
        yield Fault(
            reason="unstable" if is_unstable else "differs",
            causes=("unstable" if is_unstable else "output_differs",),
            output=one.cell.output,
            size=reported_size(one) if one.kind == "values" else None,
            sample=one.cell.sample,
        )


def _with_culprit(fault: Fault, run: ModelRun) -> Fault:
    """Add what the cure shows, and name the operator of a model that has only one."""
    [cause], cure = fault.causes, run.cure
    suspects = run.setup.operators - {"Constant", "Identity"}
    if len(suspects) == 1 and cause in _PLAIN_CAUSES and not fault.op:
        fault = replace(fault, op=min(suspects))
    if cure and cure.culprit:
        causes = (cause, cure.culprit) if cause in _PLAIN_CAUSES else (cure.culprit,)
        return replace(fault, causes=causes)
    # Where one thread or no reuse of memory gives the right answers, it is unstable.
    if cure and cure.settings and cause == "output_differs":
        return replace(fault, causes=("unstable",))
    return fault
