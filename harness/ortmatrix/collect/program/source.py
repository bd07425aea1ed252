"""A program as the source: its own calls are the samples."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.answerer import Answerer
from ortmatrix.collect.program.call_log import CallLog, PathCheck
from ortmatrix.collect.program.calls import SavedCall, saved
from ortmatrix.collect.program.command import NO_SESSION, Command, last_lines
from ortmatrix.collect.program.description import describe_program
from ortmatrix.collect.program.kept_calls import as_model_test
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.collect.program.observer import Observer
from ortmatrix.collect.program.own_runtime import own_runtime
from ortmatrix.collect.tester import RuntimeTest, obstacle_of, runtime_facts
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.program_run import Divergence, ProgramRun
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.judge.thresholds import HANG_FACTOR
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import command_line, count

# One repeat could take the same path by chance.
_REPEATS = 2


# A run that makes this many calls more than HANG_FACTOR times the baseline's may never end.
_SPARE_CALLS = 1000


class _Silence:
    """Tells when a program has done nothing with its sessions for too long."""

    def __init__(self, limit: float | None) -> None:
        self.is_over = False
        self._limit, self._events, self._since = limit, 0, time.monotonic()

    def has_lasted(self, events: int, *, is_busy: bool = False) -> bool:
        if is_busy or events != self._events:
            self._events, self._since = events, time.monotonic()
        self.is_over = self._limit is not None and time.monotonic() - self._since > self._limit
        return self.is_over


@dataclass(frozen=True)
class KeptRun:
    """What is kept of one run, for the report folder."""

    logs: Path
    # By model: the call behind each sample.
    calls: dict[str, list[SavedCall]]
    # The last call before the run left the baseline's path.
    last_on_path: SavedCall | None


class ProgramSource:
    def __init__(
        self,
        command: Command,
        options: Options,
        models: ProgramModels,
        environments: Environments,
        log: CallLog,
    ) -> None:
        """Run the command as it is, which gives the baseline and tells the models."""
        self.command, self.models, self.jobs = command, models, options.jobs or 1
        self.runs: dict[Deployment, KeptRun] = {}
        self._environments, self._workspace, self._log = environments, environments.workspace, log
        self.baseline, self.baseline_logs = self._run_as_it_is(options.timeout)
        self.options = _with_settings_of_models(options, models.all)

    def start(self, environments: Sequence[Environment]) -> None:
        """The baseline's run has settled everything."""

    def title(self, runtimes: int) -> str:
        return f"Running it on {count(runtimes, 'runtime')}"

    def measure(self, environment: Environment) -> RuntimeTest:
        answerer = Answerer(
            environment, self.baseline, self.models, self._log, self._environments.pool
        )
        logs, silence = self._new_logs(), _Silence(self._patience)
        most = HANG_FACTOR * self._events + _SPARE_CALLS

        def must_stop() -> bool:
            is_busy = answerer.begun > answerer.ended
            return silence.has_lasted(answerer.begun, is_busy=is_busy) or answerer.begun > most

        code = self.command.run(
            answerer.serve, logs, release=environment.build.version, must_stop=must_stop
        )
        tests, calls = {}, {}
        error: OrtmatrixError | None = answerer.obstacle
        for model, comparison in answerer.comparisons.items():
            try:
                if comparison.kept or (comparison.load and comparison.load.failed):
                    found = as_model_test(model, comparison, environment, self.baseline)
                    tests[model.name], calls[model.name] = found
            except OrtmatrixError as raised:  # The program has changed the file, or memory ran out.
                error = error or raised
        run = ProgramRun(
            exit_code=code,
            has_hung=silence.is_over,
            last_line="".join(last_lines(logs)[-1:]),
            calls=answerer.calls.total(),
            unchecked=sum(one.unchecked for one in answerer.comparisons.values()),
            divergence=self._divergence(answerer),
        )
        last = answerer.last_on_path if run.divergence else None
        self.runs[environment.deployment] = KeptRun(
            logs, calls, last and saved(*last, self._workspace)
        )
        facts = runtime_facts(environment.deployment, environment.build)
        facts = replace(facts, program=run, obstacle=obstacle_of(error) if error else None)
        return RuntimeTest(facts, environment, tests)

    def is_deterministic(self) -> bool:
        self._workspace.progress.say(
            "Running it as it is again, to see whether it repeats its own calls"
        )
        return all(self._takes_its_own_path() for _ in range(_REPEATS))

    def describe(self) -> Evidence:
        return describe_program(
            self.command.words, self.options, self.models.all, self._log.calls, self.baseline.build
        )

    def _run_as_it_is(self, timeout: float | None) -> tuple[Environment, Path]:
        """Make the baseline's run, and return the program's own runtime and what it printed."""
        typed, progress = command_line(self.command.words), self._workspace.progress
        observer, logs = Observer(self.models, self._log.add), self._new_logs()
        silence, started = _Silence(timeout and HANG_FACTOR * timeout), time.monotonic()
        progress.say(f"Running `{typed}` as it is, for the baseline")
        code = self.command.run(
            observer.serve, logs, must_stop=lambda: silence.has_lasted(observer.events)
        )
        # How long a later run may be silent.
        self._patience = max(timeout or DEFAULT_TIMEOUT, HANG_FACTOR * (time.monotonic() - started))
        self._events = observer.events
        if code != 0 or observer.first is None:
            for line in last_lines(logs):
                progress.say(f"  | {line}")
            raise _unusable(typed, code)
        made = f"{count(self._log.calls.total(), 'call')} to {count(len(self._log.calls), 'model')}"
        progress.item("baseline", f"{made}, on onnxruntime {observer.first.version}")
        return own_runtime(observer.first, self._environments), logs

    def _divergence(self, answerer: Answerer) -> Divergence | None:
        if (unexpected := answerer.path.end()) is None:
            return None
        model, call = self.models.all[unexpected.model], unexpected.call
        name, given, expected = unexpected.contrast or (None, "", "")
        return Divergence(
            model=model.name,
            call=call.number if call else answerer.calls[model] + 1,
            order=call.order if call else None,
            input=name,
            given=given,
            expected=expected,
            calls=answerer.calls[model],
            baseline_calls=self._log.calls[model.number],
        )

    def _takes_its_own_path(self) -> bool:
        path, silence = PathCheck(self._log), _Silence(self._patience)
        observer = Observer(self.models, path.add)
        self.command.run(
            observer.serve, self._new_logs(), must_stop=lambda: silence.has_lasted(observer.events)
        )
        return path.end() is None

    def _new_logs(self) -> Path:
        (folder := self._workspace.new_path()).mkdir()
        return folder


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


def _unusable(typed: str, code: int | None) -> OrtmatrixError:
    if code == 0:
        return OrtmatrixError(
            f"`{typed}` opened no onnxruntime session that ortmatrix saw.", NO_SESSION
        )
    how = "made no call for ten times --timeout" if code is None else f"exits with {code}"
    return OrtmatrixError(
        f"`{typed}` {how}, even with its own onnxruntime.",
        "The end of its output is above. Make it pass as it is, and then run ortmatrix again. "
        "It gets no standard input.",
    )
