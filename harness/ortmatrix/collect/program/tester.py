"""Running a program on its baseline, and then on other runtimes beside that."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.call_log import CallLog, CallSequence
from ortmatrix.collect.program.calls import SavedCall, saved
from ortmatrix.collect.program.command import Command, HookSettings
from ortmatrix.collect.program.engine_server import EngineServer
from ortmatrix.collect.program.kept_calls import as_model_test
from ortmatrix.collect.program.listener import Listener
from ortmatrix.collect.program.models import ProgramModels, cannot_compare
from ortmatrix.collect.program.printed import ending_of
from ortmatrix.collect.program.probe_sessions import BaselineSessions
from ortmatrix.collect.program.run_comparison import RunComparison
from ortmatrix.collect.program.watcher import Watcher
from ortmatrix.collect.tester import ModelTest, RuntimeTest, obstacle_of, runtime_facts
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.program_run import Divergence, ProgramRun, Repeats
from ortmatrix.judge.rows import Part
from ortmatrix.judge.thresholds import HANG_FACTOR
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT
from ortmatrix.runtimes.probing.protocol import Answer, Environment
from ortmatrix.wording import byte_size
from ortmatrix.workspace.usage import Usage

# A run that makes this many calls more than HANG_FACTOR times the baseline's may never end.
_SPARE_CALLS = 1000


class _IdleTimer:
    """Tells when a program has done nothing with its sessions for too long."""

    def __init__(self, limit: float | None) -> None:
        self.is_over = False
        self._limit, self._events, self._since = limit, 0, time.monotonic()

    def has_expired(self, events: int, *, is_busy: bool = False) -> bool:
        if is_busy or events != self._events:
            self._events, self._since = events, time.monotonic()
        self.is_over = self._limit is not None and time.monotonic() - self._since > self._limit
        return self.is_over


@dataclass(frozen=True)
class KeptRun:
    """What is kept of one run, for the report folder and for a cure."""

    logs: Path
    # By model: the call behind each sample.
    calls: dict[str, list[SavedCall]]
    # The last call before the run left the baseline's path.
    last_in_step: SavedCall | None

    def failing_call(self, part: Part) -> SavedCall | None:
        """Return the first call that shows a model's fault. None where the model does not load."""
        sample = part.first_bad_sample
        return None if sample is None else self.calls[part.name][sample]


