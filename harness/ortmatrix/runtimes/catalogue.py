"""The release lists: shipped with ortmatrix, and refreshed daily from the user's index."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import msgspec

from ortmatrix.paths import MATRIX
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.index import INDEX_SECONDS, Release, fetch_releases, index_url, is_on_npm
from ortmatrix.workspace.cache import recall, remember
from ortmatrix.workspace.workspace import Workspace

SNAPSHOT = MATRIX / "releases.json"
_DAY = 24 * 3600
_RETRY_SECONDS = 3600


@dataclass(frozen=True)
class Snapshot:
    date: str
    packages: dict[str, list[Release]]


@dataclass(frozen=True)
class _Refresh:
    tried: float
    fetched: float
    releases: list[Release]


class Catalogue:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lists: dict[str, list[Release]] = {}
        self.notes: list[str] = []

    def releases(self, name: str) -> list[Release]:
        """Every known release, ascending; yanked ones and pre-releases too."""
        if name not in self._lists:
            known = [*self._snapshot.packages[name], *self._refreshed(name)]
            unique = {release.version: release for release in known}.values()
            self._lists[name] = sorted(unique, key=lambda r: release_order(r.version))
        return self._lists[name]

    def stable(self, name: str) -> list[Release]:
        releases = self.releases(name)
        return [r for r in releases if not r.yanked and not release_order(r.version).is_prerelease]

    def download_size(self, name: str, release: Release) -> int:
        """Not every index gives sizes; the shipped list then has a near enough one."""
        shipped = {known.version: known.size for known in self._snapshot.packages[name]}
        return release.size or shipped.get(release.version) or max(shipped.values())

    @cached_property
    def _snapshot(self) -> Snapshot:
        return msgspec.json.decode(SNAPSHOT.read_bytes(), type=Snapshot)

    def _refreshed(self, name: str) -> list[Release]:
        record = self._workspace.cache.fact("releases", name, is_on_npm(name) or index_url())
        last, now = recall(record, _Refresh) or _Refresh(0, 0, []), time.time()
        if self._workspace.offline:
            why = "Offline"
        elif 0 <= now - last.fetched < _DAY:
            return last.releases
        else:
            why = "The package index could not be reached"
            if not 0 <= now - last.tried < _RETRY_SECONDS:
                fetched = self._fetch(name)
                last = _Refresh(now, now, fetched) if fetched else replace(last, tried=now)
                remember(record, last)
                if fetched:
                    return fetched
        day = max(self._snapshot.date, date.fromtimestamp(last.fetched or _DAY).isoformat())
        self.notes.append(f"{why}: using the stored list of {name} releases, from {day}.")
        self._workspace.progress.say(self.notes[-1])
        return last.releases

    def _fetch(self, name: str) -> list[Release]:
        found: list[Release] = []

        def ask() -> None:
            with suppress(Exception):  # However the index fails, the stored list serves.
                found.extend(fetch_releases(name, self._workspace.children))

        # A thread, because a socket time-out does not bound an index that trickles.
        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        thread.join(INDEX_SECONDS)
        return list(found)
