"""One command's cache, scratch folder and child processes, cleaned up however it ends."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from ortmatrix.errors import UnavailableError
from ortmatrix.workspace.cache import Cache, recall, remember
from ortmatrix.workspace.children import Children
from ortmatrix.workspace.files import FileState, file_sha256
from ortmatrix.workspace.keys import cache_key
from ortmatrix.workspace.machine import machine_digest
from ortmatrix.workspace.paths import cache_folder
from ortmatrix.workspace.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
# A file written within one tick of a coarse clock could change again with the same timestamps.
_SETTLED_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Workspace:
    cache: Cache
    scratch: Path
    progress: Progress
    offline: bool
    children: Children = field(default_factory=Children)
    # What is to be closed before the scratch folder goes.
    closing: ExitStack = field(default_factory=ExitStack)
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _hashes: dict[Path, str] = field(default_factory=dict)
    _machine: str = field(default_factory=machine_digest)

    def new_path(self, suffix: str = "") -> Path:
        return self.scratch / f"{next(self._numbers)}{suffix}"

    def parallel(
        self, work: Callable[[Item], Result], items: Sequence[Item], jobs: int
    ) -> list[Result]:
        """Do the work on each item in threads, and return the results in order.

        An error or an interrupt stops every child process. An UnavailableError does not:
        it is raised once the other items are done.
        """
        with ThreadPoolExecutor(max(1, jobs)) as pool:
            try:
                futures = [pool.submit(work, item) for item in items]
                for future in as_completed(futures):
                    with suppress(UnavailableError):
                        future.result()
            except BaseException:
                self.children.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]

    def stage(
        self, title: str, work: Callable[[Item], Result], items: Sequence[Item], jobs: int
    ) -> list[Result]:
        """Run `parallel`, with progress shown under a title."""
        with self.progress.stage(title, len(items)) as advance:

            def counted(item: Item) -> Result:
                result = work(item)
                advance()
                return result

            return self.parallel(counted, items, jobs)

    def key(self, *parts: object) -> str:
        """Return the cache key for a result that depends on these parts."""
        return cache_key(parts, self.sha256, self._machine)

    def sha256(self, path: Path) -> str:
        """Return a file's hash, remembered for as long as nothing about the file changes."""
        changed = os.stat(path).st_ctime
        record = self.cache.fact("sha256", FileState.of(path.resolve()), changed)
        # Windows reports the time of creation, which says nothing about later writes.
        trusted = os.name == "posix" and time.time() - changed > _SETTLED_SECONDS
        if record in self._hashes:
            return self._hashes[record]
        if trusted and (known := recall(record, str)):
            return known
        digest = self._hashes[record] = file_sha256(path)
        if trusted:
            remember(record, digest)
        return digest


@contextmanager
def open_workspace(*, offline: bool = False, quiet: bool = False) -> Iterator[Workspace]:
    cache = Cache(cache_folder())
    with cache.scratch() as scratch:
        workspace = Workspace(
            cache=cache, scratch=scratch, progress=Progress(quiet=quiet), offline=offline
        )
        try:
            with workspace.progress.never_long_silent():
                yield workspace
        finally:
            workspace.children.stop()
            workspace.closing.close()
