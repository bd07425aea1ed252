"""Puts trials to runtimes, a limited number at once, and remembers the answers."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ortmatrix.errors import UnavailableError
from ortmatrix.runtimes.probing.control import control_problem, control_trial, forget_canary
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.process import BrokenRuntimeError, KilledError, out_of_memory
from ortmatrix.runtimes.probing.protocol import Answer, Build, Environment, Trial
from ortmatrix.runtimes.probing.store import Store
from ortmatrix.workspace.workspace import Workspace

DEFAULT_TIMEOUT = 120.0
Result = TypeVar("Result")


class Slots:
    """Room for so many probes at once. The models of a folder share it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._free, self._queue = threading.Semaphore(size), threading.Lock()

    @contextmanager
    def occupied(self, number: int) -> Iterator[None]:
        with self._queue:
            for _ in range(number):
                self._free.acquire()
        try:
            yield
        finally:
            self._free.release(number)


@dataclass(frozen=True)
class Ledger:
    """What a prober has learnt so far. Entries are only ever added."""

    answers: dict[str, Answer] = field(default_factory=dict)
    builds: set[Build] = field(default_factory=set)
    # The keys of the answers that depended on this machine's load, memory or locales.
    host_bound: set[str] = field(default_factory=set)
    # Seen to run a trivial model.
    sound: set[Build] = field(default_factory=set)


@dataclass(frozen=True)
class Prober:
    pool: ProbePool
    slots: Slots = field(default_factory=lambda: Slots(1))
    timeout: float = DEFAULT_TIMEOUT
    max_memory: int | None = None
    # The user's own limit. The default follows the free memory, and so can be part of no key.
    is_memory_chosen: bool = False
    store: Store | None = None
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def workspace(self) -> Workspace:
        return self.pool.workspace

    @property
    def jobs(self) -> int:
        return self.slots.size

    def for_experiments(self) -> "Prober":
        """Return a prober that stores nothing: no later scan needs an experiment's outputs."""
        return replace(self, store=None, ledger=Ledger())

    def key(self, environment: Environment, *question: object) -> str:
        self.ledger.builds.add(environment.build)
        limits = self.timeout, self.is_memory_chosen and self.max_memory
        return self.workspace.key(environment.identity, limits, question)

    def ask_all(
        self, environment: Environment, trials: Sequence[Trial], lanes: int = 1
    ) -> list[Answer]:
        """Answer many loads. They are small, and so are stored as one record."""
        key = self.key(environment, trials)
        if stored := self.store and self.store.recall(key, list[Answer]):
            return stored

        def answer(share: Sequence[Trial]) -> list[Answer]:
            return [self._unstored(environment, trial) for trial in share]

        shares = self.workspace.parallel(answer, [trials[n::lanes] for n in range(lanes)], lanes)
        answers = [shares[n % lanes][n // lanes] for n in range(len(trials))]
        if not all(one.is_repeatable for one in answers):
            self.ledger.host_bound.add(key)
        elif self.store:
            self.store.remember(key, answers)
        return answers

    def ask(self, environment: Environment, trial: Trial) -> Answer:
        key, answers = self.key(environment, trial), self.ledger.answers
        if key not in answers and self.store and (stored := self.store.get(key)):
            answers[key] = stored
        if key not in answers:
            answer = self.drive(environment, trial, LiveSession.complete)
            self._rule_out_a_broken_environment(environment, answer)
            self.adopt(environment, trial, answer)
        return answers[key]

    def adopt(self, environment: Environment, trial: Trial, answer: Answer) -> None:
        """Take this as the trial's answer."""
        key = self.key(environment, trial)
        self.ledger.answers[key] = answer
        if not answer.is_repeatable:
            self.ledger.host_bound.add(key)
        elif self.store:
            self.store.put(key, answer)

    def drive(
        self, environment: Environment, trial: Trial, work: Callable[[LiveSession], Result]
    ) -> Result:
        """Open the trial's model for `work`. If the probe is killed, it gets one turn alone."""
        try:
            for slots in (1, self.slots.size):
                with suppress(KilledError), self.slots.occupied(slots):
                    live = LiveSession(self.pool, environment, trial, self.timeout, self.max_memory)
                    try:
                        return work(live)
                    finally:
                        live.abandon()
                self.pool.empty()
            raise out_of_memory()
        except UnavailableError as error:
            self.ledger.host_bound.add(self.key(environment, trial))
            if isinstance(error, BrokenRuntimeError):
                forget_canary(environment)
            raise
        finally:
            trial.model.require_unchanged()

    def _unstored(self, environment: Environment, trial: Trial) -> Answer:
        key, answers = self.key(environment, trial), self.ledger.answers
        if key not in answers:
            answers[key] = self.drive(environment, trial, LiveSession.complete)
        return answers[key]

    def _rule_out_a_broken_environment(self, environment: Environment, answer: Answer) -> None:
        """Check that a trivial model runs, before one that loads and never runs is blamed."""
        ran_nothing = answer.runs and all(run.run.failed for run in answer.runs)
        if (
            not ran_nothing
            or not environment.canary_record
            or environment.build in self.ledger.sound
        ):
            return
        control = self.drive(environment, control_trial(self.workspace), LiveSession.complete)
        if problem := control_problem(control):
            self.ledger.host_bound.add(self.key(environment))
            forget_canary(environment)
            raise BrokenRuntimeError(
                f"Its environment is damaged, and runs no model: {problem}.",
                "Run again to have it built anew.",
            )
        self.ledger.sound.add(environment.build)
