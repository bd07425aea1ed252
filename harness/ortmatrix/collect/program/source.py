"""A program as the source: its own calls are the samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ortmatrix.collect.baseline.candidates import Candidates
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.cures import Converter, CureSeeker, Failure
from ortmatrix.collect.program.description import describe_program
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.printed import first_other_line
from ortmatrix.collect.program.runner import Runner
from ortmatrix.collect.program.tester import KeptRun
from ortmatrix.collect.tester import ModelTest, RuntimeTest
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.judge.requests import CureProgram, ProgramRequest, RepeatProgram, RunOnEngine
from ortmatrix.judge.rows import judge_runtime
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import VERDICT_WORDS, count, duration

# One repeat could make the same calls by chance.
_REPEATS_AFTER_A_DIVERGENCE = 2
# Of the whole program, in search of a release that works.
_MOST_RUNS_FOR_RELEASES = 8
_SHELLS = ("sh", "bash", "zsh", "dash", "make", "cmd", "pwsh", "powershell")


class ProgramSource:
    def __init__(self, runner: Runner, options: Options, convert: Converter) -> None:
        self.runner, self.jobs = runner, options.jobs or 1
        self.options = _with_settings_of_models(options, runner.models.of_baseline)
        self.runs: dict[Deployment, KeptRun] = {}
        self._runs_for_releases = 0
        self._convert, self._progress = convert, runner.command.workspace.progress

    def start(self, candidates: Candidates) -> None:
        """Its first run has settled them."""

    def title(self, runtimes: int) -> str:
        seconds = (runtimes / self.jobs + 1) * self.runner.tester.seconds
        return (
            f"Running it on {count(runtimes, 'runtime')}, and on the baseline again: "
            f"{count(runtimes + 1, 'run')}, about {duration(seconds)}"
        )

    def measure(self, environment: Environment) -> RuntimeTest:
        test, self.runs[environment.deployment] = self.runner.run_on(
            environment, self.runner.tester
        )
        verdict = VERDICT_WORDS[judge_runtime(test.evidence).verdict]
        is_open = test.facts.program and test.facts.program.divergence and verdict == "ok"
        self._progress.item(test.facts.id, "ran; checked later" if is_open else verdict)
        return test

    def works_on(self, environment: Environment, failing: RuntimeTest) -> bool:
        """Put the failing calls to it first, and run the whole program only if those pass."""
        if environment.build.version == self.runner.baseline.build.version:
            return True
        for test in failing.models.values():
            session = test.observation.environment.session.as_dict()
            is_faulty = not test.observation.judgement.works and test.shows_in_a_probe
            if is_faulty and not test.tester.works_on(environment.with_session(session)):
                return False
        self._runs_for_releases += 1
        is_affordable = self._runs_for_releases <= _MOST_RUNS_FOR_RELEASES
        return is_affordable and self.runner.passes(environment, self.runner.tester, failing)

    def answer(self, request: ProgramRequest, tests: Mapping[Deployment, RuntimeTest]) -> None:
        match request:
            case RepeatProgram(has_diverged):
                repeats, logs = self.runner.tester.repeat(
                    _REPEATS_AFTER_A_DIVERGENCE if has_diverged else 1
                )
                self.runner.is_last_run_the_baselines = True
                for deployment, kept in self.runs.items():
                    printed = first_other_line(kept.logs, self.runner.tester.logs, logs)
                    tests[deployment].add_to_run(repeats=repeats, printed=printed)
            case RunOnEngine(deployment):
                self._find_cause_of_divergence(tests[deployment])
            case CureProgram(deployments):
                self._seek_cures([(tests[one], self.runs[one]) for one in deployments])

    def finish(self) -> None:
        """End with a run of the baseline, so that the files it leaves are those of a plain run."""
        if not self.runner.is_last_run_the_baselines:
            self.runner.tester.repeat(1)

    def timed_baseline(self, test: ModelTest) -> Environment | None:
        baseline = test.tester.measurer.baseline
        return baseline.reference.environment if baseline and baseline.reference else None

    def describe(self) -> Evidence:
        watcher, has_shell = self.runner.tester.watcher, self.runner.tester.watcher.has_shell
        evidence = describe_program(
            self.runner.command.words,
            self.options,
            self.runner.models.all,
            watcher.calls,
            self.runner.baseline.build,
        )
        return replace(
            evidence, has_shell=has_shell or Path(self.runner.command.words[0]).stem in _SHELLS
        )

    def _seek_cures(self, runs: Sequence[tuple[RuntimeTest, KeptRun]]) -> None:
        failures = [Failure(test, judge_runtime(test.evidence), kept) for test, kept in runs]
        for one in failures:
            first = next((part.name for part in one.row.parts if part.faults), None)
            shows = first is not None and one.test.models[first].shows_in_a_probe
            one.test.add_to_run(shows_in_a_probe=shows)
        with self._progress.as_one_step("Trying session options and converted models"):
            CureSeeker(self.runner, self._convert).seek(failures)

    def _find_cause_of_divergence(self, test: RuntimeTest) -> None:
        assert test.environment and test.facts.program and test.facts.program.divergence
        facts = self.runner.run_on(test.environment, self.runner.tester, on_engine=True)[0].facts
        cause: Literal["outputs", "program", "unknown"] = "program"
        if facts.obstacle:
            cause = "unknown"
        elif facts.program and facts.program.divergence:
            cause = "outputs"
        test.add_to_run(divergence=replace(test.facts.program.divergence, cause=cause))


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
