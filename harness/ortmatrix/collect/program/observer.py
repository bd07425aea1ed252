"""A run in which the program's own onnxruntime answers, and each call is only seen."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable

from ortmatrix.collect.program.calls import Call
from ortmatrix.collect.program.channel import Line, Opening
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.runtimes.probing.protocol import Reply


class Observer:
    def __init__(self, models: ProgramModels, on_call: Callable[[Call], None]) -> None:
        # The first session that loaded, which tells the program's Python and release.
        self.first: Opening | None = None
        self.unsupported: dict[str, None] = {}
        self.calls: Counter[ProgramModel] = Counter()
        self.events = 0
        self._models, self._on_call = models, on_call
        self._order = itertools.count()
        self._lock = threading.Lock()

    def serve(self, line: Line) -> None:
        model, _ = self._models.opened_on(line)
        model.load = model.load or line.opening.load
        self.first = self.first or (line.opening if line.opening.load.ok else None)
        self.unsupported |= dict.fromkeys(line.opening.unsupported)
        self.events += 1
        line.answer({})
        for message, body in line.messages():
            self.events += 1
            if message.unsupported:
                self.unsupported |= dict.fromkeys(message.unsupported)
                continue
            with self._lock:
                self.calls[model] += 1
                numbers = self.calls[model], next(self._order)
            inputs, outputs = body[: message.size], body[message.size :]
            reply = Reply(message.run, message.seconds, outputs)
            call = Call(model, *numbers, message.names, message.options, inputs, reply)
            self._on_call(call._replace(caller=message.caller))
