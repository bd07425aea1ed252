"""Puts trials to runtimes. A crash or a hang costs the one trial that caused it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.errors import UnavailableError
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.launch import Launch, launch
from ortmatrix.probing.protocol import Answer, Build, Environment, Trial
from ortmatrix.probing.store import Store
from ortmatrix.workspace.workspace import Workspace

DEFAULT_TIMEOUT = 120.0


class Prober:
    def __init__(
        self,
        workspace: Workspace,
        *,
        jobs: int = 1,
        timeout: float = DEFAULT_TIMEOUT,
        store: Store | None = None,
    ) -> None:
        self.workspace = workspace
        self.jobs = jobs
        self.timeout = timeout
        self.builds_asked: set[Build] = set()
        # False once an answer has depended on the host's load, memory or locales.
        self.is_repeatable = True
        self._store = store
        self._answers: dict[str, Answer] = {}
        self._slots = threading.Semaphore(jobs)
        self._queue = threading.Lock()

    @property
    def trials_answered(self) -> int:
        return len(self._answers)

    def for_experiments(self) -> "Prober":
        """One that stores nothing: such outputs can be large, and no later scan needs them."""
        return Prober(self.workspace, jobs=self.jobs, timeout=self.timeout)

    def ask_one(self, environment: Environment, trial: Trial) -> Answer:
        return self.ask(environment, [trial])[0]

    def ask(self, environment: Environment, trials: Sequence[Trial]) -> list[Answer]:
        self.builds_asked.add(environment.build)
        keys = [trial.key(environment) for trial in trials]
        for key in keys:
            if key not in self._answers and self._store and (stored := self._store.get(key)):
                self._answers[key] = stored
        new = {k: trial for k, trial in zip(keys, trials, strict=True) if k not in self._answers}
        try:
            self._measure(environment, list(new.values()))
        except UnavailableError:
            self.is_repeatable = False
            raise
        return [self._answers[key] for key in keys]

    def _measure(self, environment: Environment, pending: list[Trial]) -> None:
        has_died = killed = False
        while pending:
            launched = self._launch(environment, pending, alone=killed)
            pending = pending[len(launched.finished) :]
            if not pending:
                return
            if launched.was_killed:
                if killed and not launched.finished:
                    raise UnavailableError(
                        "The probe was killed twice, as happens when the system is out of memory.",
                        "Free some memory, or scan on a larger machine.",
                    )
                killed = True
            # A death counts only in a fresh process: an earlier trial can have corrupted memory.
            elif not launched.finished and (has_died or launched.ended.timed_out):
                phase = "run" if "load" in launched.unfinished and pending[0].inputs else "load"
                line = launched.unfinished | {phase: launched.death(self.timeout)}
                self._record(environment, pending.pop(0), line, None)
            else:
                has_died = launched.ended.code != 0

    def _launch(self, environment: Environment, trials: list[Trial], *, alone: bool) -> Launch:
        outputs = [self.workspace.new_path(".outputs") for _ in trials]
        pairs = list(zip(trials, outputs, strict=True))
        steps = [trial.as_step(environment.provider, path) for trial, path in pairs]
        try:
            with self._occupying(self.jobs if alone else 1):
                launched = launch(environment.command, steps, self.workspace, timeout=self.timeout)
        finally:
            for subject in {trial.subject.digest: trial.subject for trial in trials}.values():
                subject.require_unchanged()
        for (trial, path), line in zip(pairs, launched.finished, strict=False):
            self._record(environment, trial, line, path)
        return launched

    def _record(
        self, environment: Environment, trial: Trial, line: dict[str, Any], outputs: Path | None
    ) -> None:
        answer = msgspec.convert(line, Answer)
        if outputs and answer.accepted:
            answer = replace(answer, outputs=Bundle.at(outputs))
        key = trial.key(environment)
        self._answers[key] = answer
        if not answer.is_repeatable:
            self.is_repeatable = False
        elif self._store:
            self._store.put(key, answer)

    @contextmanager
    def _occupying(self, slots: int) -> Iterator[None]:
        with self._queue:
            for _ in range(slots):
                self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release(slots)
