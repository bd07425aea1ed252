"""Kills a probe that passes its time or memory limit, so that its reader can simply block."""

import threading
import time
from dataclasses import dataclass, field

from ortmatrix.evidence.table import MEMORY_LIMIT, Outcome
from ortmatrix.wording import byte_size
from ortmatrix.workspace.children import kill_family
from ortmatrix.workspace.usage import Usage

_TICK_SECONDS = 0.025
_MOST_IDLE_TICKS = 40
# Most answers come within this time, and need no look at the process.
_PROMPT_SECONDS = 0.1
# Of one core, over a time limit.
_BUSY_SHARE, _IDLE_SHARE = 0.9, 0.01


@dataclass(eq=False, slots=True)
class Watch:
    """One wait for an answer."""

    usage: Usage
    timeout: float
    max_memory: int | None
    # Why it was killed.
    outcome: Outcome | None = None
    _since: float = field(default_factory=time.monotonic)
    _worked: list[float] = field(default_factory=list)

    def breach(self) -> Outcome | None:
        if (waited := time.monotonic() - self._since) < _TICK_SECONDS:
            return None
        limit = self.max_memory
        if limit and self.usage.resident_bytes() > limit:
            message = f"it was stopped at the memory limit of {byte_size(limit)}"
            return Outcome(status="error", error_type=MEMORY_LIMIT, message=message)
        if waited >= (self.timeout if self._worked else min(self.timeout, _PROMPT_SECONDS)):
            self._since = time.monotonic()
            self._worked.append(self.usage.cpu_seconds())
            if self._has_used_its_time():
                message = f"no answer within {self.timeout:g} s"
                return Outcome(status="timeout", error_type="Timeout", message=message)
        return None

    def _has_used_its_time(self) -> bool:
        """Whether it has worked or idled that long. Waiting for a core does not count."""
        if len(self._worked) < 2:
            return False
        start, (before, last) = self._worked[0], self._worked[-2:]
        is_idle = last - before < _IDLE_SHARE * self.timeout
        return is_idle or last - start >= _BUSY_SHARE * self.timeout


class Watchdog:
    def __init__(self) -> None:
        self._watches: set[Watch] = set()
        self._lock = threading.Lock()
        self._is_awake = False

    def begin(self, watch: Watch) -> None:
        with self._lock:
            self._watches.add(watch)
            if not self._is_awake:
                self._is_awake = True
                threading.Thread(target=self._patrol, daemon=True).start()

    def end(self, watch: Watch) -> None:
        with self._lock:
            self._watches.discard(watch)

    def _patrol(self) -> None:
        idle = 0
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                watches = list(self._watches)
                if (idle := 0 if watches else idle + 1) > _MOST_IDLE_TICKS:
                    self._is_awake = False
                    return
            for watch in watches:
                if outcome := watch.breach():
                    self._kill(watch, outcome)

    def _kill(self, watch: Watch, outcome: Outcome) -> None:
        with self._lock:
            if watch in self._watches:  # Its answer can have come meanwhile.
                self._watches.remove(watch)
                watch.outcome = outcome
                kill_family(watch.usage.process.pid)
