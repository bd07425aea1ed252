"""Child processes that never outlive the command.

Each leads a process group, which is killed as a whole. A reaper does that if the harness itself is
killed. On Windows, a job object does both.
"""

import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from ortmatrix.workspace import reaper

# Each child gets its own process group: if Ctrl-C reached it, that would look like a crash.
_OWN_GROUP: dict[str, Any]
if sys.platform == "win32":
    from ortmatrix.workspace.windows_jobs import CREATE_SUSPENDED, enclose
    from ortmatrix.workspace.windows_jobs import kill_family as kill_family

    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | CREATE_SUSPENDED}
else:
    from ortmatrix.workspace.reaper import kill_family as kill_family

    _OWN_GROUP = {"start_new_session": True}

Stream = IO[bytes] | int | None


class Process(Protocol):
    pid: int
    returncode: Any
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None

    def wait(self) -> int: ...


class StoppedError(Exception):
    """The command is shutting down, so the child process's result must be discarded."""


@dataclass(frozen=True)
class Ended:
    code: int
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()


class Children:
    def __init__(self) -> None:
        self.are_stopped = False
        self._lock = threading.Lock()
        self._running: set[Process] = set()
        self._reaper: subprocess.Popen[bytes] | None = None

    def start(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        log: Stream = subprocess.STDOUT,
    ) -> "subprocess.Popen[bytes]":
        """Start a child process. A stream that is None is inherited from this process."""
        with self._lock:
            if self.are_stopped:
                raise StoppedError
            pipes: dict[str, Any] = {"stdin": stdin, "stdout": stdout}
            process = subprocess.Popen(command, cwd=cwd, env=env, stderr=log, **pipes, **_OWN_GROUP)
            if sys.platform == "win32":
                enclose(process)
                self._running.add(process)
            else:
                self._watch(process)
            return process

    def adopt(self, process: Process) -> None:
        """Track a process that one of our children has forked, so that it is killed too."""
        with self._lock:
            self._watch(process)

    def end(self, process: Process) -> None:
        """Kill a child and all that it has started, which can outlive it."""
        with self._lock:
            if process in self._running:
                self._running.remove(process)
                kill_family(process.pid)
                self._tell_reaper(f"-{process.pid}")
        process.wait()
        with suppress(OSError):
            if process.stdin:
                process.stdin.close()

    def run(
        self,
        command: Sequence[str | Path],
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
    ) -> Ended:
        """Run to the end, or kill it after `timeout` seconds."""
        process = self.start(command, env=env)
        alarm = threading.Timer(timeout, self.end, [process])
        alarm.daemon = True
        alarm.start()
        try:
            assert process.stdout
            with process.stdout:
                output = process.stdout.read()
            process.wait()
        finally:
            alarm.cancel()
            self.end(process)
        if self.are_stopped:
            raise StoppedError
        return Ended(process.returncode, output.decode(errors="replace"))

    def stop(self) -> None:
        with self._lock:
            self.are_stopped = True
            running = list(self._running)
        for process in running:
            self.end(process)
        with self._lock:
            if self._reaper:
                self._reaper.communicate()
                self._reaper = None

    def _watch(self, process: Process) -> None:
        self._running.add(process)
        self._reaper = self._reaper or subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **_OWN_GROUP,
        )
        self._tell_reaper(f"+{process.pid}")

    def _tell_reaper(self, line: str) -> None:
        if self._reaper and self._reaper.stdin:
            with suppress(OSError):  # Somebody has killed it, and the command can still finish.
                self._reaper.stdin.write(f"{line}\n".encode())


def kill_marked(variable: str, value: str) -> None:
    """Kill each process with this environment variable value, even one that left its group."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(variable) == value:
                process.kill()
