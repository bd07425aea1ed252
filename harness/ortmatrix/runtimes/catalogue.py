"""The release lists: shipped with ortmatrix, and refreshed daily from the user's index."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import msgspec

from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.index import INDEX_SECONDS, Release, release_fetcher
from ortmatrix.runtimes.resolver import Resolver
from ortmatrix.runtimes.sources import Sources
from ortmatrix.wording import count
from ortmatrix.workspace.cache import recall, remember
from ortmatrix.workspace.paths import MATRIX
from ortmatrix.workspace.workspace import Workspace

SNAPSHOT = MATRIX / "releases.json"
_DAY = 24 * 3600
_RETRY_SECONDS = 3600
_STALE_MONTHS = 3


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
        self.sources = Sources(workspace)
        self.resolver = Resolver(workspace, self.sources)

    def releases(self, name: str) -> list[Release]:
        """Return every known release, ascending; yanked ones and pre-releases too."""
        if name not in self._lists:
            shipped, listed = self._snapshot.packages[name], self._refreshed(name)
            if listed and shipped[-1].version not in {release.version for release in listed}:
                self._note(
                    f"Your package index lists {count(len(listed), 'release')} of {name}. The "
                    "others are known from the shipped list, and cannot be installed from it."
                )
            known = [*listed, *shipped, *(r for r in listed if _is_as_full(r, shipped))]
            unique = {release.version: release for release in known}.values()
            self._lists[name] = sorted(unique, key=lambda r: release_order(r.version))
        return self._lists[name]

    def stable(self, name: str) -> list[Release]:
        releases = self.releases(name)
        return [r for r in releases if not r.yanked and not release_order(r.version).is_prerelease]

    def release(self, name: str, version: str) -> Release:
        known = (release for release in self.releases(name) if release.version == version)
        return next(known, Release(version=version))

    def versions(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Return, for each of these packages, the releases that a range can install, ascending."""
        known = (name for name in names if name in self._snapshot.packages)
        return {name: [release.version for release in self.stable(name)] for name in known}

    def download_size(self, name: str, release: Release) -> int:
        """Estimate a release's download, in bytes.

        Not every index gives sizes; the shipped list then has a near enough one.
        """
        shipped = {known.version: known.size for known in self._snapshot.packages[name]}
        return release.size or shipped.get(release.version) or max(shipped.values())

    @cached_property
    def _snapshot(self) -> Snapshot:
        return msgspec.json.decode(SNAPSHOT.read_bytes(), type=Snapshot)

    def _refreshed(self, name: str) -> list[Release]:
        settings = sorted(
            item for item in os.environ.items() if item[0].startswith(("UV_", "PIP_"))
        )
        record = self._workspace.cache.fact("releases", name, settings)
        last, now = recall(record, _Refresh) or _Refresh(0, 0, []), time.time()
        if self._workspace.offline:
            why = "Offline"
        elif 0 <= now - last.fetched < _DAY:
            return last.releases
        else:
            why = "The package index could not be reached, or lists none"
            if not 0 <= now - last.tried < _RETRY_SECONDS:
                fetched = self._fetch(name)
                last = _Refresh(now, now, fetched) if fetched else replace(last, tried=now)
                remember(record, last)
                if fetched:
                    return fetched
        day = max(self._snapshot.date, date.fromtimestamp(last.fetched or _DAY).isoformat())
        months = (date.today() - date.fromisoformat(day)).days // 30
        advice = (
            f" That is {months} months ago, so newer releases are probably missing. Scan once with "
            "access to your package index, or upgrade ortmatrix."
        )
        note = f"{why}: using the stored list of {name} releases, from {day}."
        self._note(note + advice if months >= _STALE_MONTHS else note)
        return last.releases

    def _note(self, text: str) -> None:
        self.notes.append(text)
        self._workspace.progress.say(text)

    def _fetch(self, name: str) -> list[Release]:
        found: list[Release] = []
        fetch = release_fetcher(name, self.sources, self._workspace.children)

        def ask() -> None:
            with suppress(Exception):  # However the index fails, the stored list serves.
                found.extend(fetch())

        # A thread, because a socket time-out does not bound an index that trickles.
        thread = threading.Thread(target=ask, daemon=True)
        thread.start()
        thread.join(INDEX_SECONDS)
        return list(found)


def _is_as_full(listed: Release, shipped: Iterable[Release]) -> bool:
    """Whether the index lists all the wheels that the shipped list has for a release.

    A mirror can hold only this machine's wheel, which says nothing of other platforms.
    """
    known = (release for release in shipped if release.version == listed.version)
    return listed.yanked or all(set(listed.wheels) >= set(release.wheels) for release in known)
