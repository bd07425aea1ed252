"""Child processes that never outlive the command."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_WATCH_SECONDS = 0.25


class StoppedError(Exception):
    """The command is ending, so a worker's child has no answer worth keeping."""


@dataclass(frozen=True)
class Ended:
    code: int
    output: str
    timed_out: bool

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()


class Children:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._stopped = False

    def run(
        self,
        command: Sequence[str | Path],
        *,
        timeout: float,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        advance: Callable[[], object] = lambda: None,
    ) -> Ended:
        """Run to the end, or until `advance()` has not changed for `timeout` seconds."""
        with self._lock:
            if self._stopped:
                raise StoppedError
            # A session of its own: Ctrl-C must reach only us, or it would look like a crash.
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            self._running.add(process)
        with process:
            try:
                output, timed_out = _watch(process, timeout, advance)
            finally:
                _kill(process)
                with self._lock:
                    self._running.discard(process)
        if self._stopped:
            raise StoppedError
        return Ended(process.returncode, output.decode(errors="replace"), timed_out)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for process in self._running:
                _kill(process)


def _watch(
    process: subprocess.Popen[bytes], timeout: float, advance: Callable[[], object]
) -> tuple[bytes, bool]:
    seen, since = advance(), time.monotonic()
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_WATCH_SECONDS)[0], False
        if (now := advance()) != seen:
            seen, since = now, time.monotonic()
        elif time.monotonic() - since > timeout:
            _kill(process)
            return process.communicate()[0], True


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is not None:
        return
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
