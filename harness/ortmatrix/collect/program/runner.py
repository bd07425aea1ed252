"""Running a program on any runtime: on a release's own package where it can, else on an engine."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ortmatrix.collect.options.table import REFERENCE, Options
from ortmatrix.collect.plan import one_release
from ortmatrix.collect.program.command import Command, HookSettings
from ortmatrix.collect.program.models import ProgramModels
from ortmatrix.collect.program.own_runtime import own_runtime
from ortmatrix.collect.program.printed import last_lines
from ortmatrix.collect.program.tester import KeptRun, ProgramTester
from ortmatrix.collect.program.unusable import fails_on_baseline, no_session
from ortmatrix.collect.tester import RuntimeTest
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.judge.rows import judge_runtime
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.layers import Layer, Layers
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import command_line, count


class Runner:
    def __init__(
        self, command: Command, options: Options, models: ProgramModels, environments: Environments
    ) -> None:
        """Run the command on its baseline, which tells its Pythons and its models."""
        self.command, self.models = command, models
        self._options, self._environments = options, environments
        self._workspace, self._layers = environments.workspace, Layers(environments)
        # The runtimes that only a product needs, for which the engine is the real thing.
        self.for_products: Collection[Deployment] = ()
        self._built: dict[Deployment, dict[str, Layer] | UnavailableError] = {}
        self._run_baseline()
        self.is_last_run_the_baselines = True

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
        self.is_last_run_the_baselines = False
        test, kept = tester.test(environment, self.baseline, settings)
        replaced = {name: new for layer in layers.values() for name, new in layer.replaced.items()}
        is_engine_only = not layers and self._is_for_python(environment.deployment)
        test.add_to_run(replaced=replaced, is_engine_only=is_engine_only)
        return test, kept

    def passes(self, environment: Environment, tester: ProgramTester, failing: RuntimeTest) -> bool:
        """Run the program as a way out of a failing run, and tell whether that passes."""
        try:
            evidence = self.run_on(environment, tester)[0].evidence
        except UnavailableError:
            return False
        run, before = evidence.program, failing.facts.program
        assert run and before
        divergence = run.divergence
        if divergence and divergence.cause is None:
            # Unless the program was seen to choose by itself, another path counts against it.
            is_own_choice = before.divergence and before.divergence.cause == "program"
            divergence = replace(divergence, cause="program" if is_own_choice else "outputs")
        run = replace(run, repeats=before.repeats, divergence=divergence)
        row = judge_runtime(replace(evidence, program=run))
        return row.verdict == "ok" or row.reason_kind in ("engine_only", "not_compared")

    def new_tester(self, settings: HookSettings, models: ProgramModels) -> ProgramTester:
        """Run the command on its baseline, with the hook set so."""
        self.is_last_run_the_baselines = False
        tester = ProgramTester(self.command, settings, self._options, models, self._environments)
        self._workspace.closing.callback(tester.close)
        return tester

    def _run_baseline(self) -> None:
        words, progress, named = (
            self.command.words,
            self._workspace.progress,
            self._options.baseline,
        )
        baseline = self._named_baseline(named) if named else None
        settings = HookSettings(
            session=self._options.session.with_absolute_paths(),
            bytecode=str(self._workspace.cache.bytecode),
        )
        progress.say(f"Running `{command_line(words)}` as it is")
        self.tester = self.new_tester(settings, self.models)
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
                self.tester = self.new_tester(replace(settings, layers=folders), self.models)
        watcher, ending = self.tester.watcher, self.tester.ending
        if ending.exit_code != 0 or not any(load.ok for load in watcher.loads.values()):
            for line in last_lines(self.tester.logs):
                progress.say(f"  | {line}")
            if ending.exit_code == 0:
                raise no_session(words)
            raise fails_on_baseline(words, ending, named, has_imported=bool(self._pythons))
        self.models.of_baseline = list(watcher.loads)
        self.baseline = baseline or own_runtime(self._pythons[0], self._environments)
        made = f"{count(watcher.calls.total(), 'call')} to {count(len(watcher.calls), 'model')}"
        progress.item("baseline", f"{made}, on onnxruntime {self.baseline.build.version}")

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


def _folders(layers: Mapping[str, Layer]) -> dict[str, str]:
    return {own: str(layer.folder) for own, layer in layers.items() if layer.folder}
