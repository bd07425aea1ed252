"""One probe process, and what its ending means."""

import errno
import json
import os
import re
import shutil
import signal
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.table import Outcome
from ortmatrix.evidence.versions import EXECUTABLE_STACK
from ortmatrix.runtimes.probing.launcher import Launcher
from ortmatrix.runtimes.probing.watchdog import Watch, Watchdog
from ortmatrix.wording import clip
from ortmatrix.workspace.children import Process, StoppedError
from ortmatrix.workspace.usage import Usage
from ortmatrix.workspace.workspace import Workspace

_PROBE_FAULT = 70
_START_SECONDS = 120
_ANSWER_START = b'{"answer":'
_KILLED_BY_OTHERS = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP")
# Each of these can change a verdict, or make another package answer.
_SCRUBBED = (
    "ORT_", "ALLOW_RELEASED_ONNX_OPSET_ONLY", "PYTHON", "NODE_OPTIONS", "NODE_PATH", "QEMU_",
)  # fmt: skip
_ALWAYS = {
    "ORT_DISABLE_TELEMETRY": "1",
    # NumPy only carries bytes here; its thread pool would take time to start.
    "OPENBLAS_NUM_THREADS": "1",
}
LOG = "ortmatrix.log"


def probe_variables(*tunables: str) -> dict[str, str]:
    """Return a probe's variables. The user's own settings of glibc come last, and so win."""
    joined = ":".join(filter(None, (*tunables, os.environ.get("GLIBC_TUNABLES"))))
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_SCRUBBED)}
    return kept | _ALWAYS | {"GLIBC_TUNABLES": joined}


class DiedError(Exception):
    """The process crashed or hung over a command."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


class KilledError(Exception):
    """Something else ended the process, as the system does when memory runs out."""


class BrokenRuntimeError(UnavailableError):
    """The environment fails whatever the model."""


class WrongCpuError(UnavailableError):
    """The release uses instructions that the CPU lacks. That is its own failure, not the host's."""

    outcome = Outcome(
        status="crash", error_type="Crash", message="the process died with SIGILL as it started"
    )

    def __init__(self) -> None:
        super().__init__(
            "The release dies as it is imported: it uses instructions this CPU lacks (SIGILL).",
            "Use another release.",
        )


class Probe:
    """One probe process. It starts at once, and is waited for only when it is first asked."""

    def __init__(
        self,
        launcher: Launcher,
        workspace: Workspace,
        watchdog: Watchdog,
        start: Callable[[Path], Process],
    ) -> None:
        self.launcher = launcher
        self.is_usable = True
        self.is_new = True
        # A model that has been open can leave values in memory that hide a later fault.
        self.has_held_a_model = False
        self.max_memory: int | None = None
        self._children, self._logged = workspace.children, 0
        self._folder = Path(
            tempfile.mkdtemp(prefix="probe-", dir=launcher.folder or workspace.scratch)
        )
        self._remove_folder = weakref.finalize(self, shutil.rmtree, self._folder, True)
        self._watchdog = watchdog
        (self._folder / LOG).touch()
        self._process = start(self._folder)
        self._usage = Usage(self._process, has_children=not launcher.can_fork)

    def ask(self, command: str, timeout: float, **arguments: object) -> dict[str, Any]:
        line = json.dumps({"command": command, **arguments}, default=str).encode()
        if self.is_new:
            self._await_start()
        if command == "open":  # What came before is about the import, or another model.
            self.new_log()
        return self.exchange(line + b"\n", b"", timeout)[0]

    def exchange(self, line: bytes, body: bytes, timeout: float) -> tuple[dict[str, Any], bytes]:
        """Send a command's line and the bytes that follow it, and return the same of the answer."""
        watch = Watch(self._usage, timeout, self.max_memory)
        self._watchdog.begin(watch)
        try:
            said = self._said(line, body)
        finally:
            self._watchdog.end(watch)
        if watch.outcome:
            self._end()
            raise DiedError(watch.outcome)
        if said is None:
            raise self._death()
        return said

    def new_log(self) -> str:
        """Return what it has written to standard error since the last call."""
        if os.stat(self._folder / LOG).st_size == self._logged:
            return ""
        with (self._folder / LOG).open("rb") as log:
            log.seek(self._logged)
            self._logged += len(text := log.read())
        return text.decode(errors="replace")

    def stop(self) -> None:
        self.is_usable = False
        self._children.end(self._process)
        assert self._process.stdout
        self._process.stdout.close()
        self._remove_folder()

    def _said(self, line: bytes, body: bytes) -> tuple[dict[str, Any], bytes] | None:
        """Return None if the process ends before its answer is whole."""
        commands, answers = self._process.stdin, self._process.stdout
        assert commands and answers
        with suppress(OSError, ValueError):  # Its death shows in the answer.
            commands.write(line)
            commands.write(body)
            commands.flush()
        while not answers.closed and (line := answers.readline()).endswith(b"\n"):
            if line.startswith(_ANSWER_START):
                said = json.loads(line)
                self.is_usable &= not said.get("spent")
                body = answers.read(size := said.get("size", 0))
                return (said["answer"], body) if len(body) == size else None
        return None

    def _await_start(self) -> None:
        self.is_new = False
        try:
            self.exchange(b"", b"", self.launcher.time_limit(_START_SECONDS))
        except DiedError:
            if ending_name(self._process.returncode) == "SIGILL":
                raise WrongCpuError from None
            raise _fault(self._log, ending_name(self._process.returncode)) from None

    def _death(self) -> Exception:
        self._process.wait()
        self._end()
        ending = ending_name(self._process.returncode)
        if self._children.are_stopped:
            return StoppedError()
        if ending in _KILLED_BY_OTHERS:
            return KilledError()
        if self._process.returncode == _PROBE_FAULT:
            return _fault(self._log, ending)
        said = f": {clip(_last_line(self._log), 500)}" if self._log.strip() else ""
        message = f"the process died with {ending}{said}"
        return DiedError(Outcome(status="crash", error_type="Crash", message=message))

    def _end(self) -> None:
        self._log = (self._folder / LOG).read_text(errors="replace")
        self.stop()


def _last_line(log: str) -> str:
    return log.strip().rpartition("\n")[2].strip()


def _fault(log: str, ending: str) -> Exception:
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(number).lower() in log.lower():
            return OSError(number, os.strerror(number))
    if "executable stack" in log:
        return UnavailableError(
            "This release asks for an executable stack, which this system refuses.",
            f"Set GLIBC_TUNABLES={EXECUTABLE_STACK}, or scan in a container with glibc 2.40.",
        )
    if re.search("MemoryError|bad_alloc|[Mm]emory allocation|failed to map segment", log):
        return out_of_memory()
    if "No module named 'onnxruntime'" in log:
        return BrokenRuntimeError("onnxruntime is not installed there.", "Install it there.")
    detail = clip(_last_line(log), 300) or f"it ended with {ending}"
    return BrokenRuntimeError(
        f"The runtime does not work on this machine: {detail}.",
        "Run again to have it built anew, or try another machine.",
    )


def out_of_memory() -> UnavailableError:
    return UnavailableError(
        "This machine ran out of memory, or the probe was killed twice.",
        "Free some, raise the limit, lower --jobs, or use smaller inputs.",
    )


def ending_name(code: int) -> str:
    if -code in list(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code:#x}" if code > 255 else f"exit code {code}"
