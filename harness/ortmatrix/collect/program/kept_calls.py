"""A program's kept calls as the samples of a test, with the baseline's answers to them."""

from dataclasses import replace

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime, edge_of_shapes
from ortmatrix.collect.baseline.inner import with_inner_tensors
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.program.answerer import under_session_of
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.comparison import CallComparison
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.tester import ModelTest, Tester
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Answer, Environment, SampleRun, Trial
from ortmatrix.runtimes.probing.values import Sample


def as_model_test(
    model: ProgramModel, comparison: CallComparison, environment: Environment, own: Environment
) -> tuple[ModelTest, list[SavedCall]]:
    """Return the test, and the call behind each sample. `own` is the program's own runtime."""
    prepared, calls = model.prepared, [*comparison.kept, *comparison.refused_by_baseline]
    assert prepared and comparison.load
    baseline = Baseline(
        model=as_shipped(prepared.model),
        samples=tuple(_sample(call, number) for number, call in enumerate(calls)),
        seed=model.seed,
        source="the program's calls",
        is_generated=False,
        is_random=prepared.is_random,
        work=LIGHT,
        reference=ReferenceRuntime(under_session_of(model, own)),
        runs=tuple(call.theirs for call in calls),
    )
    measurer = Measurer(
        model=prepared.model,
        baseline=with_inner_tensors(prepared.model, baseline, prepared.prober),
        rules=prepared.rules,
        prober=prepared.prober,
        outputs=comparison.outputs,
    )
    environment = under_session_of(model, environment)
    trial, runs = baseline.trial(baseline.samples), [call.ours for call in calls]
    if comparison.refused_by_baseline and not prepared.is_random:
        runs = _with_repeats(runs, trial, environment, prepared.prober)
    answer = Answer(load=comparison.load, runs=tuple(runs), placed=comparison.placed)
    seen = measurer.tabulate(environment, replace(trial, is_live=True), answer)
    unkept = tuple(comparison.unkept(seen.table.cells.get("baseline", ())))
    seen = measurer.observe(replace(seen, table=replace(seen.table, unkept=unkept)))

    tester = Tester(prepared.model, measurer, prepared.prober)
    test = ModelTest(tester, seen, tester.evidence_of(seen))
    samples = test.evidence.samples.items()
    test.add(
        samples={n: replace(s, call=calls[n].number, order=calls[n].order) for n, s in samples}
    )
    return test, calls


def _sample(call: SavedCall, number: int) -> Sample:
    if call.theirs.run.ok or not call.ours.run.ok:
        return Sample(call.inputs, number)
    return Sample(call.inputs, number, edge_of_shapes(call.inputs.shapes()), "refused")


def _with_repeats(
    runs: list[SampleRun], trial: Trial, environment: Environment, prober: Prober
) -> list[SampleRun]:
    """Run again what the baseline refuses. Answers that change show that they are garbage."""
    again = prober.ask(environment, replace(trial, repeats=1)).runs
    repeated = list(runs)
    for sample, run in zip(trial.samples, again, strict=False):
        if sample.kind == "refused" and run.outputs:
            repeated[sample.number] = replace(runs[sample.number], later=(run.outputs, *run.later))
    return repeated
