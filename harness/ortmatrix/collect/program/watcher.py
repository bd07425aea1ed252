"""A run in which the program's imported onnxruntime answers, and each call is only seen."""

from collections.abc import Callable

from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.journal import Journal, Message
from ortmatrix.collect.program.listener import Listener
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.evidence.table import Outcome
from ortmatrix.runtimes.probing.process import ending_name
from ortmatrix.runtimes.probing.protocol import Reply

# The exit codes of a process that a signal ended, as a shell gives them, start above this.
_SIGNALLED = 128


class Watcher(Listener):
    def __init__(self, models: ProgramModels, on_call: Callable[[Call], None]) -> None:
        super().__init__(models, on_call)
        # The session options that a probe could not repeat.
        self.unknown_options: dict[str, None] = {}
        self._sessions: dict[str, ProgramModel] = {}
        # By id: the loads and calls that have begun and not ended.
        self._loading: set[str] = set()
        self._calling: dict[str, tuple[Message, bytes]] = {}

    def take(self, message: Message, body: bytes, journal: Journal) -> None:
        if message.kind == "call" and message.session in self._sessions:
            self.events += 1
            self._calling[message.id] = message, body
        elif message.kind == "result" and message.id in self._calling:
            self._end_call(message.id, Reply(message.outcome, message.seconds, body))
        elif message.kind == "open":
            self.events += 1
            self._sessions[message.id] = self.models.opened_by(
                message, body, self._sessions.values()
            )[0]
            self._loading.add(message.id)
            self.unknown_options |= dict.fromkeys(message.unsupported)
            journal.answer(message, {})
        elif message.kind == "load" and message.id in self._loading:
            self._loading.remove(message.id)
            self.note_load(self._sessions[message.id], message.outcome)
        else:
            super().take(message, body, journal)

    def end(self, exit_code: int | None) -> None:
        """Count a load or a call that never ended as a crash or a hang, if the program failed."""
        if exit_code == 0 or self.was_cut:
            return
        if exit_code is None:
            message = f"no answer within {self.idle_limit:.0f} s"
            outcome = Outcome(status="timeout", error_type="Timeout", message=message)
        else:
            has_died = exit_code > _SIGNALLED
            how = f" with {ending_name(_SIGNALLED - exit_code)}" if has_died else ""
            outcome = Outcome(status="crash", error_type="Crash", message=f"the process died{how}")
        for name in self._loading:
            self.loads[self._sessions[name]] = outcome
        for name, (call, _) in list(self._calling.items()):
            # Another thread's call can be under way when a program exits of its own accord.
            if call.caller or exit_code is None or exit_code > _SIGNALLED:
                self._end_call(name, Reply(outcome, self.idle_limit))

    def _end_call(self, name: str, reply: Reply) -> None:
        call, inputs = self._calling.pop(name)
        if reply.run.status != "skipped":
            self.note_call(self._sessions[call.session], call, inputs, reply)
