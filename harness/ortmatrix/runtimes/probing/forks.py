"""Probes that are forked from a parent which has already imported the runtime."""

import os
import signal
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from ortmatrix.runtimes.probing.process import DiedError, KilledError, Probe
from ortmatrix.workspace.children import StoppedError

_PARENT_SECONDS = 120


class CannotForkError(Exception):
    """The runtime has started a thread, or the file system has no named pipes."""


class Parent:
    """A probe that only forks others.

    It never opens a model, so each child starts as a new process would be after its imports.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.children: set[Fork] = set()
        self.lock = threading.RLock()

    def ask(self, command: str, **arguments: object) -> dict[str, Any]:
        """Send the parent a command. Raises KilledError if it is gone."""
        with self.lock:
            if not self.probe.is_usable:
                raise KilledError
            try:
                return self.probe.ask(command, _PARENT_SECONDS, **arguments)
            except DiedError:
                raise KilledError from None

    def fork(self, folder: Path) -> "Fork":
        with ExitStack() as opened, self.lock:
            try:
                os.mkfifo(folder / "commands")
                os.mkfifo(folder / "answers")
            except OSError:
                raise CannotForkError from None
            # Neither open waits for the other end.
            both_ends = os.open(folder / "commands", os.O_RDWR)
            answers = os.open(folder / "answers", os.O_RDONLY | os.O_NONBLOCK)
            stdout = opened.enter_context(open(answers, "rb"))
            os.set_blocking(answers, True)
            try:
                pid = self.ask("fork", folder=folder)["pid"]
                stdin = opened.enter_context(open(folder / "commands", "wb"))
            finally:  # While we hold a reading end, a write to a dead child would block for ever.
                os.close(both_ends)
            if pid is None:
                raise CannotForkError
            opened.pop_all()
            self.children.add(child := Fork(self, pid, stdin, stdout))
            return child


class Fork:
    """A child of a `Parent`, with as much of `subprocess.Popen` as a probe needs."""

    def __init__(self, parent: Parent, pid: int, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._parent, self.pid = parent, pid
        self.stdin: IO[bytes] | None = stdin
        self.stdout: IO[bytes] | None = stdout
        self.returncode: Any = None

    def wait(self) -> int:
        with self._parent.lock:
            if self.returncode is None:
                try:
                    self.returncode = self._parent.ask("reap", pid=self.pid)["code"]
                except (KilledError, StoppedError):  # A child dies with its parent.
                    self.returncode = -signal.SIGKILL
                self._parent.children.discard(self)
        return int(self.returncode)
