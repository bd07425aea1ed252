"""A probe that has imported its runtime, and holds no model, as the parent of other probes."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from typing import IO, Any

_SET_PARENT_DEATH_SIGNAL = 1
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


def die_with_parent() -> None:
    """Have a fork killed when its parent dies, since nobody else could tell how it ends."""
    if _LIBC:
        _LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def fork(folder: str) -> tuple[dict[str, Any], tuple[IO[bytes], IO[bytes]] | None]:
    """Return the answer and, in the child, its own streams. The harness holds their other ends."""
    if len(os.listdir("/proc/self/task")) > 1:  # Another thread's locks would never be released.
        return {"pid": None}, None
    commands = os.open(os.path.join(folder, "commands"), os.O_RDONLY)
    answers = os.open(os.path.join(folder, "answers"), os.O_WRONLY)
    parent, pid = os.getpid(), os.fork()
    if pid:
        os.setpgid(pid, pid)
        os.close(commands)
        os.close(answers)
        return {"pid": pid}, None
    die_with_parent()
    if os.getppid() != parent:
        os._exit(0)
    os.chdir(folder)
    log = os.open("ortmatrix.log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    return {}, (os.fdopen(commands, "rb"), os.fdopen(answers, "wb"))


def reap(pid: int) -> dict[str, Any]:
    """Wait for a child's end. The code is as Python's subprocess gives it."""
    status = os.waitpid(pid, 0)[1]
    return {"code": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)}
