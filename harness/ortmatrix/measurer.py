"""Running a model on one runtime, and recording how that went beside the baseline.

It records facts. What they excuse, and the verdict, are the policy's to say.
"""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from onnx import ModelProto

from ortmatrix.baseline.baseline import Baseline
from ortmatrix.baseline.inner import returning
from ortmatrix.baseline.noise import Noise
from ortmatrix.baseline.saturation import Saturation, measure_saturation
from ortmatrix.baseline.ties import Ties, measure_ties
from ortmatrix.compare.comparison import (
    Comparison,
    agree,
    compare,
    differences_between,
    median_distances,
)
from ortmatrix.compare.metrics import metrics_of
from ortmatrix.model.model import Model
from ortmatrix.model.workload import LIGHT
from ortmatrix.policy.assess import Assessment, assess
from ortmatrix.policy.drift import with_noise_for_drift
from ortmatrix.policy.excuses import NoiseKind, with_excuses
from ortmatrix.policy.limits import with_limits
from ortmatrix.policy.tolerance import Tolerance
from ortmatrix.probing.model_file import ModelFile, staged
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Environment, SampleRun, Trial, is_host_fault
from ortmatrix.probing.values import Sample, Values
from ortmatrix.results.deployment import CPU
from ortmatrix.results.evidence import (
    Difference,
    Evidence,
    Figures,
    Independence,
    Placement,
    SampleResult,
)

# The most repeats, and the most work that they may add up to. Generated samples are too small for
# threads to race over, so they get fewer.
_REPEATS, _FEW_REPEATS = (300, 5 * LIGHT), (32, LIGHT / 5)


@dataclass(frozen=True)
class Observation:
    answer: Answer
    evidence: Evidence
    found: Assessment


class Measurer:
    """Compares runtimes with one baseline, whose own noise it measures only when asked."""

    def __init__(
        self,
        model: Model,
        baseline: Baseline | None,
        tolerance: Tolerance,
        prober: Prober,
        not_run: str = "",
    ) -> None:
        self.model, self.baseline, self.tolerance, self.prober = model, baseline, tolerance, prober
        self._not_run = not_run
        self._lock = threading.RLock()
        self.noise = None
        self._inner: Measurer | None = None
        if baseline and (inner := baseline.inner) and inner.outputs[0]:
            exposed = replace(model, proto=returning(model.proto, inner.outputs[0].names()))
            self._inner = Measurer(exposed, inner, replace(tolerance, limits={}), prober)
        if baseline and baseline.reference:
            self.noise = Noise(model, baseline, baseline.reference, tolerance, prober)

    def trial(self, model: ModelFile, environment: Environment, *, thorough: bool = False) -> Trial:
        if self.baseline is None:
            return Trial(model=model)
        trial = self.baseline.trial(self.baseline.samples, model)
        return replace(trial, repeats=self.repeats(environment, thorough=thorough))

    def repeats(self, environment: Environment, *, thorough: bool) -> int:
        """Count a session's further runs: fewer for a heavy model, and none for a random one."""
        if (baseline := self.baseline) is None or baseline.is_random:
            return 0
        most, budget = _FEW_REPEATS if baseline.is_generated and not thorough else _REPEATS
        work = max(baseline.work, self.model.total_bytes, 1) * environment.launcher.slowness
        return max(1, min(most, int(budget / work)))

    def measure(
        self,
        environment: Environment,
        trial: Trial,
        prober: Prober | None = None,
        proto: ModelProto | None = None,
    ) -> Observation:
        """Run a trial, and record how it compares with the baseline.

        `proto` is the trial's graph, where that is not the baseline's own.
        """
        answer = (prober or self.prober).ask(environment, trial)
        # What an edge sample lacks memory for, nobody was going to run on this machine.
        pairs = zip(trial.samples, answer.runs, strict=False)
        ran = {s: run for s, run in pairs if s.edge is None or not is_host_fault(run.run)}
        outcomes = [answer.load, *(run.run for run in ran.values())]
        evidence = Evidence(
            load=answer.load,
            not_run=self._not_run,
            is_obstructed=any(outcome.failed and is_host_fault(outcome) for outcome in outcomes),
            has_provider=environment.deployment.provider != CPU,
            placement=_placement(answer, environment.deployment.provider),
        )
        if self.baseline and ran:
            run = _Run(self, self.baseline, environment, trial, ran)
            evidence = with_limits(run.recorded(evidence, answer), self.tolerance, run.metrics)
            evidence = with_excuses(evidence, self.tolerance, run)
            if self.noise and assess(evidence, self.tolerance).verdict == "ok":
                optimised = self.noise.when_optimised
                evidence = with_noise_for_drift(evidence, self.tolerance, run.jitter, optimised)
            proto = self.model.proto if trial.model == self.baseline.model else proto
            if self._inner and proto and evidence.run.ok:
                evidence = _joined(
                    evidence, self._inner.measure_inside(environment, proto, trial, prober)
                )
        return Observation(answer, evidence, assess(evidence, self.tolerance))

    def measure_inside(
        self, environment: Environment, proto: ModelProto, outer: Trial, prober: Prober | None
    ) -> Evidence:
        """Run a graph on the outer trial's samples, for the tensors that this model returns."""
        assert self.baseline
        names = [value.name for value in self.model.proto.graph.output]
        file = staged(returning(proto, names), self.model, self.prober.workspace)
        samples = tuple(sample for sample in outer.samples if not sample.edge)
        return self.measure(environment, self.baseline.trial(samples, file), prober).evidence

    @property
    def saturation(self) -> Saturation | None:
        with self._lock:
            return self._saturation

    @property
    def ties(self) -> Ties | None:
        with self._lock:
            return self._ties

    @cached_property
    def _saturation(self) -> Saturation | None:
        if self.baseline is None:
            return None
        return measure_saturation(self.model, self.baseline, self.tolerance, self.prober)

    @cached_property
    def _ties(self) -> Ties | None:
        return measure_ties(self.model, self.baseline, self.prober) if self.baseline else None


