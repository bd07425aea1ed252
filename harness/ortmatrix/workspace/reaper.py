"""Ends the harness's child processes when the harness itself dies, however it dies.

It runs as a process of its own. Each line of its input is +PID for a child that has started, or
-PID for one that has ended. The input ends when the harness does. Windows uses job objects.
"""

import os
import signal
import sys


def kill_family(pid: int) -> None:
    """Kill a process that leads its own group, and all that it has started."""
    if sys.platform == "win32":
        raise NotImplementedError("Windows has no process groups to kill.")
    try:
        os.killpg(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):  # None of them is left.
        return


if __name__ == "__main__":
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        kill_family(pid)
