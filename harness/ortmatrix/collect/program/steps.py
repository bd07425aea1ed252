"""`run`, step by step."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ortmatrix.collect.observations import without_a_probe
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.program.answerer import Answerer
from ortmatrix.collect.program.call_log import Route, Trace
from ortmatrix.collect.program.command import NO_SESSION, Command, last_lines
from ortmatrix.collect.program.models import ProgramModels
from ortmatrix.collect.program.observer import Observer
from ortmatrix.collect.program.own_runtime import own_runtime
from ortmatrix.collect.program.rows import ProgramRow, ProgramRun, examined, row_of
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.judge.program import Course
from ortmatrix.judge.thresholds import FLOAT32_TOLERANCE, HANG_FACTOR
from ortmatrix.runtimes.environments import EnvironmentOrError, Environments
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.wording import command_line, count

# One repeat could take the same path by chance.
_REPEATS = 2
# A run that makes this many calls more than HANG_FACTOR times the baseline's may never end.
_SPARE_CALLS = 1000


@dataclass(frozen=True, kw_only=True)
class ProgramScan:
    rows: list[ProgramRow]
    models: ProgramModels
    # By model number, on the baseline.
    calls: dict[int, int]
    baseline: Environment
    baseline_logs: Path
    notes: list[str]


def run_program(
    command: Command,
    plan: Plan,
    options: Options,
    models: ProgramModels,
    environments: Environments,
    check: Callable[[list[ModelFacts]], None],
) -> ProgramScan:
    """Run the command as it is, and then on each runtime. `check` gets its models in between."""
    with closing(Trace(environments.workspace.new_path())) as trace:
        steps = _Steps(command, options, models, environments, trace)
        baseline, logs = steps.run_as_it_is()
        check([model.prepared.facts for model in models.all if model.prepared])
        runtimes = steps.prepare_runtimes(plan.under(options))
        runs = steps.run_on_each(runtimes, baseline)
        rows = steps.judge(runs)
    return ProgramScan(
        rows=rows,
        models=models,
        calls=trace.calls,
        baseline=baseline,
        baseline_logs=logs,
        notes=steps.notes,
    )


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


@dataclass
class _Steps:
    command: Command
    options: Options
    models: ProgramModels
    environments: Environments
    trace: Trace
    notes: list[str] = field(default_factory=list)
    # How long a later run may be silent.
    patience: float = 0
    # The baseline's loads and calls.
    events: int = 0

    def __post_init__(self) -> None:
        self._workspace = self.environments.workspace
        self._progress = self._workspace.progress

    def run_as_it_is(self) -> tuple[Environment, Path]:
        """Make the baseline's run, and return the program's own runtime and what it printed."""
        typed, timeout = command_line(self.command.words), self.options.timeout
        observer, logs, started = (
            Observer(self.models, self.trace.add),
            self._logs(),
            time.monotonic(),
        )
        silence = _Silence(timeout and HANG_FACTOR * timeout)
        self._progress.say(f"Running `{typed}` as it is, for the baseline")
        code = self.command.run(
            observer.serve, logs, must_stop=lambda: silence.has_lasted(observer.events)
        )
        self.patience = max(timeout or DEFAULT_TIMEOUT, HANG_FACTOR * (time.monotonic() - started))
        self.events = observer.events
        if code != 0 or observer.first is None:
            for line in last_lines(logs):
                self._progress.say(f"  | {line}")
            raise _unusable(typed, code)
        made = (
            f"{count(self.trace.calls.total(), 'call')} to {count(len(self.trace.calls), 'model')}"
        )
        self._progress.item("baseline", f"{made}, on onnxruntime {observer.first.version}")
        return own_runtime(observer.first, self.environments), logs

    def prepare_runtimes(self, plan: Plan) -> dict[Deployment, EnvironmentOrError]:
        deployments = [*plan.deployments, *plan.implied]
        runtimes = dict(
            zip(deployments, self.environments.prepare_all(deployments, None), strict=True)
        )
        for deployment in plan.implied:
            if isinstance(error := runtimes[deployment], UnavailableError):
                self.notes.append(f"{deployment.release} was not measured on Arm. {error}")
                del runtimes[deployment]
        return runtimes

    def run_on_each(
        self, runtimes: dict[Deployment, EnvironmentOrError], baseline: Environment
    ) -> list[ProgramRun | ProgramRow]:
        def run(deployment: Deployment) -> ProgramRun | ProgramRow:
            if isinstance(environment := runtimes[deployment], UnavailableError):
                result = without_a_probe(
                    deployment, environment, Rules(Rule(tolerance=FLOAT32_TOLERANCE))
                )
                self._progress.item(deployment.id, result.verdict)
                return ProgramRow(result)
            done = self._run_on(environment, baseline)
            found = done.judged(None)
            is_open = found.asks_for_repeats and found.verdict in ("ok", "unverified")
            self._progress.item(deployment.id, "made other calls" if is_open else found.verdict)
            return done

        title = f"Running it on {count(len(runtimes), 'runtime')}"
        return self._workspace.stage(title, run, list(runtimes), self.options.jobs or 1)

    def judge(self, runs: Sequence[ProgramRun | ProgramRow]) -> list[ProgramRow]:
        repeats_itself = None
        if any(run.judged(None).asks_for_repeats for run in runs if isinstance(run, ProgramRun)):
            self._progress.say("Running it as it is again, to see whether it repeats its own calls")
            repeats_itself = all(self._takes_its_own_path() for _ in range(_REPEATS))
        return [row_of(run, repeats_itself) if isinstance(run, ProgramRun) else run for run in runs]

    def _run_on(self, environment: Environment, baseline: Environment) -> ProgramRun:
        answerer = Answerer(environment, baseline, self.models, self.trace, self.environments.pool)
        logs, silence = self._logs(), _Silence(self.patience)
        most = HANG_FACTOR * self.events + _SPARE_CALLS

        def must_stop() -> bool:
            is_busy = answerer.begun > answerer.ended
            return silence.has_lasted(answerer.begun, is_busy=is_busy) or answerer.begun > most

        code = self.command.run(
            answerer.serve, logs, release=environment.build.version, must_stop=must_stop
        )
        course = Course(exit_code=code, has_hung=silence.is_over)
        return examined(answerer, course, logs, self.models, self.trace, self._workspace)

    def _takes_its_own_path(self) -> bool:
        route, silence = Route(self.trace), _Silence(self.patience)
        observer = Observer(self.models, route.add)
        self.command.run(
            observer.serve, self._logs(), must_stop=lambda: silence.has_lasted(observer.events)
        )
        return route.end() is None

    def _logs(self) -> Path:
        (folder := self._workspace.new_path()).mkdir()
        return folder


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
