"""A program as the source: its own calls are the samples."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ortmatrix.collect.baseline.candidates import Candidates
from ortmatrix.collect.options.table import REFERENCE, Options
from ortmatrix.collect.plan import one_release
from ortmatrix.collect.program.command import Command, HookSettings
from ortmatrix.collect.program.description import describe_program
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.collect.program.own_runtime import own_runtime
from ortmatrix.collect.program.printed import first_other_line, last_lines
from ortmatrix.collect.program.tester import KeptRun, ProgramTester
from ortmatrix.collect.program.unusable import fails_on_baseline, no_session
from ortmatrix.collect.tester import ModelTest, RuntimeTest
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.judge.requests import ProgramRequest, RepeatProgram, RunOnEngine
from ortmatrix.judge.rows import judge_runtime
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.layers import Layer, Layers
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import VERDICT_WORDS, command_line, count, duration

# One repeat could make the same calls by chance.
_REPEATS_AFTER_A_DIVERGENCE = 2
_SHELLS = ("sh", "bash", "zsh", "dash", "make", "cmd", "pwsh", "powershell")


class ProgramSource:
    def __init__(
        self, command: Command, options: Options, models: ProgramModels, environments: Environments
    ) -> None:
        """Run the command on its baseline, which tells its Pythons and its models."""
        self.command, self.models, self.jobs = command, models, options.jobs or 1
        self.options, self._environments = options, environments
        self._workspace, self._layers = environments.workspace, Layers(environments)
        # The runtimes that only a product needs, for which the engine is the real thing.
        self.for_products: Collection[Deployment] = ()
        self.runs: dict[Deployment, KeptRun] = {}
        self._built: dict[Deployment, dict[str, Layer] | UnavailableError] = {}
        self._is_last_run_the_baselines = True
        self._run_baseline()
        self.options = _with_settings_of_models(options, models.of_baseline)

    def start(self, candidates: Candidates) -> None:
        """Its first run has settled them."""

    def title(self, runtimes: int) -> str:
        seconds = (runtimes / self.jobs + 1) * self.tester.seconds
        return (
            f"Running it on {count(runtimes, 'runtime')}, and on the baseline again: "
            f"{count(runtimes + 1, 'run')}, about {duration(seconds)}"
        )

    def measure(self, environment: Environment) -> RuntimeTest:
        test, self.runs[environment.deployment] = self.run_on(environment, self.tester)
        verdict = VERDICT_WORDS[judge_runtime(test.evidence).verdict]
        is_open = test.facts.program and test.facts.program.divergence and verdict == "ok"
        self._workspace.progress.item(test.facts.id, "ran; checked later" if is_open else verdict)
        return test

    def run_on(
        self, environment: Environment, tester: ProgramTester, *, on_engine: bool = False
    ) -> tuple[RuntimeTest, KeptRun]:
        """Run the program on the runtime's package if it can import that, else on its engine."""
        layers = {} if on_engine else self._layers_for(environment)
        if isinstance(layers, UnavailableError):
            raise layers
        settings = replace(tester.settings, layers=_folders(layers))
        if not layers:
            settings = replace(tester.settings, is_engine=True)
        self._is_last_run_the_baselines = False
        test, kept = tester.test(environment, self.baseline, settings)
        replaced = {name: new for layer in layers.values() for name, new in layer.replaced.items()}
        is_engine_only = not layers and self._is_for_python(environment.deployment)
        test.add_to_run(replaced=replaced, is_engine_only=is_engine_only)
        return test, kept

    def answer(self, request: ProgramRequest, tests: Mapping[Deployment, RuntimeTest]) -> None:
        match request:
            case RepeatProgram(has_diverged):
                repeats, logs = self.tester.repeat(
                    _REPEATS_AFTER_A_DIVERGENCE if has_diverged else 1
                )
                self._is_last_run_the_baselines = True
                for deployment, kept in self.runs.items():
                    printed = first_other_line(kept.logs, self.tester.logs, logs)
                    tests[deployment].add_to_run(repeats=repeats, printed=printed)
            case RunOnEngine(deployment):
                self._find_cause_of_divergence(tests[deployment])

    def finish(self) -> None:
        """End with a run of the baseline, so that the files it leaves are those of a plain run."""
        if not self._is_last_run_the_baselines:
            self.tester.repeat(1)

    def timed_baseline(self, test: ModelTest) -> Environment | None:
        baseline = test.tester.measurer.baseline
        return baseline.reference.environment if baseline and baseline.reference else None

    def describe(self) -> Evidence:
        watcher, has_shell = self.tester.watcher, self.tester.watcher.has_shell
        evidence = describe_program(
            self.command.words, self.options, self.models.all, watcher.calls, self.baseline.build
        )
        return replace(evidence, has_shell=has_shell or Path(self.command.words[0]).stem in _SHELLS)

    def _run_baseline(self) -> None:
        words, progress, named = self.command.words, self._workspace.progress, self.options.baseline
        baseline = self._named_baseline(named) if named else None
        settings = HookSettings(
            session=self.options.session.with_absolute_paths(),
            bytecode=str(self._workspace.cache.bytecode),
        )
        progress.say(f"Running `{command_line(words)}` as it is")
        self.tester = self.new_tester(settings)
        self._pythons = list(self.tester.watcher.pythons.values())
        if baseline and self._pythons:
            layers = self._layers_for(baseline)
            if isinstance(layers, UnavailableError):
                raise layers
            if not layers:
                raise OrtmatrixError(
                    f"The program's Python cannot import {named}, so that cannot be its baseline.",
                    "Name a release that has a wheel for it.",
                )
            if folders := _folders(layers):
                progress.say(f"Running it on {baseline.build.version}, for the baseline")
                self.tester = self.new_tester(replace(settings, layers=folders))
        watcher, ending = self.tester.watcher, self.tester.ending
        if ending.exit_code != 0 or not any(load.ok for load in watcher.loads.values()):
            for line in last_lines(self.tester.logs):
                progress.say(f"  | {line}")
            if ending.exit_code == 0:
                raise no_session(words)
            raise fails_on_baseline(words, ending, named if self._pythons else None)
        self.models.of_baseline = list(watcher.loads)
        self.baseline = baseline or own_runtime(self._pythons[0], self._environments)
        made = f"{count(watcher.calls.total(), 'call')} to {count(len(watcher.calls), 'model')}"
        progress.item("baseline", f"{made}, on onnxruntime {self.baseline.build.version}")

    def new_tester(self, settings: HookSettings) -> ProgramTester:
        tester = ProgramTester(
            self.command, settings, self.options, self.models, self._environments
        )
        self._workspace.closing.callback(tester.close)
        return tester

    def _named_baseline(self, named: str) -> Environment:
        if named == REFERENCE:
            raise OrtmatrixError("A program cannot run on onnx.reference.", "Name a release.")
        return self._environments.prepare(one_release(named, self._environments.catalogue))

    def _is_for_python(self, deployment: Deployment) -> bool:
        return deployment.package.ecosystem == "pypi" and deployment not in self.for_products

    def _layers_for(self, environment: Environment) -> dict[str, Layer] | UnavailableError:
        """Return the layer for each of the program's Pythons. There are none in the engine mode."""
        deployment, pythons = environment.deployment, self._pythons
        if not self._is_for_python(deployment):
            return {}
        if deployment not in self._built:
            can_hold = all(self._layers.can_hold(environment, python) for python in pythons)
            try:
                self._built[deployment] = {
                    python.own: self._layers.prepare(environment, python)
                    for python in pythons
                    if can_hold
                }
            except UnavailableError as error:
                self._built[deployment] = error
        return self._built[deployment]

    def _find_cause_of_divergence(self, test: RuntimeTest) -> None:
        assert test.environment and test.facts.program and test.facts.program.divergence
        facts = self.run_on(test.environment, self.tester, on_engine=True)[0].facts
        cause: Literal["outputs", "program", "unknown"] = "program"
        if facts.obstacle:
            cause = "unknown"
        elif facts.program and facts.program.divergence:
            cause = "outputs"
        test.add_to_run(divergence=replace(test.facts.program.divergence, cause=cause))


def _folders(layers: Mapping[str, Layer]) -> dict[str, str]:
    return {own: str(layer.folder) for own, layer in layers.items() if layer.folder}


def _with_settings_of_models(options: Options, models: Sequence[ProgramModel]) -> Options:
    """Give the program the targets of every model, and tie each accept entry to those it names."""
    own = {model.name: model.prepared.options for model in models if model.prepared}
    targets = dict.fromkeys(target for one in own.values() for target in one.targets)

    def tied(entry: Acceptance) -> Acceptance:
        names = tuple(name for name, one in own.items() if entry in one.accept)
        # None counts as unused: a scan of the model may need it.
        return replace(entry, serves_others=True, models=names if entry.model else None)

    accept = tuple(map(tied, options.accept))
    return replace(options, targets=tuple(targets) or options.targets, accept=accept)
