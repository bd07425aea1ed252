"""Choosing generated samples by trying them on the baseline, in one session and a bounded time."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from ortmatrix.compare.comparison import blank_outputs, has_nan
from ortmatrix.inputs.generator import Generator
from ortmatrix.inputs.recipes import Recipe, later_choices
from ortmatrix.probing.gist import gist
from ortmatrix.probing.live_session import LiveSession
from ortmatrix.probing.protocol import SampleRun, is_host_fault
from ortmatrix.probing.values import Sample
from ortmatrix.wording import count, listing

MIN_SAMPLES = 3
# Of running on the baseline. Every runtime then spends about as long.
BUDGET_SECONDS = 1.5
_SEARCH_SECONDS = 20
# A sample is cut short once it has taken this long, and this many times as long as the first.
_CUT_SECONDS, _CUT_FACTOR = 3, 5
_ADDED_SAMPLE_BYTES = 32 << 20


@dataclass(frozen=True)
class Selection:
    recipes: tuple[Recipe, ...] = ()
    not_exercised: tuple[str, ...] = ()
    has_loaded: bool = False
    # The runtime answered some sample with an error, where it might have crashed or hung.
    was_refused: bool = False
    is_repeatable: bool = True


class Selector:
    def __init__(
        self, generator: Generator, live: LiveSession, make: Callable[[Recipe, int], Sample]
    ) -> None:
        self.samples: list[Sample] = []
        self.runs: list[SampleRun] = []
        self._generator, self._live, self._make = generator, live, make
        self._recipes: list[Recipe] = []
        self._tried: dict[Hashable, SampleRun] = {}
        self._dropped: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._refused_edges: list[str] = []
        self._left_out = 0
        self._was_cut = False
        self._allows_nan = False

    def select(self, wanted: int | None, with_edges: bool, *, is_thorough: bool) -> Selection:
        load = self._live.opening.load
        if not load.ok:
            return Selection(is_repeatable=load.status != "timeout" and not is_host_fault(load))
        if base := self._find_base(is_thorough):
            self._add_ordinary(base, wanted)
            for recipe in self._generator.edges(base) if with_edges else ():
                self._add_edge(recipe)
        outcomes = [run.run for run in self._tried.values()]
        is_host_bound = any(o.status == "timeout" or is_host_fault(o) for o in outcomes)
        return Selection(
            recipes=tuple(self._recipes),
            not_exercised=tuple(self._sentences()),
            has_loaded=True,
            was_refused=any(o.status == "error" and not is_host_fault(o) for o in outcomes),
            is_repeatable=bool(base) or not is_host_bound,
        )

    def _find_base(self, is_thorough: bool) -> Recipe | None:
        """One whose outputs hold real values; failing that, any that runs."""
        generator, fallback = self._generator, None
        first = generator.first_that_fits()
        for recipe in chain([first], generator.bases() if is_thorough else ()):
            if self._key(recipe) in self._tried:
                continue
            sample, run = self._try(recipe, None)
            if run.outputs and not has_nan(run.outputs) and not _are_all_blank(run):
                return self._keep(recipe, sample, run)
            if run.outputs and fallback is None:
                fallback = recipe, sample, run
            elif recipe == first:
                self._drop(sample, run)
            spent = sum(tried.seconds for tried in self._tried.values())
            if run.run.status == "timeout" or spent > (
                BUDGET_SECONDS if fallback else _SEARCH_SECONDS
            ):
                break
        if fallback is None:
            return None
        self._allows_nan = True
        self._dropped.pop("", None)
        return self._keep(*fallback)

    def _add_ordinary(self, base: Recipe, wanted: int | None) -> None:
        is_budgeted = wanted is None
        for recipe in self._generator.ordinary(base):
            if len(self._recipes) != wanted and self._is_new(recipe):
                if is_budgeted and self._is_out_of_time(at_least=MIN_SAMPLES):
                    self._left_out += 1
                else:
                    self._add_first_of(
                        filter(self._is_new, later_choices(recipe, base)), is_budgeted
                    )
        # The same shapes again, with other values.
        missing = (wanted or MIN_SAMPLES) - len(self._recipes)
        again = islice(cycle(list(self._recipes)), max(0, missing))
        for number, recipe in enumerate(again, 100):
            if not self._was_cut:
                other = replace(recipe, number=number)
                self._add_first_of([other, replace(other, is_plain=True)], is_budgeted)

    def _add_first_of(self, choices: Iterable[Recipe], is_budgeted: bool) -> None:
        """Only the first rejection is a dropped sample; the rest is a search for a stand-in."""
        is_first = True
        for recipe in choices:
            if self._key(recipe) in self._tried or not self._fits(recipe):
                continue
            sample, run = self._try(recipe, self._limit if is_budgeted else None)
            if run.outputs and (self._allows_nan or not has_nan(run.outputs)):
                self._keep(recipe, sample, run)
                return
            if run.run.status == "timeout":
                return
            if is_first:
                self._drop(sample, run)
            is_first = False

    def _add_edge(self, recipe: Recipe) -> None:
        if recipe.edge is None or not self._is_new(recipe) or not self._fits(recipe):
            return
        if self._is_out_of_time(at_least=0):
            self._left_out += 1
            return
        sample, run = self._try(recipe, self._limit)
        # Releases carry a NaN of the model's own making in different ways, which is no fault.
        if run.outputs and (recipe.edge.kind == "nan" or not has_nan(run.outputs)):
            self._keep(recipe, sample, run)
        elif run.run.status != "timeout":
            self._refused_edges.append(recipe.edge.when)

    def _fits(self, recipe: Recipe) -> bool:
        most = max(_ADDED_SAMPLE_BYTES, self._generator.sample_bytes(self._recipes[0]))
        return self._generator.sample_bytes(recipe) <= most and self._generator.is_worth_trying(
            recipe
        )

    def _is_new(self, recipe: Recipe) -> bool:
        return self._generator.identity(recipe) not in map(self._generator.identity, self._recipes)

    def _is_out_of_time(self, *, at_least: int) -> bool:
        is_spent = sum(run.seconds for run in self.runs) > BUDGET_SECONDS
        return self._was_cut or (is_spent and len(self.runs) >= at_least)

    @property
    def _limit(self) -> float:
        return max(_CUT_SECONDS, _CUT_FACTOR * self.runs[0].seconds)

    def _key(self, recipe: Recipe) -> Hashable:
        return self._generator.identity(recipe), recipe.is_plain, recipe.number

    def _try(self, recipe: Recipe, limit: float | None) -> tuple[Sample, SampleRun]:
        sample = self._make(recipe, len(self.samples))
        run = self._tried[self._key(recipe)] = self._live.run(sample, limit)
        if run.run.status == "timeout" and self.runs:
            self._was_cut = True
            self._left_out += 1
        return sample, run

    def _keep(self, recipe: Recipe, sample: Sample, run: SampleRun) -> Recipe:
        self._recipes.append(recipe)
        self.samples.append(sample)
        self.runs.append(run)
        return recipe

    def _drop(self, sample: Sample, run: SampleRun) -> None:
        why = gist(run.run.message) if run.outputs is None else ""
        self._dropped[re.sub(r"[\d{}\[\],]+", " ", why)].append((sample.shapes, why))

    def _sentences(self) -> Iterable[str]:
        for (shapes, why), *others in self._dropped.values():
            what = f"{count(1 + len(others), 'sample')} dropped, such as {shapes}"
            yield f"{what}: the baseline " + (
                f"rejects it ({why})." if why else "gives NaN or nothing."
            )
        if self._left_out:
            yield f"{count(self._left_out, 'sample')} left out, since the model is slow."
        if self._refused_edges:
            when = listing(self._refused_edges, 30)
            yield f"Edge samples that the baseline rejects: {when}."


def _are_all_blank(run: SampleRun) -> bool:
    return run.outputs is not None and len(blank_outputs(run.outputs)) == len(run.outputs.names())
