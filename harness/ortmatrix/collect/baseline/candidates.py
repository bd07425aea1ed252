"""Which releases can stand as a default baseline, and as its witness."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from packaging.tags import platform_tags

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment, released
from ortmatrix.evidence.session import DEFAULT_SESSION, Setting
from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.interpreters import tags_of
from ortmatrix.runtimes.probing.protocol import Environment
from ortmatrix.runtimes.selectors import DEFAULT_FROM, PRIMARY

# As little as can go wrong. A race or a buffer reused wrongly must not set the standard.
STEADY: dict[str, Setting] = {"threads": 1, "mem_reuse": False}
# A regression often lasts for two or three minors, so a nearer release could share it.
_WITNESS_DISTANCE = 3


class Candidates:
    def __init__(self, environments: Environments, selected: Sequence[Deployment]) -> None:
        self._environments = environments
        plain = (replace(one, session=DEFAULT_SESSION) for one in selected)
        self._selected = list(dict.fromkeys(plain))
        # A release that was wanted could not be installed, so a later scan may choose another.
        self.were_limited = False
        self._has_announced = False

    def for_baseline(self) -> Iterator[Environment]:
        """Yield the newest release that can be had, and then the selected ones, newest first."""
        newest = next(self._prepared(reversed(self.releases)), None)
        if newest:
            yield newest
        others = [one for one in self._selected if not newest or one != newest.deployment]
        yield from self._prepared(sorted(others, key=_fitness, reverse=True))

    def for_witness(self, version: str) -> Iterator[Environment]:
        """Yield the releases that could witness a baseline of this version, the best first."""
        own, releases = release_order(version), self.releases[::-1]
        if releases and release_order(releases[0].version) > own:
            yield from self._prepared(releases[:1])
        older = [one for one in releases if release_order(one.version) < own]
        distant = [
            one
            for one in older
            if release_order(one.version).minor <= own.minor - _WITNESS_DISTANCE
        ]
        selected = [one for one in distant if one in self._selected]
        # A nearer release is better than none, where nothing else is at hand.
        yield from self._prepared(selected[:1] or distant[:1] or older[-1:])
        if selected and selected[0] != distant[0]:  # It can be too old for the model.
            yield from self._prepared(distant[:1])

    def prepared(self, release: Deployment) -> Environment | None:
        """Return the environment of one of several releases that a search may need."""
        environments, workspace = self._environments, self._environments.workspace
        if not environments.is_built(release):
            if self.were_limited:
                return None
            if not (self._has_announced or workspace.offline):
                workspace.progress.say("Downloading a few more releases, about 25 MB each")
            self._has_announced = True
        try:
            with workspace.progress.hushed():
                return environments.prepare(release)
        except UnavailableError:
            self.were_limited = True
            return None

    @cached_property
    def releases(self) -> list[Deployment]:
        """The releases for this machine, oldest first. Offline, only those that are at hand."""
        environments, platforms = self._environments, set(platform_tags())
        found = [
            released(ONNXRUNTIME, release.version)
            for release in environments.catalogue.stable(ONNXRUNTIME.name)
            if release_order(release.version) >= DEFAULT_FROM
            if any(tag.platform in platforms for tag in tags_of(release))
        ]
        if not environments.workspace.offline:
            return found
        return [one for one in found if environments.is_built(one) or one.version == self._primary]

    @cached_property
    def _primary(self) -> str | None:
        """The version of the plain package that is installed beside ortmatrix."""
        with suppress(UnavailableError):
            build = self._environments.prepare(PRIMARY).build
            return build.version if build.package == ONNXRUNTIME.name else None
        return None

    def _prepared(self, deployments: Iterable[Deployment]) -> Iterator[Environment]:
        """Yield those that can be had. The installed release serves if the index fails."""
        environments = self._environments
        for deployment in deployments:
            is_published = deployment == released(ONNXRUNTIME, deployment.version)
            # After one failed installation, each further one could take as long.
            can_install = not (self.were_limited or environments.workspace.offline)
            if can_install or not is_published or environments.is_built(deployment):
                try:
                    yield environments.prepare(deployment)
                    continue
                except UnavailableError:
                    self.were_limited |= is_published
            if is_published and deployment.version == self._primary:
                yield environments.prepare(PRIMARY)


def _fitness(deployment: Deployment) -> tuple[object, ...]:
    """Rank a runtime as a baseline: this machine's CPU wheel first, and then the newest."""
    return not deployment.cpu, deployment.package == ONNXRUNTIME, release_order(deployment.version)
