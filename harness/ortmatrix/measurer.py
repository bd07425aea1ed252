"""From a runtime's answer to evidence."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ortmatrix.baseline.baseline import Baseline
from ortmatrix.baseline.noise import Noise
from ortmatrix.baseline.saturation import Saturation, measure_saturation
from ortmatrix.baseline.ties import Ties, measure_ties
from ortmatrix.compare.comparison import agree, compare
from ortmatrix.compare.tolerance import Tolerance
from ortmatrix.model.model import Model
from ortmatrix.policy.assess import Policy
from ortmatrix.probing.model_file import ModelFile
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Environment, SampleRun, Trial, is_host_fault
from ortmatrix.probing.values import Sample, Values
from ortmatrix.results.deployment import CPU
from ortmatrix.results.evidence import (
    Difference,
    Evidence,
    Excuse,
    Independence,
    Placement,
    SampleResult,
)

# Generated samples are too small for threads to race over, so they get less time to.
_REPEAT_SECONDS, _BRIEF_REPEAT_SECONDS = 1.0, 0.05


class Observer:
    """Holds answers against one baseline, whose own noise it measures only when that matters."""

    def __init__(
        self,
        model: Model,
        baseline: Baseline | None,
        tolerance: Tolerance,
        prober: Prober,
        *,
        is_random: bool = False,
        not_run: str = "",
    ) -> None:
        self.baseline, self.tolerance = baseline, tolerance
        self.policy = Policy(tolerance.relative_l2)
        self.is_random = is_random
        self._model, self._prober, self._not_run = model, prober, not_run
        self._lock = threading.RLock()
        self._noise = None
        if baseline and baseline.reference:
            self._noise = Noise(model, baseline, baseline.reference, tolerance, prober)

    def trial(self, model: ModelFile, environment: Environment, *, thorough: bool = False) -> Trial:
        if self.baseline is None:
            return Trial(model=model)
        trial = self.baseline.trial(self.baseline.samples_for(environment.launcher), model)
        is_brief = self.baseline.is_generated and not thorough
        seconds = _BRIEF_REPEAT_SECONDS if is_brief else _REPEAT_SECONDS
        return replace(trial, repeat_seconds=0 if self.is_random else seconds)

    def observe(self, environment: Environment, trial: Trial, answer: Answer) -> Evidence:
        baseline, provider = self.baseline, environment.deployment.provider
        ran = list(zip(trial.samples, answer.runs, strict=False))
        # What an edge sample lacks memory for, nobody was going to run on this machine.
        ran = [(s, run) for s, run in ran if s.edge is None or not is_host_fault(run.run)]
        outcomes = [answer.load, *(run.run for _, run in ran)]
        evidence = Evidence(
            load=answer.load,
            not_run=self._not_run,
            is_obstructed=any(outcome.failed and is_host_fault(outcome) for outcome in outcomes),
            has_provider=provider != CPU,
            placement=_placement(answer, provider),
            ignored=answer.ignored,
        )
        if baseline is None or not ran:
            return evidence
        compared = [self._compared(baseline, sample, run) for sample, run in ran]
        results = self._excused([result for result, _ in compared], ran, environment, trial)
        skipped = [
            reasons for (result, reasons) in compared if result.edge is None and result.run.ok
        ]
        never = [
            name for name in next(iter(skipped), {}) if all(name in other for other in skipped)
        ]
        return replace(
            evidence,
            samples=tuple(_with_small_sizes_set_aside(results, baseline)),
            baseline=self._independence(baseline, environment, trial),
            inputs=baseline.soundness,
            not_compared=tuple(f"{name} ({skipped[0][name]})" for name in never),
        )

    @property
    def saturation(self) -> Saturation | None:
        with self._lock:
            return self._saturation

    @cached_property
    def _saturation(self) -> Saturation | None:
        baseline = self.baseline
        return (
            measure_saturation(self._model, baseline, self.tolerance, self._prober)
            if baseline
            else None
        )

    @cached_property
    def _ties(self) -> Ties | None:
        baseline = self.baseline
        return (
            measure_ties(self._model, baseline, self.tolerance, self._prober) if baseline else None
        )

    def _compared(
        self, baseline: Baseline, sample: Sample, run: SampleRun
    ) -> tuple[SampleResult, dict[str, str]]:
        result = SampleResult(
            sample=sample.number, shapes=sample.shapes, edge=sample.edge, run=run.run
        )
        if run.outputs is None:
            return result, {}
        first = run.outputs
        later = (compare(first, again, self.tolerance, sample.number) for again in run.later)
        result = replace(result, on_repeating=tuple(d for one in later for d in one.differences))
        if (expected := baseline.outputs_for(sample)) is None:
            return result, {}
        found = compare(expected, first, self.tolerance, sample.number)
        return replace(
            result, compared=found.compared, differences=found.differences
        ), found.skipped

    def _excused(
        self,
        results: Sequence[SampleResult],
        ran: Sequence[tuple[Sample, SampleRun]],
        environment: Environment,
        trial: Trial,
    ) -> list[SampleResult]:
        """Once an output has a fault, no time goes into excusing it on other samples."""
        faulty: set[str] = set()

        def is_beyond(difference: Difference, result: SampleResult) -> bool:
            limit = self.policy.edge_tolerance if result.edge else self.policy.tolerance
            return difference.exceeds(limit)

        doubtful = [
            sample
            for result, (sample, _) in zip(results, ran, strict=True)
            if any(is_beyond(d, result) for d in (*result.differences, *result.on_repeating))
        ]

        def excused(d: Difference, result: SampleResult, outputs: Values | None) -> Difference:
            if not is_beyond(d, result) or d.output in faulty or (faulty and result.edge):
                return d
            alike = [sample for sample in doubtful if bool(sample.edge) == bool(result.edge)]
            excuse = self._harmless(d, outputs) or self._noisy(d, alike, environment, trial)
            faulty.update(() if excuse or result.edge else {d.output})
            return replace(d, excuse=excuse)

        return [
            replace(
                result,
                differences=tuple(excused(d, result, run.outputs) for d in result.differences),
                on_repeating=tuple(excused(d, result, None) for d in result.on_repeating),
            )
            for result, (_, run) in zip(results, ran, strict=True)
        ]

    def _harmless(self, difference: Difference, outputs: Values | None) -> Excuse | None:
        if outputs is None or self.baseline is None:
            return None
        expected = self.baseline.outputs_for(self.baseline.samples[difference.sample])
        with self._lock:
            ties = self._ties if difference.kind == "labels" else None
        if ties and expected and ties.explain(difference, expected, outputs):
            return "tie"
        exact = self.saturation and self.saturation.exact[difference.sample]
        return "cpu" if exact and agree(exact, outputs, self.tolerance) else None

    def _noisy(
        self, difference: Difference, samples: list[Sample], environment: Environment, trial: Trial
    ) -> Excuse | None:
        if (noise := self._noise) is None:
            return None
        is_chance = self.is_random and noise.covers("random", difference, samples)
        # Another model than the baseline's can number its random nodes otherwise.
        is_own = self.baseline is not None and trial.model == self.baseline.model
        is_expected = self.baseline is not None and bool(self.baseline.expected)
        if is_chance and (is_expected or not is_own or not noise.draws_alike(environment)):
            return "random"
        kinds: tuple[Excuse, ...] = ("rounding", "sensitive")
        return next((kind for kind in kinds if noise.covers(kind, difference, samples)), None)

    def _independence(
        self, baseline: Baseline, environment: Environment, trial: Trial
    ) -> Independence:
        reference = baseline.reference
        if baseline.expected or reference is None:
            return "independent" if baseline.expected else "none"
        if trial.model != baseline.model or not reference.is_same_as(environment):
            return "independent"
        if baseline.is_named:
            return "itself"
        # The user did not ask for that, so the same build at another level gives a second opinion.
        other = environment.with_session(
            {"optimization": "all" if reference.is_unoptimised else "basic"}
        )
        outputs = self._prober.ask(other, baseline.trial(baseline.ordinary)).outputs or []
        pairs = zip(baseline.runs, outputs, strict=False)
        concurs = all(
            run.outputs and agree(run.outputs, given, self.tolerance) for run, given in pairs
        )
        return "independent" if outputs and concurs else "itself"


def _with_small_sizes_set_aside(
    results: list[SampleResult], baseline: Baseline
) -> list[SampleResult]:
    """A crash on sizes of our choosing counts as an edge if the same model runs on larger ones."""
    sized = list(zip(results, baseline.extents, strict=False))
    if [result.sample for result, _ in sized] != list(range(len(sized))):
        return results
    survived = [extents for result, extents in sized if result.run.ok]

    def is_too_small(own: tuple[int, ...]) -> bool:
        larger = (e for e in survived if own[1:] and all(map(int.__lt__, own[1:], e[1:])))
        return any(min(own[0], 2) <= extents[0] for extents in larger)

    aside = {r.sample for r, own in sized if r.run.status == "crash" and is_too_small(own)}
    return [
        replace(result, edge=f"the inputs are as small as {result.shapes}")
        if result.sample in aside
        else result
        for result in results
    ]


def _placement(answer: Answer, provider: str) -> Placement | None:
    if not answer.placed:
        return None
    nodes = [(owner, op) for owner, op in answer.placed if not op.startswith("Memcpy")]
    fell_back = [op for owner, op in nodes if owner != provider]
    taken = len(nodes) - len(fell_back)
    return Placement(taken=taken, total=len(nodes), fell_back=tuple(sorted(set(fell_back))))