class ProgramTester:
    def __init__(
        self,
        command: Command,
        settings: HookSettings,
        options: Options,
        models: ProgramModels,
        environments: Environments,
    ) -> None:
        """Make the baseline's run, with the hook set so."""
        self.settings, self._command, self._options, self._models = (
            settings,
            command,
            options,
            models,
        )
        self._workspace, self._pool = environments.workspace, environments.pool
        self._log = CallLog(self._workspace.new_path())
        self.watcher, self.logs = Watcher(models, self._log.add), self._new_logs()
        timeout, started = options.timeout, time.monotonic()
        idle = _IdleTimer(timeout and HANG_FACTOR * timeout)
        code = command.run(
            self.watcher, settings, self.logs, lambda _: idle.has_expired(self.watcher.events)
        )
        self.ending, self.seconds = ending_of(self.logs, code), time.monotonic() - started
        self._idle_limit = max(timeout or DEFAULT_TIMEOUT, HANG_FACTOR * self.seconds)

    def test(
        self, environment: Environment, baseline: Environment, settings: HookSettings
    ) -> tuple[RuntimeTest, KeptRun]:
        """Run the program on a runtime. `baseline` answers what its own run did not."""
        with closing(BaselineSessions(baseline, self._models, self._pool)) as sessions:
            comparison = RunComparison(self._log, sessions, self._workspace)
            listener: Listener = Watcher(self._models, comparison.add)
            if settings.is_engine:
                listener = EngineServer(environment, comparison, self._models, self._pool)
            logs, code, has_hung = self._run(listener, settings)
            tests, calls = self._model_tests(listener, comparison, environment, baseline)
        divergence, names = (
            self._divergence(comparison, listener),
            [m.name for m in self._models.all],
        )
        unchecked = sum(one.unchecked for one in comparison.models.values())
        run = ProgramRun(
            mode="engine" if settings.is_engine else "package",
            ending=ending_of(logs, code),
            has_hung=has_hung,
            calls=self._calls_of(listener),
            baseline_calls=self._calls_of(self.watcher),
            unchecked=unchecked + comparison.unreadable + listener.unsupported.total(),
            divergence=divergence,
            left_out=tuple(names[role] for role in comparison.sequence.left_out),
            made_anew=tuple(names[model.role] for model in listener.calls if model.is_made_anew),
            has_unseen_python=listener.has_unseen_python
            or not _has_imported(listener, settings, self.watcher),
        )
        obstacle = obstacle_of(listener.obstacle) if listener.obstacle else None
        facts = replace(
            runtime_facts(environment.deployment, environment.build), program=run, obstacle=obstacle
        )
        last = comparison.last_in_step if divergence else None
        kept = KeptRun(logs, calls, saved(*last, self._workspace) if last else None)
        return RuntimeTest(facts, environment, tests), kept

    def repeat(self, times: int) -> tuple[Repeats, Path]:
        """Run the baseline's command again, and return how that went and what it printed.

        One more run follows a run that makes other calls, to tell chance from a kept state.
        """
        calls, is_deterministic = list[dict[str, int]](), True
        while True:
            sequence = CallSequence(self._log)
            watcher = Watcher(self._models, sequence.add)
            logs, code, _ = self._run(watcher, self.settings, has_memory_limit=False)
            calls.append(self._calls_of(watcher))
            is_deterministic &= sequence.end() is None
            if code != 0 or len(calls) >= (times if is_deterministic else 2):
                ending = ending_of(logs, code)
                return Repeats(
                    ending=ending, is_deterministic=is_deterministic, calls=tuple(calls)
                ), logs

    def close(self) -> None:
        self._log.close()

    def _run(
        self, listener: Listener, settings: HookSettings, *, has_memory_limit: bool = True
    ) -> tuple[Path, int | None, bool]:
        """Return the folder of what it printed, its exit code, and whether it hung."""
        logs, idle = self._new_logs(), _IdleTimer(self._idle_limit)
        listener.idle_limit = self._idle_limit
        most_events = HANG_FACTOR * self.watcher.events + _SPARE_CALLS
        # In the engine mode, the limit is on the probes.
        memory = self._options.max_memory if has_memory_limit and not settings.is_engine else None

        def must_stop(usage: Usage) -> bool:
            if memory and usage.resident_bytes() > memory:
                listener.obstacle = UnavailableError(
                    f"The program was stopped at the memory limit of {byte_size(memory)}.",
                    "If it needs that much, raise --max-memory.",
                )
                listener.was_cut = True
            listener.was_cut |= listener.events > most_events
            return listener.was_cut or idle.has_expired(listener.events, is_busy=listener.is_busy)

        code = self._command.run(listener, settings, logs, must_stop)
        return logs, code, idle.is_over

    def _model_tests(
        self,
        listener: Listener,
        comparison: RunComparison,
        environment: Environment,
        baseline: Environment,
    ) -> tuple[dict[str, ModelTest], dict[str, list[SavedCall]]]:
        """Make a test of each model that was called, or that loads only on the baseline."""
        tests, calls = {}, {}
        for model, load in listener.loads.items():
            try:
                if load.failed:
                    if not (self.watcher.loads.get(model) or comparison.baseline.load(model)).ok:
                        continue
                    if model.prepared is None:
                        raise cannot_compare(model)
                elif not (model.prepared and comparison.of(model).kept):
                    continue
                self._models.restore(model)
                opening = Answer(load=load, placed=listener.placed.get(model))
                found = as_model_test(model, comparison.of(model), opening, environment, baseline)
                tests[model.name], calls[model.name] = found
            except OrtmatrixError as error:  # The program has changed the file, or memory ran out.
                listener.obstacle = listener.obstacle or UnavailableError(
                    error.problem, error.remedy
                )
        return tests, calls

    def _divergence(self, comparison: RunComparison, listener: Listener) -> Divergence | None:
        if (unexpected := comparison.sequence.end()) is None:
            return None
        model, call = self._models.all[unexpected.model].name, unexpected.call
        name, given, expected = unexpected.input_difference or (None, "", "")
        divergence = Divergence(
            model=model,
            call=call.number if call else self._calls_of(listener).get(model, 0) + 1,
            order=call.order if call else None,
            input=name,
            given=given,
            expected=expected,
        )
        if not comparison.had_other_outputs:
            return replace(divergence, cause="program")
        return (
            replace(divergence, cause="outputs")
            if isinstance(listener, EngineServer)
            else divergence
        )

    def _calls_of(self, listener: Listener) -> dict[str, int]:
        models = self._models.all
        return {models[role].name: number for role, number in listener.calls_by_role.items()}

    def _new_logs(self) -> Path:
        (folder := self._workspace.new_path()).mkdir()
        return folder


def _has_imported(listener: Listener, settings: HookSettings, baseline: Listener) -> bool:
    """Whether each Python imported the release that was meant, and no other copy."""
    for own, python in listener.pythons.items():
        layer = settings.layers.get(own)
        if own not in baseline.pythons or (layer and not python.imported.startswith(layer)):
            return settings.is_engine
    return True
