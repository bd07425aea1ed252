"""What this process tells the harness: messages appended to files of its own.

Files need no socket, which gevent, pytest-socket and a long TMPDIR would break, and they outlast a
crash. collect/program/journal.py reads them.
"""

from __future__ import annotations

import _thread
import itertools
import json
import os
import struct
import time
from typing import Any, Callable

# Whether the message is about a call; the sizes of its JSON and of the bytes that follow.
HEADER = struct.Struct("<?IQ")
# The harness deletes each file that it has read, and we stay at most this many files ahead.
FILE_BYTES, MOST_FILES = 32 << 20, 4
APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._number = self._written = 0
        self._begin()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def new_id(self) -> str:
        return f"{self._name}-{next(self._ids)}"

    def tell(self, message: dict[str, Any], body: bytes = b"") -> None:
        """Append a message. If the harness is gone, the program goes on without it."""
        text = json.dumps(message).encode()
        header = HEADER.pack(message["kind"] in ("call", "result"), len(text), len(body))
        data = memoryview(b"".join([header, text, body]))
        try:
            with self._lock:
                if self._written > FILE_BYTES:
                    self._number, self._written = self._number + 1, 0
                self._written += len(data)
                # Opened each time: a daemon closes every descriptor, and then reuses the numbers.
                file = os.open(self._path(self._number), APPEND, 0o600)
                try:
                    while data:
                        data = data[os.write(file, data) :]
                finally:
                    os.close(file)
            if self._number >= MOST_FILES:
                self._wait(lambda: not os.path.exists(self._path(self._number - MOST_FILES)))
        except OSError:
            pass

    def ask(
        self, message: dict[str, Any], body: bytes = b"", is_cancelled: Callable[[], bool] = bool
    ) -> tuple[dict[str, Any], bytes] | None:
        """Append a message, and wait for the harness's answer. None if none will come."""
        path = os.path.join(self._folder, "answers", message["id"])
        self.tell(message, body)
        self._wait(lambda: os.path.exists(path) or is_cancelled())
        try:
            with open(path, "rb") as file:
                said, body = json.loads(file.readline()), file.read()
            os.unlink(path)
        except OSError:
            return None
        return said, body

    def _begin(self) -> None:
        self._name = f"{os.getpid()}.{os.urandom(4).hex()}"
        self._ids, self._lock = itertools.count(), _thread.RLock()
        self._number = self._written = 0

    def _path(self, number: int) -> str:
        return f"{self._folder}/messages/{self._name}-{number}"

    def _wait(self, is_over: Callable[[], bool]) -> None:
        delay = 5e-5
        while not is_over() and os.access(self._folder, os.W_OK):
            time.sleep(delay)
            delay = min(1.3 * delay, 5e-3)
