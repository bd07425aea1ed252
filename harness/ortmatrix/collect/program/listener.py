"""What the harness notes of any run of a program, whichever runtime answers its sessions."""

import threading
from collections import Counter
from collections.abc import Callable

from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.journal import Journal, Message
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.table import Outcome
from ortmatrix.runtimes.installed import ProgramPython
from ortmatrix.runtimes.probing.protocol import Reply


class Listener:
    """Takes a run's messages. A Watcher and an EngineServer each add those about sessions."""

    def __init__(self, models: ProgramModels, on_call: Callable[[Call], None]) -> None:
        self.models, self._on_call = models, on_call
        # By the file of its own onnxruntime: each Python that imported one.
        self.pythons: dict[str, ProgramPython] = {}
        self.loads: dict[ProgramModel, Outcome] = {}
        self.calls: Counter[ProgramModel] = Counter()
        self.calls_by_role: Counter[int] = Counter()
        # By model: the provider that took each node, where a probe tells that.
        self.placed: dict[ProgramModel, tuple[tuple[str, str], ...]] = {}
        # The parts of the API that could not be passed on, with how often each was used.
        self.unsupported: Counter[str] = Counter()
        # It started a Python that had no hook; or a shell, of whose children we cannot know that.
        self.has_unseen_python = self.has_shell = False
        self.obstacle: UnavailableError | None = None
        # We stopped it for our own reasons, and not because it hung.
        self.was_cut = False
        # The seconds without a load or a call after which it is stopped.
        self.idle_limit = 0.0
        # How many loads and calls have begun.
        self.events = 0
        self._lock = threading.Lock()

    def take(self, message: Message, body: bytes, journal: Journal) -> None:
        if message.python:
            self.pythons.setdefault(message.python.own, message.python)
        elif message.kind == "unsupported":
            self.unsupported.update(message.unsupported)
        self.has_unseen_python |= message.kind == "unseen"
        self.has_shell |= message.kind == "shell"

    @property
    def is_busy(self) -> bool:
        """Whether the program is waiting for us."""
        return False

    def end(self, exit_code: int | None) -> None:
        """Settle what was still going on. The exit code is None if the program was stopped."""

    def note_load(self, model: ProgramModel, load: Outcome) -> None:
        """One that succeeds counts: onnxruntime itself tries again when a provider is missing."""
        if load.ok or model not in self.loads:
            self.loads[model] = load

    def note_call(self, model: ProgramModel, call: Message, inputs: bytes, reply: Reply) -> None:
        with self._lock:
            self.calls[model] += 1
            self.calls_by_role[model.role] += 1
            numbers = self.calls_by_role[model.role], self.calls.total()
            self._on_call(
                Call(model, *numbers, call.names, call.options, inputs, reply, call.caller)
            )
