"""One model's row in one run of a program. Its kept calls are judged as a scan's samples are."""

from dataclasses import dataclass, replace

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.collect.measure.measurer import Measurer, Observation
from ortmatrix.collect.observations import result_for, with_judgement
from ortmatrix.collect.program.answerer import under_session_of
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.comparison import Tally
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.evidence.table import Table
from ortmatrix.judge.differences import Reading, worst_by_output
from ortmatrix.judge.verdict import Judgement
from ortmatrix.model.workload import LIGHT
from ortmatrix.reports.matrix.row import Place, RuntimeResult
from ortmatrix.reports.sentences.findings import Diagnoser
from ortmatrix.reports.sentences.program import fault_text
from ortmatrix.reports.sentences.reasons import gaps_in
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.protocol import Answer, Environment
from ortmatrix.runtimes.probing.values import Sample
from ortmatrix.wording import sentence, statement


@dataclass(frozen=True)
class ModelRow:
    model: ProgramModel
    found: Judgement
    result: RuntimeResult
    # The first call that shows its failure.
    call: SavedCall | None = None

    @property
    def order(self) -> int:
        return self.call.order if self.call else -1


def row_for(
    model: ProgramModel, tally: Tally, environment: Environment, own: Environment
) -> ModelRow:
    """Judge a model's calls on `environment`. `own` is the program's own runtime."""
    environment, kept = under_session_of(model, environment), tally.kept
    measurer = _measurer(model, tally, kept, under_session_of(model, own))
    seen = _judged(measurer, tally, kept, environment)
    found, diagnoser = seen.found, Diagnoser(measurer.model, measurer, measurer.prober)
    result = with_judgement(result_for(environment), Table(load=seen.table.load), found)
    result = replace(
        result,
        reason=f"{model.name}: {diagnoser.reason(found)}",
        placement=seen.table.placement,
        differences=tuple(replace(d, sample=kept[d.sample].number) for d in result.differences),
        cautions=tuple(
            replace(one, summary=f"{model.name}: {one.summary}", model=model.name)
            for one in diagnoser.cautions(environment, found)
        ),
        gaps=tuple(replace(gap, what=f"{model.name}: {gap.what}") for gap in gaps_in(found)),
    )
    if found.works:
        return ModelRow(model, found, result)
    fault = _first_fault(found) if found.verdict == "differs" else None
    sample = fault.cell.sample if fault else found.sample.sample if found.sample else None
    call = None if sample is None else kept[sample]
    place = Place(
        model=model.name,
        call=call.number if call else None,
        output=fault.cell.output if fault else None,
    )
    reason, (symptom, *causes) = diagnoser.diagnose(
        environment, found, seeks_cure=_shows_again(model, measurer, seen)
    )
    reason = fault_text(
        place, fault, reason.replace(diagnoser.reason(found), "") if fault else reason
    )
    summary = statement(f"differs from the baseline in {reason}") if fault else sentence(reason)
    findings = (
        replace(one, model=model.name) for one in (replace(symptom, summary=summary), *causes)
    )
    return ModelRow(
        model, found, replace(result, reason=reason, findings=tuple(findings), first=place), call
    )


def _measurer(
    model: ProgramModel, tally: Tally, kept: list[SavedCall], own: Environment
) -> Measurer:
    prepared = model.prepared
    assert prepared
    baseline = Baseline(
        model=as_shipped(prepared.model),
        samples=tuple(Sample(call.inputs, number) for number, call in enumerate(kept)),
        seed=model.seed,
        source="the program's calls",
        is_generated=False,
        is_random=prepared.is_random,
        work=LIGHT,
        reference=ReferenceRuntime(own),
        runs=tuple(call.theirs for call in kept),
    )
    return Measurer(
        model=prepared.model,
        baseline=baseline,
        rules=prepared.rules,
        prober=prepared.prober,
        outputs=tally.outputs,
    )


def _judged(
    measurer: Measurer, tally: Tally, kept: list[SavedCall], environment: Environment
) -> Observation:
    assert measurer.baseline and tally.load
    trial = measurer.baseline.trial(measurer.baseline.samples)
    answer = Answer(load=tally.load, runs=tuple(call.ours for call in kept), placed=tally.placed)
    subject, table = measurer.tabulate(environment, trial, answer)
    known = table.cells.get("baseline", ())
    table = table.with_cells("baseline", (*known, *tally.others(known, len(kept))))
    return measurer.judged(subject, answer, table)


def _first_fault(found: Judgement) -> Reading:
    faults = [one for one in found.readings_on(found.ordinary) if one.is_fault]
    first = min(one.cell.sample for one in faults)
    return worst_by_output(one for one in faults if one.cell.sample == first)[0]


def _shows_again(model: ProgramModel, measurer: Measurer, seen: Observation) -> bool:
    """Whether the kept calls alone show the fault. If not, any option would seem to cure it."""
    outcomes = (seen.table.load, *(run.outcome for run in seen.table.runs))
    if not model.is_intact or any(outcome.status == "timeout" for outcome in outcomes):
        return False
    again = measurer.measure(seen.subject.environment, seen.subject.trial)
    return again.found.verdict == seen.found.verdict
