"""The first runtime that runs the model, and the samples that it takes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ortmatrix.baseline.baseline import Baseline, ReferenceRuntime
from ortmatrix.baseline.selection import MIN_SAMPLES, Selection, Selector
from ortmatrix.errors import UnavailableError
from ortmatrix.files import digest_of
from ortmatrix.inputs.generator import Generator
from ortmatrix.inputs.recipes import Recipe
from ortmatrix.inputs.source import InputSource
from ortmatrix.paths import code_digest
from ortmatrix.probing.live_session import LiveSession
from ortmatrix.probing.model_file import ModelFile
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Trial
from ortmatrix.probing.values import Sample, Values


@dataclass(frozen=True, kw_only=True)
class BaselineSearch:
    prober: Prober
    model: ModelFile
    source: InputSource
    seed: int
    # From --samples; None lets the model and the time decide.
    wanted: int | None
    with_edges: bool
    is_random: bool

    def find(self, candidates: Sequence[ReferenceRuntime]) -> Baseline:
        """With no reference if none runs the model."""
        generator, refusal = self.source.generator, None
        for reference in candidates:
            with suppress(UnavailableError):
                # The first to load it searches; the others need only show that it was at fault.
                chosen = (
                    self._select(generator, reference, is_thorough=not refusal)
                    if generator
                    else None
                )
                if chosen and not chosen.recipes:
                    refusal = refusal or (chosen if chosen.has_loaded else None)
                elif found := self._run_on(reference, self._unrun(chosen)):
                    return found
        if generator is None:
            return self._unrun(None)
        first = generator.first_that_fits()
        recipes = tuple(replace(first, number=n) for n in range(self.wanted or MIN_SAMPLES))
        refusal = refusal or Selection()
        baseline = self._unrun(replace(refusal, recipes=recipes))
        return replace(baseline, soundness="refused" if refusal.was_refused else "unproven")

    def _unrun(self, chosen: Selection | None) -> Baseline:
        source, generator = self.source, self.source.generator
        start = Baseline(
            model=self.model,
            samples=source.given,
            seed=self.seed,
            source=source.name,
            is_generated=generator is not None,
            expected=source.expected,
        )
        if chosen is None or generator is None:
            return start
        return replace(
            start,
            samples=tuple(self._sample(generator, r, n) for n, r in enumerate(chosen.recipes)),
            extents=tuple(generator.extents(r) for r in chosen.recipes if r.edge is None),
            not_exercised=chosen.not_exercised,
        )

    def _sample(self, generator: Generator, recipe: Recipe, number: int) -> Sample:
        values = Values.write(self.prober.workspace.new_path(), generator.make(recipe))
        return Sample(values, number, recipe.edge.when if recipe.edge else None)

    def _run_on(self, reference: ReferenceRuntime, baseline: Baseline) -> Baseline | None:
        runs = self.prober.ask(reference.environment, baseline.trial(baseline.samples)).runs
        ran = next((n for n, run in enumerate(runs) if run.outputs is None), len(runs))
        if ran < len(baseline.ordinary):
            return None
        return replace(
            baseline, reference=reference, samples=baseline.samples[:ran], runs=runs[:ran]
        )

    def _select(
        self, generator: Generator, reference: ReferenceRuntime, *, is_thorough: bool
    ) -> Selection:
        """Remembered, since it depends on the clock, and other samples would miss the cache."""
        environment, store = reference.environment, self.prober.store
        first = self._sample(generator, generator.base, 0)
        opening = Trial(model=self.model, samples=(first,), seed=self.seed)
        terms = (generator.terms, self.wanted, self.with_edges, is_thorough, code_digest())
        key = digest_of("selection", opening.key(environment), terms)
        if store and (known := store.recall(key, Selection)):
            return known

        def choose(live: LiveSession) -> Selection:
            selector = Selector(
                generator, live, lambda recipe, n: self._sample(generator, recipe, n)
            )
            chosen = selector.select(self.wanted, self.with_edges, is_thorough=is_thorough)
            answer = live.close(replace(live.opening, runs=tuple(selector.runs)))
            # A random model's outputs depend on all that its session ran before.
            if chosen.recipes and not self.is_random:
                trial = replace(opening, samples=tuple(selector.samples))
                self.prober.adopt(environment, trial, answer)
            return chosen

        chosen = self.prober.drive(environment, opening, choose)
        if chosen.is_repeatable and store:
            store.remember(key, chosen)
        self.prober.is_repeatable &= chosen.is_repeatable
        return chosen
