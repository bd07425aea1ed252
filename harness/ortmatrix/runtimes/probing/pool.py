"""The probes of one command: each start of a runtime serves as many questions as it safely can.

A model runs only in a process that never held another, since leftovers in memory can hide a fault.
On Linux that process is forked from a parent which has imported the runtime.
"""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ortmatrix.runtimes.probing.forks import CannotForkError, Parent
from ortmatrix.runtimes.probing.launcher import Launcher
from ortmatrix.runtimes.probing.process import LOG, BrokenRuntimeError, Probe, probe_variables
from ortmatrix.runtimes.probing.watchdog import Watchdog
from ortmatrix.workspace.children import Process
from ortmatrix.workspace.machine import usable_cores, usable_memory
from ortmatrix.workspace.workspace import Workspace

# Page faults dominate a load. glibc keeps freed memory, and asks for huge pages.
QUICK_LOADS = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_threshold=33554432"
    ":glibc.malloc.trim_threshold=268435456:glibc.malloc.top_pad=16777216"
)
# Idle parents take at most a tenth of the memory.
_MOST_PARENTS, _MEMORY_FOR_A_PARENT = 24, 10 * 60_000_000


class ProbePool:
    def __init__(
        self, workspace: Workspace, tuning: str = QUICK_LOADS, *, may_fork: bool = True
    ) -> None:
        self.workspace = workspace
        self._tuning, self._may_fork = tuning, may_fork
        self._idle: list[Probe] = []
        self._most_idle = usable_cores() + 1
        # The most recently used one last. None for a runtime that cannot be forked.
        self._parents: dict[Launcher, Parent | None] = {}
        self._lock = threading.Lock()
        self._watchdog = Watchdog()

    def take(self, launcher: Launcher, *, to_run: bool) -> Probe:
        """Return an idle probe, or a new one. One `to_run` a model has never held another."""
        with self._lock:
            fitting = [p for p in self._idle if p.launcher == launcher]
            fitting = [p for p in fitting if not (to_run and p.has_held_a_model)]
            if fitting:
                self._idle.remove(fitting[-1])
                return fitting[-1]
        return self.start(launcher)

    def start(self, launcher: Launcher) -> Probe:
        while parent := self._parent_for(launcher):
            with parent.lock:
                if parent.probe.is_usable:
                    try:
                        return self._probe(launcher, partial(self._fork, parent))
                    except CannotForkError:
                        self._parents[launcher] = None
                        parent.probe.stop()
        return self._new_process(launcher)

    def warm(self, launcher: Launcher) -> None:
        """Begin to import the runtime, without waiting for it."""
        if not self._parent_for(launcher):
            self.give_back(self._new_process(launcher))

    def give_back(self, probe: Probe) -> None:
        with self._lock:
            self._idle.append(probe)
            used = [idle for idle in self._idle if not idle.is_new]
            spare = used[: -self._most_idle] if probe.is_usable else [probe]
            self._idle = [idle for idle in self._idle if idle not in spare]
        for idle in spare:
            idle.stop()

    def empty(self) -> None:
        with self._lock:
            spare, self._idle = self._idle, []
        for idle in spare:
            idle.stop()
        with self._lock:
            self._retire_parents(0)

    def _parent_for(self, launcher: Launcher) -> Parent | None:
        if not (self._may_fork and launcher.can_fork):
            return None
        with self._lock:
            if launcher in self._parents and self._parents[launcher] is None:
                return None
            parent = self._parents.pop(launcher, None)
            if not (parent and parent.probe.is_usable):
                self._retire_parents(min(_MOST_PARENTS, usable_memory() // _MEMORY_FOR_A_PARENT))
                parent = Parent(self._new_process(launcher))
            self._parents[launcher] = parent
            return parent

    def _retire_parents(self, kept: int) -> None:
        """Stop the idle ones among all but the latest."""
        for launcher, parent in list(self._parents.items())[: -kept or None]:
            if parent and parent.lock.acquire(blocking=False):
                if not parent.children:
                    del self._parents[launcher]
                    parent.probe.stop()
                parent.lock.release()

    def _fork(self, parent: Parent, folder: Path) -> Process:
        self.workspace.children.adopt(child := parent.fork(folder))
        return child

    def _new_process(self, launcher: Launcher) -> Probe:
        def start(folder: Path) -> Process:
            with (folder / LOG).open("ab") as log:
                try:
                    return self.workspace.children.start(
                        launcher.command,
                        cwd=folder,
                        env=probe_variables(self._tuning, launcher.tunables),
                        log=log,
                    )
                except OSError as error:
                    problem = f"{launcher.command[0]} cannot be started: {error.strerror}."
                    raise BrokenRuntimeError(problem, "Run again to repair it.") from None

        return self._probe(launcher, start)

    def _probe(self, launcher: Launcher, start: Callable[[Path], Process]) -> Probe:
        return Probe(launcher, self.workspace, self._watchdog, start)
