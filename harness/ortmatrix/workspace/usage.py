"""The CPU time and the memory that a child process and its descendants use."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ortmatrix.workspace.children import Process

if TYPE_CHECKING:
    import psutil

# Finding descendants means reading the machine's whole process table.
_RELIST_SECONDS = 0.25


@dataclass(eq=False, slots=True)
class Usage:
    process: Process
    # A browser has children, and on Windows a virtualenv's Python is only a launcher.
    has_children: bool
    _family: "list[psutil.Process]" = field(default_factory=list)
    _listed_at: float = float("-inf")

    def cpu_seconds(self) -> float:
        import psutil

        seconds = 0.0
        for member in self._members():
            with suppress(psutil.Error):
                seconds += sum(member.cpu_times()[:2])
        return seconds

    def resident_bytes(self) -> int:
        """Return the memory in use, less what is shared: each process maps the same files."""
        import psutil

        total = 0
        for member in self._members():
            with suppress(psutil.Error):
                size = member.memory_info()
                total += size.rss - getattr(size, "shared", 0)
        return total

    def _members(self) -> "list[psutil.Process]":
        import psutil

        if time.monotonic() - self._listed_at > _RELIST_SECONDS:
            self._listed_at = time.monotonic()
            with suppress(psutil.Error):
                parent = psutil.Process(self.process.pid)
                children = parent.children(recursive=True) if self.has_children else []
                self._family = [parent, *children]
        return self._family
