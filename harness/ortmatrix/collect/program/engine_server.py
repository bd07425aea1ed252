"""A run in the engine mode: one runtime's probes answer every session of the program."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from ortmatrix.collect.program.journal import Journal, Message
from ortmatrix.collect.program.listener import Listener
from ortmatrix.collect.program.models import ProgramModel, ProgramModels, cannot_compare
from ortmatrix.collect.program.probe_sessions import open_live, signature_of
from ortmatrix.collect.program.run_comparison import RunComparison
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import CPU
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.process import KilledError, out_of_memory
from ortmatrix.runtimes.probing.protocol import Environment, is_host_fault
from ortmatrix.wording import listing, statement

# Sessions that can be answered at once.
_MOST_THREADS = 16
_MORE_MEMORY = "Raise --max-memory, or use smaller inputs."


@dataclass
class _Session:
    model: ProgramModel
    file: ModelFile
    # None while it is not open. A fork can go on using one that its parent has freed.
    live: LiveSession | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class EngineServer(Listener):
    def __init__(
        self,
        environment: Environment,
        comparison: RunComparison,
        models: ProgramModels,
        pool: ProbePool,
    ) -> None:
        super().__init__(models, comparison.add)
        self._environment, self._comparison, self._pool = environment, comparison, pool
        self._sessions: dict[str, _Session] = {}
        self._threads = ThreadPoolExecutor(_MOST_THREADS)
        self._working: list[Future[None]] = []

    def take(self, message: Message, body: bytes, journal: Journal) -> None:
        if message.unsupported:
            self._give_up(_cannot_pass_on(message.unsupported))
        if message.kind in ("open", "call", "close"):
            self.events += message.kind != "close"
            self._working.append(self._threads.submit(self._serve, message, body, journal))
        else:
            super().take(message, body, journal)

    @property
    def is_busy(self) -> bool:
        for work in [work for work in self._working if work.done()]:
            self._working.remove(work)
            work.result()
        return bool(self._working)

    def end(self, exit_code: int | None) -> None:
        if self.obstacle or exit_code is None:  # Nobody waits for a call that is still running.
            for session in self._sessions.values():
                if session.live:
                    session.live.abandon()
        self._threads.shutdown()
        if not self.obstacle and exit_code is not None:
            for work in self._working:
                work.result()
            for session in self._sessions.values():
                self._close(session)

    def _serve(self, message: Message, body: bytes, journal: Journal) -> None:
        try:
            if self.obstacle:
                raise self.obstacle
            if message.kind == "open":
                journal.answer(message, self._open(message, body))
            elif message.kind == "call":
                self._call(message, body, journal)
            elif message.id in self._sessions:
                self._close(self._sessions[message.id])
        except (UnavailableError, KilledError) as error:
            obstacle = self._give_up(
                error if isinstance(error, UnavailableError) else out_of_memory()
            )
            journal.answer(message, {"unavailable": obstacle.problem})

    def _give_up(self, error: UnavailableError) -> UnavailableError:
        self.obstacle = self.obstacle or error
        return self.obstacle

    def _open(self, message: Message, body: bytes) -> dict[str, object]:
        opened = self.models.opened_by(message, body, list(self.loads))
        session = self._sessions[message.id] = _Session(*opened)
        model, live = session.model, self._live(session)
        self.note_load(model, load := live.opening.load)
        if load.failed:
            return {"error": load}
        if model.prepared is None:
            raise cannot_compare(model)
        # JavaScript tells only the names of the inputs and outputs.
        if self._environment.deployment.package.ecosystem == "pypi":
            signature = signature_of(live, model)
        else:
            signature = self._comparison.baseline.signature(model)
        providers = list(dict.fromkeys([self._environment.deployment.provider, CPU]))
        return {"signature": signature, "providers": providers}

    def _call(self, message: Message, inputs: bytes, journal: Journal) -> None:
        session = self._sessions[message.session]
        with session.lock:
            reply = self._live(session).call(message.names, message.options, inputs)
            if is_host_fault(reply.run):
                raise UnavailableError(statement(reply.run.message), _MORE_MEMORY)
            # Noted first, so that the calls of two sessions keep the program's order.
            if not message.options.get("terminate"):
                self.note_call(session.model, message, inputs, reply)
            journal.answer(message, {} if reply.run.ok else {"error": reply.run}, reply.outputs)

    def _live(self, session: _Session) -> LiveSession:
        if session.live is None:
            session.live = open_live(session.model, session.file, self._environment, self._pool)
        return session.live

    def _close(self, session: _Session) -> None:
        with session.lock:
            live, session.live = session.live, None
            if live and (ending := live.close()).failed:
                message = f"{ending.message} (as the session was freed)"
                self.loads[session.model] = replace(ending, message=message)
            if live and live.opening.placed:
                self.placed[session.model] = live.opening.placed


def _cannot_pass_on(names: list[str]) -> UnavailableError:
    return UnavailableError(
        f"The program uses {listing(names)}, which ortmatrix cannot pass on to another runtime.",
        "Leave that out of this run, or use `ortmatrix record` and scan the recorded calls.",
    )
