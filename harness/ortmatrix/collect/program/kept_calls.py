"""A program's kept calls as the samples of a test, with the baseline's answers to them."""

from dataclasses import replace

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime, edge_of_shapes
from ortmatrix.collect.baseline.inner import with_inner_tensors
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.comparison import CallComparison
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.probe_sessions import with_options_of
from ortmatrix.collect.tester import ModelTest, Tester
from ortmatrix.errors import UnavailableError
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Answer, Environment, SampleRun, Trial
from ortmatrix.runtimes.probing.values import Sample


def as_model_test(
    model: ProgramModel,
    comparison: CallComparison,
    opening: Answer,
    environment: Environment,
    own: Environment,
) -> tuple[ModelTest, list[SavedCall]]:
    """Return the test, and the call behind each sample.

    `opening` is how the model loaded, and `own` is the baseline's runtime.
    """
    prepared, calls = model.prepared, [*comparison.kept, *comparison.refused_by_baseline]
    assert prepared
    baseline = Baseline(
        model=original_file(prepared.model),
        samples=tuple(_sample(call, number) for number, call in enumerate(calls)),
        seed=model.seed,
        source="the program's calls",
        is_generated=False,
        is_random=prepared.is_random,
        is_named=bool(prepared.options.baseline),
        work=LIGHT,
        reference=ReferenceRuntime(with_options_of(model, own)),
        runs=tuple(call.theirs for call in calls),
    )
    environment = with_options_of(model, environment)
    trial, runs = baseline.trial(baseline.samples), [call.ours for call in calls]
    if prepared.is_random and calls and all(run.run.ok for run in runs):
        theirs, ours = (
            prepared.prober.ask(one, trial).runs
            for one in (with_options_of(model, own), environment)
        )
        if len(theirs) != len(calls) or len(ours) != len(calls):
            raise UnavailableError(f"{model.name} is random, and could not be run with a seed.")
        baseline, runs = replace(baseline, runs=theirs), list(ours)
    elif comparison.refused_by_baseline:
        runs = _with_repeats(runs, trial, environment, prepared.prober)
    measurer = Measurer(
        model=prepared.model,
        baseline=with_inner_tensors(prepared.model, baseline, prepared.prober),
        rules=prepared.rules,
        prober=prepared.prober,
        outputs=comparison.outputs,
    )
    answer = replace(opening, runs=tuple(runs))
    observation = measurer.tabulate(environment, replace(trial, is_live=True), answer)
    discarded_totals = tuple(
        comparison.discarded_totals(observation.table.cells.get("baseline", ()))
    )
    observation = measurer.with_all_evidence(
        replace(observation, table=replace(observation.table, discarded_totals=discarded_totals))
    )

    tester = Tester(prepared.model, measurer, prepared.prober)
    test = ModelTest(tester, observation, tester.evidence_of(observation))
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