class _Run:
    """One runtime's outputs, and the `Facts` about them that the policy can ask for."""

    def __init__(
        self,
        measurer: Measurer,
        baseline: Baseline,
        environment: Environment,
        trial: Trial,
        ran: dict[Sample, SampleRun],
    ) -> None:
        self._measurer, self._baseline, self._tolerance = measurer, baseline, measurer.tolerance
        self._environment, self._trial, self._ran = environment, trial, ran
        self._outputs = {sample.number: run.outputs for sample, run in ran.items() if run.outputs}

    def recorded(self, evidence: Evidence, answer: Answer) -> Evidence:
        baseline, saturation = self._baseline, self._measurer.saturation
        compared = {sample: self._compared(sample) for sample in self._ran}
        skipped = [found.skipped for sample, found in compared.items() if found and not sample.edge]
        never = [name for name in next(iter(skipped), {}) if all(name in one for one in skipped)]
        ordinary = [sample.number for sample in self._ran if not sample.edge]
        was_cut = answer.runs[-1].run.status == "timeout"
        unrun = self._trial.samples[len(answer.runs) :] if was_cut else ()
        own = saturation and self._outputs.get(saturation.sample.number)
        is_saturated = saturation and own and saturation.shows_in(own)
        is_native = not self._environment.deployment.cpu
        return replace(
            evidence,
            samples=tuple(self._result(sample, found) for sample, found in compared.items()),
            baseline=self._independence(),
            inputs=baseline.soundness,
            not_compared=tuple(f"{name} ({skipped[0][name]})" for name in never),
            cut_ordinary=baseline.cut_ordinary + sum(not sample.edge for sample in unrun),
            cut_edges=baseline.cut_edges + sum(bool(sample.edge) for sample in unrun),
            metrics=self.metrics(ordinary) if baseline.expected or self._tolerance.limits else {},
            distances=self._distances(compared.values()),
            saturation=saturation.size if saturation and is_saturated and is_native else 0,
        )

    def metrics(self, samples: Sequence[int]) -> Figures:
        pairs = ((self._expected(number), self._outputs.get(number)) for number in samples)
        return metrics_of([(a, b) for a, b in pairs if a and b], self._tolerance)

    def jitter(self) -> dict[str, float] | None:
        """Return how far each output moves under tiny nudges.

        None for a random model, whose outputs another build need not repeat.
        """
        noise = self._measurer.noise
        return noise.jitter() if noise and not self._baseline.is_random else None

    def score_gap(self, difference: Difference) -> float | None:
        ties, expected = self._measurer.ties, self._expected(difference.sample)
        outputs = self._outputs[difference.sample]
        return ties.score_gap(difference, expected, outputs) if ties and expected else None

    def from_exact_products(self, sample: int) -> Sequence[Difference] | None:
        saturation = self._measurer.saturation
        exact = saturation and saturation.exact[sample]
        return compare(exact, self._outputs[sample], self._tolerance).differences if exact else None

    def noise(self, kind: NoiseKind, sample: int, also: Sequence[int]) -> Sequence[Difference]:
        return self._measurer.noise.on(kind, sample, also) if self._measurer.noise else ()

    def draws(self) -> Sequence[Difference] | None:
        # Another model than the baseline's can number its random nodes otherwise.
        noise, is_own = self._measurer.noise, self._trial.model == self._baseline.model
        return noise.draws_on(self._environment) if noise and is_own else None

    def reversed(self, difference: Difference) -> Sequence[Difference]:
        expected, outputs = self._expected(difference.sample), self._outputs[difference.sample]
        found = compare(outputs, expected, self._tolerance).differences if expected else ()
        return [other for other in found if other.output == difference.output]

    def _expected(self, number: int) -> Values | None:
        baseline = self._baseline
        backup = baseline.backup if number in baseline.crashed else None
        is_itself = backup and backup.is_same_as(self._environment)
        return None if is_itself else baseline.outputs_for(baseline.samples[number])

    def _compared(self, sample: Sample) -> Comparison | None:
        expected, outputs = self._expected(sample.number), self._outputs.get(sample.number)
        if expected is None or outputs is None:
            return None
        return compare(expected, outputs, self._tolerance, sample.number)

    def _distances(self, compared: Iterable[Comparison | None]) -> dict[str, float]:
        """Return each output's median distance from the baseline's runtime, even under --expect."""
        theirs = self._baseline.outputs
        found: Iterable[Difference] = (d for one in compared if one for d in one.differences)
        if self._baseline.expected:
            ours = [self._outputs.get(number) for number in range(len(theirs))]
            found = differences_between(theirs, ours, self._tolerance)
        return median_distances(found, len(theirs))

    def _result(self, sample: Sample, found: Comparison | None) -> SampleResult:
        baseline, number, run = self._baseline, sample.number, self._ran[sample]
        first, theirs = run.outputs, baseline.runs[number] if baseline.runs else SampleRun()
        later = (compare(first, again, self._tolerance, number) for again in run.later if first)
        allowed = run.seconds / self._environment.launcher.slowness
        was_timed_out = run.run.status == "timeout" and theirs.seconds
        return SampleResult(
            sample=number,
            shapes=sample.shapes,
            edge=sample.edge,
            run=run.run,
            compared=found.compared if found else 0,
            differences=found.differences if found else (),
            on_repeating=tuple(d for one in later for d in one.differences),
            has_baseline=not baseline.reference or self._expected(number) is not None,
            sizes=baseline.sizes[number] if number < len(baseline.sizes) else (),
            headroom=allowed / theirs.seconds if was_timed_out else None,
        )

    def _independence(self) -> Independence:
        baseline, environment = self._baseline, self._environment
        if baseline.expected or (reference := baseline.reference) is None:
            return "expected" if baseline.expected else "none"
        if self._trial.model != baseline.model or not reference.is_same_as(environment):
            return "independent"
        if baseline.is_named:
            return "itself"
        # The user did not ask for that, so the same build at another level gives a second opinion.
        level = "all" if reference.is_unoptimised else "basic"
        other = environment.with_session({"optimization": level})
        outputs = self._measurer.prober.ask(other, baseline.trial(baseline.ordinary)).outputs or []
        pairs = zip(baseline.runs, outputs, strict=False)
        concurs = all(
            run.outputs and agree(run.outputs, own, self._tolerance) for run, own in pairs
        )
        return "independent" if outputs and concurs else "itself"


def _joined(evidence: Evidence, inner: Evidence) -> Evidence:
    """Add what was found before the selection to each sample's own result."""
    by_sample = {result.sample: result for result in inner.samples if result.run.ok}

    def joined(result: SampleResult) -> SampleResult:
        if (other := by_sample.get(result.sample)) is None:
            return result
        found = (replace(d, detail=f"{d.detail}, inside the model") for d in other.differences)
        differences = (*result.differences, *found)
        return replace(result, compared=result.compared + other.compared, differences=differences)

    return replace(
        evidence,
        samples=tuple(map(joined, evidence.samples)),
        cut_ordinary=max(evidence.cut_ordinary, inner.cut_ordinary),
        distances=evidence.distances | inner.distances,
        noise=evidence.noise | inner.noise,
        optimised=evidence.optimised | inner.optimised,
    )


def _placement(answer: Answer, provider: str) -> Placement | None:
    if not answer.placed:
        return None
    nodes = [(owner, op) for owner, op in answer.placed if not op.startswith("Memcpy")]
    fell_back = [op for owner, op in nodes if owner != provider]
    taken = len(nodes) - len(fell_back)
    return Placement(taken=taken, total=len(nodes), fell_back=tuple(sorted(set(fell_back) - {""})))
