"""Trying the planned samples on the baseline, in one session. No clock has a say in the choice.

Where the baseline rejects a sample, or answers it with NaN, a plainer one takes its place. The
other runtimes still get the first, as an edge sample.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from ortmatrix.collect.baseline.baseline import edge_of_shapes
from ortmatrix.collect.compare.contents import contents_of, with_nan
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.collect.samples.recipes import Edge, Recipe, later_choices
from ortmatrix.evidence.evidence import DroppedSamples, Sampling
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.model_run import FrozenAxis, Shapes
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.protocol import SampleRun, is_host_fault
from ortmatrix.runtimes.probing.values import Sample

MIN_SAMPLES = 3
_ADDED_SAMPLE_BYTES = 32 << 20
# Of the samples that the baseline refuses in the same words, this many go to other runtimes.
_MOST_ALIKE = 2


@dataclass(frozen=True)
class ChosenSamples:
    recipes: tuple[Recipe, ...] = ()
    sampling: Sampling = Sampling()
    # The places in `recipes` of those on which the baseline died.
    crashed: tuple[int, ...] = ()
    frozen: tuple[FrozenAxis, ...] = ()
    cut_ordinary: int = 0
    cut_edges: int = 0
    has_loaded: bool = False
    # How many different errors the runtime answered with, where it might have crashed or hung.
    refusals: int = 0
    is_repeatable: bool = True


class SampleSearch:
    """Seeks a plainer sample for each that the baseline refuses, or answers with NaN.

    That one is kept too, as an edge sample: other runtimes are still asked.
    """

    def __init__(
        self, generator: Generator, live: LiveSession, make: Callable[[Recipe, int], Sample]
    ) -> None:
        self.kept: dict[Recipe, tuple[Sample, SampleRun]] = {}
        self._generator, self._live, self._make = generator, live, make
        self._tried: dict[Hashable, SampleRun] = {}
        self._dropped: defaultdict[str, list[tuple[Shapes, str]]] = defaultdict(list)
        self._refused_edges: list[str] = []
        self._set_aside: list[tuple[Recipe, SampleRun]] = []
        # By open axis and size: whether any sample with it ran.
        self._sizes: defaultdict[str, dict[int, bool]] = defaultdict(dict)
        self._cut: list[Recipe] = []
        self._allows_nan = False

    def select(self, wanted: int | None, with_edges: bool, *, is_thorough: bool) -> ChosenSamples:
        load = self._live.opening.load
        if not load.ok:
            return ChosenSamples(is_repeatable=load.status != "timeout" and not is_host_fault(load))
        if base := self._find_base(is_thorough):
            self._add_ordinary(base, wanted)
            self._try_other_sizes(base, wanted)
            for recipe in self._generator.edges(base) if with_edges else ():
                self._add_edge(recipe)
            # The refused ones come last, since a runtime that takes them may damage its memory.
            set_aside = self._set_aside if with_edges else []
            for recipe, run in sorted(set_aside, key=lambda p: p[0].is_refused):
                self.kept[recipe] = self._make(recipe, len(self.kept)), run
        outcomes = [run.run for run in self._tried.values()]
        is_host_bound = any(o.status == "timeout" or is_host_fault(o) for o in outcomes)
        return ChosenSamples(
            recipes=tuple(self.kept),
            sampling=Sampling(
                dropped=tuple(self._dropped_samples()),
                refused_edges=tuple(dict.fromkeys(self._refused_edges)),
            ),
            crashed=tuple(s.number for s, run in self.kept.values() if run.run.status == "crash"),
            frozen=tuple(self._frozen()) if base and not self._cut else (),
            cut_ordinary=sum(not recipe.edge for recipe in self._cut),
            cut_edges=sum(bool(recipe.edge) for recipe in self._cut),
            has_loaded=True,
            refusals=len(
                {o.message for o in outcomes if o.status == "error" and not is_host_fault(o)}
            ),
            is_repeatable=not self._cut and (bool(base) or not is_host_bound),
        )

    def _find_base(self, is_thorough: bool) -> Recipe | None:
        """Find a first sample whose outputs hold real values; failing that, any that runs."""
        generator, first = self._generator, self._generator.first_that_fits()
        base: tuple[Recipe, Sample, SampleRun] | None = None
        for recipe in chain([first], generator.bases() if is_thorough else ()):
            is_too_costly = base is not None and not generator.is_affordable(recipe, base[0])
            if self._key(recipe) in self._tried or is_too_costly:
                continue
            sample, run = self._try(recipe)
            if run.outputs and not with_nan(run.outputs) and not _are_all_blank(run):
                base, self._allows_nan = (recipe, sample, run), False
                break
            if run.outputs and base is None:
                base, self._allows_nan = (recipe, sample, run), True
            elif run.run.status == "timeout":
                self._cut += [recipe] if base else []
                break
            elif recipe == first and run.run.status != "crash":
                self._drop(recipe, sample, run)
        if base is None:
            return None
        self.kept[base[0]] = base[1:]
        if (run := self._tried[self._key(first)]).run.status == "crash":
            self.kept[first] = self._make(first, 1), run
        return base[0]

    def _add_ordinary(self, base: Recipe, wanted: int | None) -> None:
        for recipe in self._generator.ordinary(base):
            if self._planned < (wanted or self._planned + 1) and self._is_new(recipe):
                self._add_first_of(filter(self._is_new, later_choices(recipe, base)))
        # The same shapes again, with other values.
        again = islice(cycle(list(self.kept)), max(0, (wanted or MIN_SAMPLES) - self._planned))
        for number, recipe in enumerate(again, 100):
            other = replace(recipe, number=number)
            self._add_first_of([other, replace(other, is_plain=True)])

    def _try_other_sizes(self, base: Recipe, wanted: int | None) -> None:
        """Vary each axis that has run at one size only, since another may have been in the way."""
        for words in self._generator.free_sizes(base):
            for recipe in self._generator.resized(base, words):
                is_untried = self._key(recipe) not in self._tried and self._fits(recipe)
                is_frozen = sum(self._sizes[words].values()) < 2
                if is_frozen and is_untried and self._generator.is_affordable(recipe, base):
                    has_room = self._planned < (wanted or self._planned + 1)
                    if has_room and self._is_new(recipe):
                        self._add(recipe, self._allows_nan)
                    elif not self._cut:
                        self._try(recipe)

    def _frozen(self) -> Iterator[FrozenAxis]:
        for words, sizes in self._sizes.items():
            ran, refused = (
                [n for n in sorted(sizes) if sizes[n] == does] for does in (True, False)
            )
            if len(ran) == 1 and refused:
                yield FrozenAxis(words, ran[0], tuple(refused))

    def _add_first_of(self, choices: Iterable[Recipe]) -> None:
        """Keep the first of these recipes that runs.

        Only the first rejection is a dropped sample; the rest is a search for a plainer one.
        """
        untried = (r for r in choices if self._key(r) not in self._tried and self._fits(r))
        for turn, recipe in enumerate(untried):
            if not (rejected := self._add(recipe, self._allows_nan)):
                return
            if not turn and not recipe.is_optional:
                self._drop(recipe, *rejected)

    def _add_edge(self, recipe: Recipe) -> None:
        is_wanted = recipe.edge and self._is_new(recipe) and self._fits(recipe)
        if is_wanted and recipe.edge and (refused := self._add(recipe, allows_nan=True)):
            self._refused_edges.append(recipe.edge.when)
            self._put_aside(recipe, refused[1])

    def _put_aside(self, recipe: Recipe, run: SampleRun) -> None:
        if not is_host_fault(run.run):
            self._set_aside.append((replace(recipe, is_refused=not run.outputs), run))

    def _add(self, recipe: Recipe, allows_nan: bool) -> tuple[Sample, SampleRun] | None:
        """Keep the sample, or count it as cut. Returns it if the baseline rejects it."""
        if self._cut:  # Each further one could take the whole time limit too.
            self._cut.append(recipe)
            return None
        sample, run = self._try(recipe)
        if run.run.status == "timeout" or (is_host_fault(run.run) and not recipe.edge):
            self._cut.append(recipe)
        elif run.run.status == "crash" or (
            run.outputs and (allows_nan or not with_nan(run.outputs))
        ):
            self.kept[recipe] = sample, run
        else:
            return sample, run
        return None

    @property
    def _planned(self) -> int:
        return len(self.kept) + len(self._cut)

    def _fits(self, recipe: Recipe) -> bool:
        size = self._generator.sample_bytes
        most = max(_ADDED_SAMPLE_BYTES, size(next(iter(self.kept))))
        return size(recipe) <= most and self._generator.is_worth_trying(recipe)

    def _is_new(self, recipe: Recipe) -> bool:
        identity = self._generator.identity
        return identity(recipe) not in map(identity, (*self.kept, *self._cut))

    def _key(self, recipe: Recipe) -> Hashable:
        return self._generator.identity(recipe), recipe.is_plain, recipe.number

    def _try(self, recipe: Recipe) -> tuple[Sample, SampleRun]:
        sample = self._make(recipe, len(self.kept))
        run = self._tried[self._key(recipe)] = self._live.run(sample)
        for words, size in self._generator.free_sizes(recipe).items():
            # That an empty or tiny axis is refused does not make it frozen.
            if size and (run.outputs or (run.run.status == "error" and not recipe.edge)):
                self._sizes[words][size] = self._sizes[words].get(size) or bool(run.outputs)
        return sample, run

    def _drop(self, recipe: Recipe, sample: Sample, run: SampleRun) -> None:
        why = gist(run.run.message) if run.outputs is None else ""
        shapes = sample.values.shapes()
        (alike := self._dropped[re.sub(r"[\d{}\[\],]+", " ", why)]).append((shapes, why))
        if len(alike) <= _MOST_ALIKE:
            edge = Edge("ordinary", edge_of_shapes(shapes))
            self._put_aside(replace(recipe, edge=edge), run)

    def _dropped_samples(self) -> Iterator[DroppedSamples]:
        ran = [s.values.shapes() for s, run in self.kept.values() if run.run.ok and not s.edge]
        for (shapes, why), *others in self._dropped.values():
            yield DroppedSamples(
                count=1 + len(others), shapes=None if shapes in ran else shapes, message=why
            )


def _are_all_blank(run: SampleRun) -> bool:
    return run.outputs is not None and all(one.blank for one in contents_of(run.outputs).values())
