"""The first runtime that runs the model, and the samples that it takes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ortmatrix.collect.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.collect.baseline.sample_search import MIN_SAMPLES, ChosenSamples, SampleSearch
from ortmatrix.collect.compare.contents import with_nan
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.collect.samples.recipes import PLAUSIBLE, Recipe
from ortmatrix.collect.samples.supply import SampleSupply
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.table import Soundness
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment, SampleRun, Trial
from ortmatrix.runtimes.probing.values import Padding, Sample, Values


@dataclass(frozen=True, kw_only=True)
class BaselineSearch:
    prober: Prober
    model: ModelFile
    source: SampleSupply
    options: Options
    is_random: bool
    _made: dict[Recipe, tuple[Values, Padding | None]] = field(default_factory=dict, init=False)

    def find(self, candidates: Iterable[ReferenceRuntime]) -> Baseline:
        """Return the baseline of the first candidate that runs the model.

        The result has no reference if none of them runs the model.
        """
        generator, refusal = self.source.generator, None
        for reference in candidates:
            with suppress(UnavailableError):
                # The first to load it searches; the others need only show that it was at fault.
                chosen = self._select(generator, reference, not refusal) if generator else None
                if chosen and not chosen.recipes:
                    refusal = refusal or (chosen if chosen.has_loaded else None)
                elif found := self._run_on(reference, self._unrun(chosen)):
                    return found
        if generator is None:
            return self._unrun(None)
        first, wanted = generator.first_that_fits(), self.options.samples or MIN_SAMPLES
        recipes = tuple(replace(first, number=number) for number in range(wanted))
        refusal = refusal or ChosenSamples()
        baseline = self._unrun(replace(refusal, recipes=recipes))
        soundness: Soundness = "refused" if refusal.refusals else "unproven"
        return replace(baseline, soundness=soundness, has_one_refusal=refusal.refusals == 1)

    def checked_by_onnx_reference(
        self, baseline: Baseline, onnx_reference: Environment
    ) -> Baseline:
        """Where no release runs the samples, mark them as valid if onnx.reference runs them.

        It is slow and too lenient with sizes. So it is asked only of a light model, which the
        runtime refused in the same words whatever the sizes and values. Its outputs go unused.
        """
        if not baseline.has_one_refusal or baseline.work > LIGHT / 5:
            return baseline
        with suppress(UnavailableError):
            outputs = self.prober.ask(onnx_reference, baseline.trial(baseline.samples)).outputs
            if outputs and not any(map(with_nan, outputs)):
                return replace(baseline, soundness="sound")
        return baseline

    def with_backup(self, baseline: Baseline, others: Iterable[ReferenceRuntime]) -> Baseline:
        """Take the outputs of ordinary samples that killed the baseline from another runtime."""
        lost = tuple(sample for sample in baseline.ordinary if sample.number in baseline.crashed)
        for other in others if lost else ():
            with suppress(UnavailableError):
                answer = self.prober.ask(other.environment, baseline.trial(lost))
                if answer.outputs:
                    ran = {s.number: run for s, run in zip(lost, answer.runs, strict=True)}
                    runs = tuple(ran.get(number, run) for number, run in enumerate(baseline.runs))
                    return replace(baseline, runs=runs, backup=other)
        return baseline

    def _unrun(self, chosen: ChosenSamples | None) -> Baseline:
        source, generator = self.source, self.source.generator
        start = Baseline(
            model=self.model,
            samples=source.given,
            seed=self.options.seed,
            source=source.name,
            is_generated=generator is not None,
            is_random=self.is_random,
            work=source.work,
            expected=source.expected,
        )
        if chosen is None or generator is None:
            return start
        return replace(
            start,
            samples=tuple(self._sample(generator, r, n) for n, r in enumerate(chosen.recipes)),
            work=generator.work(chosen.recipes[0]),
            works=tuple(generator.work(r) for r in chosen.recipes if r.edge is None),
            sizes=tuple(generator.extents(r) for r in chosen.recipes if r.edge is None),
            sampling=chosen.sampling,
            frozen=chosen.frozen,
            crashed=chosen.crashed,
            cut_ordinary=chosen.cut_ordinary,
            cut_edges=chosen.cut_edges,
        )

    def _sample(self, generator: Generator, recipe: Recipe, number: int) -> Sample:
        if recipe not in self._made:
            path, inputs = self.prober.workspace.new_path(), generator.make(recipe)
            self._made[recipe] = Values.write(path, inputs), generator.padding(recipe, inputs)
        values, padding = self._made[recipe]
        if (edge := recipe.edge) is None:
            return Sample(values, number, padding=padding)
        if recipe.is_refused:
            return Sample(values, number, edge.when, "refused")
        return Sample(values, number, edge.when, "plausible" if edge.kind in PLAUSIBLE else "plain")

    def _run_on(self, reference: ReferenceRuntime, baseline: Baseline) -> Baseline | None:
        taken = (sample for sample in baseline.samples if sample.kind != "refused")
        safe = tuple(sample for sample in taken if sample.number not in baseline.crashed)
        answer = self.prober.ask(reference.environment, baseline.trial(safe))
        ran = {s.number: run for s, run in zip(safe, answer.runs, strict=False) if run.outputs}
        if any(sample.number not in ran for sample in safe if not sample.edge):
            return None
        runs = tuple(ran.get(sample.number, SampleRun()) for sample in baseline.samples)
        return replace(baseline, reference=reference, runs=runs)

    def _select(
        self, generator: Generator, reference: ReferenceRuntime, is_thorough: bool
    ) -> ChosenSamples:
        """Choose the samples that this runtime runs.

        The choice is remembered, so that a later scan need not start the baseline.
        """
        environment, prober, options = reference.environment, self.prober, self.options
        first = self._sample(generator, generator.base, 0)
        opening = Trial(model=self.model, samples=(first,), seed=options.seed)
        settings = (generator.settings, options.samples, options.edges, is_thorough)
        key = prober.key(environment, opening, settings)
        if prober.store and (known := prober.store.recall(key, ChosenSamples)):
            return known

        def choose(live: LiveSession) -> ChosenSamples:
            search = SampleSearch(generator, live, lambda r, n: self._sample(generator, r, n))
            chosen = search.select(options.samples, options.edges, is_thorough=is_thorough)
            ran = {sample: run for sample, run in search.kept.values() if run.outputs}
            # A random model's outputs depend on all that its session ran before.
            if live.close().ok and ran and not self.is_random:
                answer = replace(live.opening, runs=tuple(ran.values()))
                prober.adopt(environment, replace(opening, samples=tuple(ran)), answer)
            return chosen

        chosen = prober.drive(environment, opening, choose)
        if not chosen.is_repeatable:
            prober.ledger.host_bound.add(key)
        elif prober.store:
            prober.store.remember(key, chosen)
        return chosen
