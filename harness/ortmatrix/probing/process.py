"""One probe process, and the pool that lets a start serve more than one question."""

import errno
import json
import os
import queue
import re
import shutil
import signal
import threading
from contextlib import suppress
from typing import Any

from ortmatrix.errors import UnavailableError
from ortmatrix.probing.launcher import Launcher
from ortmatrix.results.evidence import Outcome
from ortmatrix.wording import clip
from ortmatrix.workspace.children import StoppedError, cpu_seconds
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import Workspace

_PROBE_FAULT = 70
_START_SECONDS = 120
# Most answers come within this time, and need no look at the process.
_PROMPT_SECONDS = 0.1
# Of one core, over a time limit.
_BUSY_SHARE, _IDLE_SHARE = 0.9, 0.01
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
# Page faults dominate a load. glibc keeps freed memory, and asks for huge pages.
QUICK_LOADS = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432"
    ":glibc.malloc.trim_threshold=268435456:glibc.malloc.top_pad=16777216"
}


def probe_variables(tuning: dict[str, str] = QUICK_LOADS) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith(_SCRUBBED)} | _ALWAYS | tuning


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
    """Starts at once, and is waited for only when it is first asked something."""

    def __init__(self, launcher: Launcher, workspace: Workspace, tuning: dict[str, str]) -> None:
        self.launcher = launcher
        self.is_usable = True
        self.is_new = True
        # A model that has been open can leave values in memory that hide a later fault.
        self.has_held_a_model = False
        self._children, self._logged = workspace.children, 0
        self._folder = workspace.new_path()
        self._folder.mkdir()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        try:
            with (self._folder / "ortmatrix.log").open("wb") as log:
                self._process = self._children.start(
                    launcher.command, cwd=self._folder, env=probe_variables(tuning), log=log
                )
        except OSError as error:
            problem = f"{launcher.command[0]} cannot be started: {error.strerror}."
            raise BrokenRuntimeError(problem, "Run again to repair it.") from None
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, command: str, timeout: float, **arguments: object) -> dict[str, Any]:
        if self.is_new:
            self._await_start()
        if command == "open":  # What came before is about the import, or another model.
            self.new_log()
        assert self._process.stdin
        with suppress(OSError, ValueError):  # Its death shows in the answer.
            line = json.dumps({"command": command, **arguments}, default=str)
            self._process.stdin.write(line.encode() + b"\n")
            self._process.stdin.flush()
        return self._answer(timeout)

    def new_log(self) -> str:
        """What it has written to standard error since the last call."""
        with (self._folder / "ortmatrix.log").open("rb") as log:
            log.seek(self._logged)
            self._logged += len(text := log.read())
        return text.decode(errors="replace")

    def stop(self) -> None:
        self.is_usable = False
        self._children.end(self._process)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(_ANSWER_START) and line.endswith(b"\n"):
                    self._lines.put(line)
        self._lines.put(b"")

    def _await_start(self) -> None:
        self.is_new = False
        try:
            self._answer(self.launcher.patience(_START_SECONDS))
        except DiedError:
            if _ending(self._process.returncode) == "SIGILL":
                raise WrongCpuError from None
            raise _fault(self._log, _ending(self._process.returncode)) from None

    def _answer(self, timeout: float) -> dict[str, Any]:
        if (line := self._next_line(timeout)) is None:
            self._end()
            message = f"no answer within {timeout:g} s"
            raise DiedError(Outcome(status="timeout", error_type="Timeout", message=message))
        if not line:
            raise self._death()
        said = json.loads(line)
        self.is_usable &= not said.get("spent")
        return dict(said["answer"])

    def _next_line(self, timeout: float) -> bytes | None:
        """Wait until the probe has worked or idled that long. Waiting for a core does not count."""
        with suppress(queue.Empty):
            return self._lines.get(timeout=min(timeout, _PROMPT_SECONDS))
        start = last = cpu_seconds(self._process)
        while True:
            with suppress(queue.Empty):
                return self._lines.get(timeout=timeout)
            before, last = last, cpu_seconds(self._process)
            if last - start >= _BUSY_SHARE * timeout or last - before < _IDLE_SHARE * timeout:
                return None

    def _death(self) -> Exception:
        self._process.wait()
        self._end()
        ending = _ending(self._process.returncode)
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
        self._log = (self._folder / "ortmatrix.log").read_text(errors="replace")
        self.stop()


class ProbePool:
    def __init__(self, workspace: Workspace, tuning: dict[str, str] = QUICK_LOADS) -> None:
        self.workspace = workspace
        self._tuning = tuning
        self._idle: list[Probe] = []
        self._most_idle = usable_cores() + 1
        self._lock = threading.Lock()

    def take(self, launcher: Launcher, *, to_run: bool) -> Probe:
        """A model runs only in a process that has never held another."""
        with self._lock:
            fitting = [p for p in self._idle if p.launcher == launcher]
            fitting = [p for p in fitting if not (to_run and p.has_held_a_model)]
            if fitting:
                self._idle.remove(fitting[-1])
                return fitting[-1]
        return self.start(launcher)

    def start(self, launcher: Launcher) -> Probe:
        return Probe(launcher, self.workspace, self._tuning)

    def give_back(self, probe: Probe) -> None:
        if not probe.is_usable:
            return probe.stop()
        with self._lock:
            self._idle.append(probe)
            used = [idle for idle in self._idle if not idle.is_new]
            for oldest in used[: -self._most_idle]:
                self._idle.remove(oldest)
                oldest.stop()
        return None

    def empty(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().stop()


def _last_line(log: str) -> str:
    return log.strip().rpartition("\n")[2].strip()


def _fault(log: str, ending: str) -> Exception:
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(number).lower() in log.lower():
            return OSError(number, os.strerror(number))
    if "executable stack" in log:
        return UnavailableError(
            "This release asks for an executable stack, which this system refuses.",
            "Scan it in a container with glibc 2.40 or older.",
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


def _ending(code: int) -> str:
    if -code in list(signal.Signals):
        return signal.Signals(-code).name
    return f"exit code {code:#x}" if code > 255 else f"exit code {code}"
