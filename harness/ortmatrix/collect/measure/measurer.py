"""Running a model on one runtime, and recording how that went beside the baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from onnx import ModelProto

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.baseline.inner import returning
from ortmatrix.collect.compare.cells import Wanted, cells_of
from ortmatrix.collect.compare.contents import nan_made
from ortmatrix.collect.measure.further import FurtherMeasurements
from ortmatrix.collect.measure.observation import Observation
from ortmatrix.collect.measure.repeats import repeats_for, scatters
from ortmatrix.evidence.deployment import CPU
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Cell, Independence, Placement, Run, Table
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import ModelFile, staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Answer, Environment, SampleRun, Trial, is_host_fault
from ortmatrix.runtimes.probing.values import Sample, Values


@dataclass(frozen=True, kw_only=True)
class Measurer:
    """Compares runtimes with one baseline. Use `replace` to get one for another."""

    model: Model
    baseline: Baseline | None
    rules: Rules
    prober: Prober
    # The outputs that need evidence.
    outputs: tuple[str, ...]
    # Take the metrics even with no expected values and no limits.
    wants_metrics: bool = False
    further: FurtherMeasurements | None = field(init=False, default=None)
    _inner: "Measurer | None" = field(init=False, default=None)

    def __post_init__(self) -> None:
        if (baseline := self.baseline) is None:
            return
        object.__setattr__(
            self, "further", FurtherMeasurements(self.model, baseline, self.rules, self.prober)
        )
        if baseline.inner:
            names = tuple(dict.fromkeys(n for own in baseline.behind.values() for n in own))
            exposed = replace(self.model, proto=returning(self.model.proto, names))
            rules = self.rules.without_limits()
            inner = replace(
                self, model=exposed, baseline=baseline.inner, rules=rules, outputs=names
            )
            object.__setattr__(self, "_inner", inner)

    def trial(self, model: ModelFile, environment: Environment, *, thorough: bool = False) -> Trial:
        if self.baseline is None:
            return Trial(model=model)
        trial = self.baseline.trial(self.baseline.samples, model)
        return replace(trial, repeats=self.repeats(environment, thorough=thorough))

    def repeats(self, environment: Environment, *, thorough: bool) -> int:
        if (baseline := self.baseline) is None:
            return 0
        work = max(baseline.work, self.model.total_bytes)
        return repeats_for(baseline, environment, work, thorough=thorough, may_race=self._scatters)

    @cached_property
    def used_rules(self) -> Rules:
        """The rules of the outputs, and of the tensors behind them that are compared too."""
        return self.rules.only_for([*self.outputs, *(self._inner.outputs if self._inner else ())])

    @cached_property
    def _scatters(self) -> bool:
        return scatters(self.model.proto)

    def measure(
        self,
        environment: Environment,
        trial: Trial,
        prober: Prober | None = None,
        proto: ModelProto | None = None,
    ) -> Observation:
        """Run a trial, and measure all that the judge requests.

        `proto` is the trial's graph, where that is not the baseline's own.
        """
        answer = (prober or self.prober).ask(environment, trial)
        return self.with_all_evidence(self.tabulate(environment, trial, answer), prober, proto)

    def with_all_evidence(
        self,
        observation: Observation,
        prober: Prober | None = None,
        proto: ModelProto | None = None,
    ) -> Observation:
        """Add the tensors behind the outputs, and all that the judge requests."""
        trial = observation.trial
        proto = self.model.proto if self.baseline and trial.model == self.baseline.model else proto
        observation = replace(observation, proto=proto)
        ordinary = (run for run in observation.table.runs if not run.is_edge)
        if (
            proto
            and observation.table.runs
            and all(run.sample in observation.outputs for run in ordinary)
        ):
            observation = replace(
                observation, table=self._with_inner(observation.table, observation, proto, prober)
            )
        return self.with_requested(observation)

    def tabulate(self, environment: Environment, trial: Trial, answer: Answer) -> Observation:
        """Compare an answer with the baseline."""
        # What an edge sample lacks memory for, nobody was going to run on this machine.
        pairs = zip(trial.samples, answer.runs, strict=False)
        ran = {s: run for s, run in pairs if s.edge is None or not is_host_fault(run.run)}
        # To fail on what the baseline refuses is no fault, however it fails.
        ran = {s: run for s, run in ran.items() if run.outputs or s.kind != "refused"}
        outcomes = [answer.load, *(run.run for run in ran.values())]
        table = Table(
            load=answer.load,
            outputs=self.outputs,
            is_obstructed=any(outcome.failed and is_host_fault(outcome) for outcome in outcomes),
            has_provider=environment.deployment.provider != CPU,
            placement=_placement(answer, environment.deployment.provider),
        )
        outputs = {sample.number: run.outputs for sample, run in ran.items() if run.outputs}
        observation = Observation(
            environment=environment,
            trial=trial,
            answer=answer,
            outputs=outputs,
            table=table,
            rules=self.rules,
        )
        if self.baseline and ran:
            return replace(observation, table=self._filled(self.baseline, observation, ran))
        return observation

    def among_peers(
        self,
        observation: Observation,
        nearest: Mapping[str, float],
        others: Sequence[Observation] = (),
    ) -> Observation:
        """Add how near to the baseline other runtimes come.

        `others` are compared with on the samples that the baseline refuses.
        """
        cells = (
            cell
            for number, ours in observation.refused_by_baseline.items()
            for theirs in self._outputs_for(observation.trial.samples[number], others)
            if theirs != ours
            for cell in cells_of(theirs, ours, number)
        )
        table = replace(observation.table, peers=dict(nearest)).with_cells("peer", cells)
        inner = table.inner and replace(table.inner, peers=table.peers)
        return self.with_requested(replace(observation, table=replace(table, inner=inner)))

    def with_requested(self, observation: Observation) -> Observation:
        """Make each further measurement that the judge requests for this table."""
        while (request := observation.judgement.request) and self.further:
            cells = self.further.answer(request, observation)
            observation = replace(
                observation, table=observation.table.with_cells(request.reference, cells)
            )
        return observation

    def _outputs_for(self, sample: Sample, others: Sequence[Observation]) -> Iterable[Values]:
        return dict.fromkeys(
            outputs
            for other in others
            for number, outputs in other.refused_by_baseline.items()
            if other.trial.samples[number].values == sample.values
        )

    def _filled(
        self, baseline: Baseline, observation: Observation, ran: Mapping[Sample, SampleRun]
    ) -> Table:
        assert self.further
        table, answer = observation.table, observation.answer
        environment, limits = observation.environment, self.rules.limits
        was_cut = answer.runs[-1].run.status == "timeout"
        unrun = observation.trial.samples[len(answer.runs) :] if was_cut else ()
        theirs = {sample.number: baseline.runtime_outputs(sample, environment) for sample in ran}
        # Releases carry a NaN of the model's own making in different ways, which is no fault.
        compared = {
            s.number: theirs[s.number]
            for s in ran
            if not (s.edge and nan_made(s.values, theirs[s.number]))
        }
        has_figures = self.wants_metrics or baseline.expected or limits
        wanted = frozenset(key for own in limits.values() for key in own) if has_figures else None
        repeats = (
            cell
            for sample, run in ran.items()
            for again in run.later
            for cell in (cells_of(run.outputs, again, sample.number) if run.outputs else ())
        )
        return replace(
            table,
            runs=tuple(
                _run(s, run, baseline, environment, theirs[s.number]) for s, run in ran.items()
            ),
            cells={
                "expected": tuple(_cells(dict(enumerate(baseline.expected)), observation, wanted)),
                "baseline": tuple(_cells(compared, observation, wanted)),
                "repeat": tuple(cell for cell in repeats if cell.kind != "same"),
            },
            baseline=_independence(baseline, observation),
            inputs=baseline.soundness,
            is_random=baseline.is_random,
            cut_ordinary=baseline.cut_ordinary + sum(not sample.edge for sample in unrun),
            cut_edges=baseline.cut_edges + sum(bool(s.edge) and s.kind != "refused" for s in unrun),
            saturation=self.further.saturation_in(observation),
        )

    def _with_inner(
        self, table: Table, observation: Observation, proto: ModelProto, prober: Prober | None
    ) -> Table:
        """Run the graph on the same samples, for the tensors behind its outputs."""
        if (inner := self._inner) is None:
            return table
        assert self.baseline
        file = staged(returning(proto, inner.outputs), self.model, self.prober.workspace)
        samples = tuple(sample for sample in observation.trial.samples if not sample.edge)
        behind = inner.measure(observation.environment, self.baseline.trial(samples, file), prober)
        return replace(table, behind=self.baseline.behind, inner=behind.table)


def _cells(
    theirs: Mapping[int, Values | None], observation: Observation, wanted: Wanted
) -> Iterator[Cell]:
    for number, ours in observation.outputs.items():
        if expected := theirs.get(number):
            yield from cells_of(expected, ours, number, wanted)


def _run(
    sample: Sample,
    run: SampleRun,
    baseline: Baseline,
    environment: Environment,
    theirs: Values | None,
) -> Run:
    number, allowed = sample.number, run.seconds / environment.launcher.slowness
    is_plausible = sample.edge is None or sample.kind == "plausible"
    usual = baseline.runs[number].seconds if baseline.runs else 0
    return Run(
        sample=number,
        is_edge=sample.edge is not None,
        outcome=run.run,
        has_baseline=bool(theirs or number < len(baseline.expected) or not baseline.reference),
        sizes=baseline.sizes[number] if number < len(baseline.sizes) else (),
        headroom=allowed / usual if run.run.status == "timeout" and usual else None,
        with_nan=nan_made(sample.values, run.outputs) if is_plausible else (),
    )


def _independence(baseline: Baseline, observation: Observation) -> Independence:
    if (reference := baseline.reference) is None:
        return "none"
    if observation.trial.model != baseline.model or not reference.is_same_as(
        observation.environment
    ):
        return "other"
    return "itself" if baseline.is_named else "same_build"


def _placement(answer: Answer, provider: str) -> Placement | None:
    if not answer.placed:
        return None
    nodes = [(owner, op) for owner, op in answer.placed if not op.startswith("Memcpy")]
    fell_back = [op for owner, op in nodes if owner != provider]
    taken = len(nodes) - len(fell_back)
    return Placement(taken=taken, total=len(nodes), fell_back=tuple(sorted(set(fell_back) - {""})))
