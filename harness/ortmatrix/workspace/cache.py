"""The cache folder: its layout, the runs that are using it, and freeing it."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from ortmatrix.workspace.files import digest_of, write_atomically

Record = TypeVar("Record")
MAX_ENTRY_BYTES = 256 << 20
# This file appears in an environment's folder once it is completely built.
MARKER = "ready"
_SECTIONS = ("environments", "results", "facts")


@dataclass(frozen=True)
class Section:
    name: str
    entries: int
    bytes: int


@dataclass(frozen=True)
class Cache:
    folder: Path

    @property
    def _root(self) -> Path:
        # Our own subfolder, so that pruning deletes nothing else in a folder that the user chose.
        return self.folder / "ortmatrix-v1"

    @property
    def environments(self) -> Path:
        return self._root / "environments"

    @property
    def results(self) -> Path:
        return self._root / "results"

    @property
    def installers(self) -> Path:
        return self._root / "installers"

    @property
    def bytecode(self) -> Path:
        """Where a user's program keeps its compiled modules while ortmatrix runs it."""
        return self._root / "facts" / "bytecode"

    def fact(self, *key: object) -> Path:
        """Return the cache file for one small value, such as a release list or a file's hash."""
        return self._root / "facts" / digest_of(*key)

    def use(self, path: Path, kind: type[Record]) -> Record | None:
        self.touch(path)
        return recall(path, kind)

    def touch(self, path: Path) -> None:
        """Update the last-used time of an entry, or of the environment that contains the file."""
        environments = self.environments
        within = (folder for folder in path.parents if folder.parent == environments)
        with suppress(OSError):
            os.utime(next((folder / MARKER for folder in within), path))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a folder for one run. While it is held, `prune` leaves the cache alone."""
        try:
            with self._cache_lock():
                self._clear_dead_runs()
                folder = Path(tempfile.mkdtemp(prefix="", dir=self._root / "scratch"))
                lease = FileLock(folder / "lease")
                lease.acquire()
        except OSError:  # A read-only cache still serves what it holds.
            folder = Path(tempfile.mkdtemp(prefix="ortmatrix-"))
            lease = FileLock(folder / "lease")
        try:
            yield folder
        finally:
            lease.release()
            shutil.rmtree(folder, ignore_errors=True)

    def has_run(self, scratch_name: str) -> bool:
        """Whether the run that got this scratch folder is still going."""
        return (self._root / "scratch" / scratch_name).exists()

    def usage(self) -> list[Section]:
        return [_measure(self._root / name) for name in _SECTIONS]

    def prune(self, only: str | None = None, older_than_days: float | None = None) -> bool:
        """Delete the entries that match the filters. If a run is active, only return False."""
        with self._cache_lock():
            if self._clear_dead_runs():
                return False
            # Moved first, so that an interrupted prune leaves no half-deleted environment.
            doomed = Path(tempfile.mkdtemp(dir=self._root / "scratch"))
            entries = [
                e
                for name in _SECTIONS
                if only in (None, name)
                for e in (self._root / name).glob("*")
            ]
            for number, entry in enumerate(entries):
                if older_than_days is None or _days_unused(entry) > older_than_days:
                    entry.rename(doomed / str(number))
            self._clear_dead_runs()
        return True

    def _cache_lock(self) -> FileLock:
        (self._root / "scratch").mkdir(parents=True, exist_ok=True)
        return FileLock(self._root / "gate")

    def _clear_dead_runs(self) -> int:
        """Remove what killed runs left behind, and count the runs that are alive."""
        alive = 0
        for folder in filter(Path.is_dir, (self._root / "scratch").iterdir()):
            try:
                with suppress(FileNotFoundError), FileLock(folder / "lease", timeout=0):
                    pass
            except (Timeout, PermissionError):
                alive += 1
            else:
                shutil.rmtree(folder, ignore_errors=True)
        return alive


def _days_unused(entry: Path) -> float:
    marked = entry / MARKER if (entry / MARKER).exists() else entry
    return (time.time() - marked.lstat().st_mtime) / (24 * 3600)


def _measure(folder: Path) -> Section:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                size += os.lstat(os.path.join(parent, name)).st_size
    return Section(folder.name, len(list(folder.glob("*"))), size)


def write_record(path: Path, record: object) -> None:
    body = msgspec.json.encode(record).decode()
    write_atomically(path, f"{digest_of(body)}\n{body}")


def remember(path: Path, record: object) -> None:
    """Store a record, ignoring write errors: a full or read-only cache only costs time."""
    with suppress(OSError, UnicodeError):
        write_record(path, record)


def recall(path: Path, kind: type[Record]) -> Record | None:
    """Return a stored record, or None if it is absent or damaged."""
    try:
        checksum, _, body = path.read_bytes().decode().partition("\n")
        return msgspec.json.decode(body, type=kind) if checksum == digest_of(body) else None
    except (OSError, UnicodeError, msgspec.DecodeError):
        return None
