"""Ways out for a program that fails. Each is tried by running it so, on both sides."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from ortmatrix.collect.measure.cures import EVERY_CURE
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.runner import Runner
from ortmatrix.collect.program.screening import Screen, telling_calls
from ortmatrix.collect.program.tester import KeptRun, ProgramTester
from ortmatrix.collect.tester import RuntimeTest
from ortmatrix.evidence.deployment import CPU, Deployment
from ortmatrix.evidence.program_run import ProgramCure
from ortmatrix.evidence.session import EXACT_PRODUCTS
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.probing.values import Values

# Writes a copy of a model that works on these runtimes, for these inputs among others, or fails.
Converter: TypeAlias = Callable[[ProgramModel, Sequence[Values], Sequence[Deployment]], Path | None]

# For one runtime. Each costs a run of the whole program there, and the first time on the baseline.
_MOST_OPTIONS = 3


@dataclass(frozen=True)
class Failure:
    """A failing run, with all that is kept of it."""

    test: RuntimeTest
    row: JudgedRow
    kept: KeptRun

    @property
    def saturating(self) -> set[str]:
        """The names of the models whose 8-bit products overflow on this CPU."""
        return {part.name for part in self.row.parts if part.run.table.saturation}


@dataclass
class CureSeeker:
    runner: Runner
    convert: Converter
    # The baseline's run with each cure, by its repr. None where that does not pass.
    _baselines: dict[str, ProgramTester | None] = field(default_factory=dict)

    def seek(self, failures: Sequence[Failure]) -> None:
        """Add to each run the mildest option that makes it pass, and a copy if that does."""
        alike = defaultdict(list)
        for failure in failures:
            alike[failure.row.causes, *self._models_of(failure)].append(failure)
        for own in alike.values():
            copies = self._copies_for(own)
            for failure in own:
                cures = list(self._up_to_one_that_passes(failure))
                if copies:
                    cures.append(self._tried(failure, ProgramCure(copies=copies)))
                failure.test.add_to_run(cures=tuple(cures))

    def _up_to_one_that_passes(self, failure: Failure) -> Iterator[ProgramCure]:
        for cure in islice(self._helpful_options(failure), _MOST_OPTIONS):
            yield (tried := self._tried(failure, cure))
            if tried.passes:
                return

    def _helpful_options(self, failure: Failure) -> Iterator[ProgramCure]:
        """Yield the options that help at the failing calls, the mildest first."""
        row, environment = failure.row, failure.test.environment
        assert environment
        # A hang costs the whole time limit, and one run of a race can be right by chance.
        can_screen = failure.row.causes.isdisjoint({"timeout", "unstable"})
        calls = telling_calls(row, failure.kept) if can_screen else []
        screen = Screen(calls, environment, self.runner.baseline)
        # Where products saturate, the option is known to change the failing call, on both sides.
        if failure.saturating and row.first:
            yield ProgramCure(settings={**EXACT_PRODUCTS})
        found = [one for part in row.parts if (one := part.run.cure) and one.result != "differs"]
        settings = {key: value for one in found for key, value in one.settings.items()}
        if found:
            is_on_cpu = any(one.culprit == "provider" for one in found)
            yield ProgramCure(settings=settings, is_on_cpu=is_on_cpu)
        if any(fault.reason == "other_path" for fault in row.faults):
            for cure in EVERY_CURE:
                if cure.settings != settings and screen.is_helped_by(cure.settings):
                    yield ProgramCure(settings=cure.settings)

    def _models_of(self, failure: Failure) -> list[ProgramModel]:
        names = {part.name for part in failure.row.parts if part.faults}
        names |= {call.model.name for call in telling_calls(failure.row, failure.kept)}
        names |= failure.saturating if names else set()
        return [model for model in self.runner.models.all if model.name in names]

    def _copies_for(self, failures: Sequence[Failure]) -> dict[str, str]:
        """Convert the models of runs that fail alike. One copy is shipped, so it must serve all."""
        copies, deployments = {}, [one.row.deployment for one in failures]
        for model in self._models_of(failures[-1]):
            inputs = [call.inputs for call in failures[-1].kept.calls.get(model.name, ())]
            can_convert = model.is_intact and not model.is_made_anew
            if can_convert and (copy := self.convert(model, inputs, deployments)):
                copies[model.name] = str(copy)
        return copies

    def _tried(self, failure: Failure, cure: ProgramCure) -> ProgramCure:
        environment, name = failure.test.environment, repr((cure.settings, cure.copies))
        assert environment
        if name not in self._baselines:
            self._baselines[name] = self._on_the_baseline(cure)
        if cure.is_on_cpu:
            environment = environment.with_provider(CPU)
        tester = self._baselines[name]
        return replace(
            cure, passes=bool(tester and self.runner.passes(environment, tester, failure.test))
        )

    def _on_the_baseline(self, cure: ProgramCure) -> ProgramTester | None:
        runner = self.runner
        copies = {m: Path(cure.copies[m.name]) for m in runner.models.all if m.name in cure.copies}
        settings = replace(
            runner.tester.settings,
            session={**runner.tester.settings.session, **cure.settings},
            models={_name_in_the_hook(model): str(copy) for model, copy in copies.items()},
        )
        models = runner.models.for_a_trial(copies)
        tester = runner.new_tester(settings, models)
        models.of_baseline = list(tester.watcher.loads)
        return tester if tester.ending.exit_code == 0 else None


def _name_in_the_hook(model: ProgramModel) -> str:
    assert model.prepared
    return os.path.realpath(model.path) if model.path else model.prepared.model.sha256
