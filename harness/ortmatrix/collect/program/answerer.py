"""A run in which one runtime answers every session of the program."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from ortmatrix.collect.program.call_log import CallLog, PathCheck
from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.channel import Line
from ortmatrix.collect.program.comparison import CallComparison
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import CPU, WEB
from ortmatrix.evidence.session import session_of
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.model_file import ModelFile, as_shipped
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.prober import DEFAULT_TIMEOUT
from ortmatrix.runtimes.probing.process import DiedError, KilledError, out_of_memory
from ortmatrix.runtimes.probing.protocol import Environment, Reply, Trial, is_host_fault
from ortmatrix.wording import listing


def under_session_of(model: ProgramModel, environment: Environment) -> Environment:
    """Apply the program's session options, but for those that the user has overruled."""
    settings = model.session.as_dict()
    if environment.deployment.package.name == WEB.name:  # It is measured on one thread.
        settings = {key: value for key, value in settings.items() if "threads" not in key}
    session = session_of(settings | environment.session.as_dict())
    return replace(environment, deployment=replace(environment.deployment, session=session))


class Answerer:
    def __init__(
        self,
        environment: Environment,
        baseline: Environment,
        models: ProgramModels,
        log: CallLog,
        pool: ProbePool,
    ) -> None:
        self.environment, self.baseline = environment, baseline
        self.path = PathCheck(log)
        self.comparisons: dict[ProgramModel, CallComparison] = {}
        self.calls: Counter[ProgramModel] = Counter()
        # The last call on the baseline's path, whose outputs can have led off it.
        self.last_on_path: tuple[Call, Reply] | None = None
        self.obstacle: UnavailableError | None = None
        # How many loads and calls have begun, and how many of them have ended.
        self.begun = self.ended = 0
        self._models, self._log, self._pool = models, log, pool
        self._order = itertools.count()
        self._lock = threading.Lock()

    def serve(self, line: Line) -> None:
        with ExitStack() as stack:
            try:
                self._serve(line, stack)
                return
            except (UnavailableError, KilledError) as error:
                obstacle = error if isinstance(error, UnavailableError) else out_of_memory()
        self.obstacle = self.obstacle or obstacle
        line.answer({"unavailable": obstacle.problem})
        for _ in line.messages():
            line.answer({"unavailable": obstacle.problem})

    def _serve(self, line: Line, stack: ExitStack) -> None:
        with self._working():
            _require_none(line.opening.unsupported)
            model, file = self._models.opened_on(line)
            sides = _Sides(model, file, self.environment, self.baseline, self._pool, stack)
            comparison = self._opened(model, sides, line)
        for message, inputs in line.messages():
            _require_none(message.unsupported)
            with self._working():
                assert comparison
                reply = sides.ours.call(message.names, message.options, inputs)
                line.answer({} if reply.run.ok else {"error": reply.run}, reply.outputs)
                with self._lock:
                    self.calls[model] += 1
                    numbers = self.calls[model], next(self._order)
                self._compare(
                    Call(model, *numbers, message.names, message.options, inputs, reply),
                    sides,
                    comparison,
                )
        if comparison and comparison.load and comparison.load.ok:
            if (ending := sides.ours.close()).failed:
                ending = replace(ending, message=f"{ending.message} (as the session was freed)")
            comparison.placed = comparison.placed or sides.ours.opening.placed
            comparison.load = comparison.load if ending.ok else ending

    def _opened(self, model: ProgramModel, sides: "_Sides", line: Line) -> CallComparison | None:
        load, comparison = sides.ours.opening.load, None
        if load.failed and model.load is None:
            model.load = sides.theirs.opening.load
        if load.ok or (model.load and model.load.ok):
            if model.prepared is None:
                raise UnavailableError(
                    f"ortmatrix cannot compare {model.name}: {model.problem}",
                    "Open the model by its path, with its weights in its own folder.",
                )
            comparison = self.comparisons.setdefault(
                model, CallComparison(model.prepared.rules, self._pool.workspace)
            )
            comparison.load = (
                comparison.load if comparison.load and comparison.load.failed else load
            )
        providers = list(dict.fromkeys([self.environment.deployment.provider, CPU]))
        line.answer(
            {"signature": sides.signature(), "providers": providers} if load.ok else {"error": load}
        )
        return comparison

    def _compare(self, call: Call, sides: "_Sides", comparison: CallComparison) -> None:
        self.path.add(call)
        # Both sessions of a random model have one seed, and must see the same calls to draw alike.
        is_random = call.model.prepared and call.model.prepared.is_random
        theirs = None if is_random else self._log.answer_to(call)
        theirs = theirs or sides.baseline_answer(call)
        comparison.add(call, theirs)
        if theirs and self.path.unexpected is None:
            self.last_on_path = call, theirs

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock:
            self.begun += 1
        try:
            yield
        finally:
            with self._lock:
                self.ended += 1


def _require_none(unsupported: list[str]) -> None:
    if unsupported:
        raise UnavailableError(
            f"The program uses {listing(unsupported)}, which ortmatrix cannot pass on to another "
            "runtime.",
            "Leave that out of this run, or use `ortmatrix record` and scan the recorded calls.",
        )


class _Sides:
    """One session of the program: on the runtime, and when that is needed on the baseline too."""

    def __init__(
        self,
        model: ProgramModel,
        file: ModelFile,
        environment: Environment,
        baseline: Environment,
        pool: ProbePool,
        stack: ExitStack,
    ) -> None:
        self._model, self._baseline, self._pool, self._stack = model, baseline, pool, stack
        self._trial = Trial(model=file, seed=model.seed, is_live=True)
        self._is_python = environment.deployment.package.ecosystem == "pypi"
        self.ours = self._open(environment)

    @cached_property
    def theirs(self) -> LiveSession:
        prepared = self._model.prepared
        if prepared and self._model.is_intact:  # The program can have deleted its own file by now.
            self._trial = replace(self._trial, model=as_shipped(prepared.model))
        return self._open(self._baseline)

    def baseline_answer(self, call: Call) -> Reply | None:
        reply = self.theirs.call(call.names, call.options, call.inputs)
        is_an_answer = reply.run.ok or (
            reply.run.status == "error" and not is_host_fault(reply.run)
        )
        return reply if is_an_answer and self.theirs.opening.load.ok else None

    def signature(self) -> dict[str, Any]:
        """Return the model's ports and metadata. JavaScript tells only their names."""
        side = self.ours if self._is_python else self.theirs
        with suppress(DiedError):
            if side.opening.load.ok:
                return side.ask("signature")
        raise UnavailableError(f"The inputs and outputs of {self._model.name} could not be read.")

    def _open(self, environment: Environment) -> LiveSession:
        prober = self._model.prepared and self._model.prepared.prober
        limits = (prober.timeout, prober.max_memory) if prober else (DEFAULT_TIMEOUT, None)
        live = LiveSession(
            self._pool, under_session_of(self._model, environment), self._trial, *limits
        )
        self._stack.callback(live.abandon)
        return live
