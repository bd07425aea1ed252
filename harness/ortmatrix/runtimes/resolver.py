"""Asking uv which versions pip would install on some other Python and platform.

Nothing is built or run. uv is given only names and versions, never a file of the user's: it
builds an editable project even under --no-build.
"""

import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.runtimes.index import usable_places
from ortmatrix.runtimes.sources import Places, Sources
from ortmatrix.workspace.cache import remember
from ortmatrix.workspace.workspace import Workspace

_DAY = 24 * 3600
_RESOLVE_SECONDS = 180
_MOST_LEFT_OUT = 20
# Of this machine's settings of uv, only those that reach an index say anything of the target.
_OTHER_SETTING = re.compile(
    r"UV_(?!INDEX_\w+_(USERNAME|PASSWORD)|HTTP_|INSECURE|KEYRING|.*(TLS|CERT))"
)
# uv's words for a package that pip would build, or find in an index that the project names.
_NOT_TO_BE_HAD = re.compile(
    r"Wheels are required for `([\w.-]+)`|([\w.-]+) was not found in the (?:package|provided)"
    r"|there is no version of ([\w.-]+)\S*==\S+\+"
)


@dataclass(frozen=True, kw_only=True)
class Question:
    python: str
    # One of uv's target triples.
    platform: str
    requirements: tuple[str, ...]
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    # What is there already, and stays unless a requirement needs another version.
    installed: Mapping[str, str] = field(default_factory=dict, hash=False)
    with_dependencies: bool = True


@dataclass(frozen=True)
class Resolution:
    # By package. None if the requirements cannot be installed together there.
    versions: dict[str, str] | None
    # Packages whose own requirements are not known, for want of a wheel in the user's indexes.
    left_out: tuple[str, ...] = ()
    made: float = field(default_factory=time.time)


class Resolver:
    def __init__(self, workspace: Workspace, sources: Sources) -> None:
        self._workspace, self._sources = workspace, sources
        # One for this run: it cannot hold a wheel that was built here, nor be read-only.
        self._cache = workspace.new_path()

    def resolve(self, question: Question) -> Resolution:
        """Return today's answer, or offline the last one. Raises UnavailableError."""
        settings = sorted(one for one in os.environ.items() if one[0].startswith(("UV_", "PIP_")))
        record = self._workspace.cache.fact("resolution", repr(question), settings)
        last = self._workspace.cache.use(record, Resolution)
        if last and (self._workspace.offline or 0 <= time.time() - last.made < _DAY):
            return last
        if self._workspace.offline:
            raise UnavailableError("--offline keeps uv from asking the package index")
        remember(record, found := self._without_what_has_no_wheel(question))
        return found

    def _without_what_has_no_wheel(self, question: Question) -> Resolution:
        left_out: list[str] = []
        for _ in range(_MOST_LEFT_OUT):
            never = (f"{name} ; sys_platform == 'never'" for name in left_out)
            found = self._ask(replace(question, overrides=(*question.overrides, *never)))
            if isinstance(found, dict):
                return Resolution(found, tuple(left_out))
            lacking = {"".join(names) for names in _NOT_TO_BE_HAD.findall(found)} - set(left_out)
            if not lacking:
                return Resolution(None, tuple(left_out))
            left_out += sorted(lacking)
        raise UnavailableError("too many of its packages have no wheel")

    def _ask(self, question: Question) -> dict[str, str] | str:
        """Return the versions, or uv's reason that there are none. That can hold an address."""
        from uv import find_uv_bin

        def file_of(lines: Iterable[str]) -> Path:
            (path := self._workspace.new_path(".txt")).write_text("\n".join(lines), "utf-8")
            return path

        # uv prefers the versions that its output has already.
        output = file_of(f"{name}=={version}" for name, version in question.installed.items())
        command: list[str | Path] = [find_uv_bin(), "pip", "compile", "--no-build", "--no-config"]
        command += [file_of(question.requirements), "-c", file_of(question.constraints)]
        command += ["--overrides", file_of(question.overrides), "-o", output]
        command += ["--python-version", question.python, "--python-platform", question.platform]
        command += ["--python", sys.executable, "--cache-dir", self._cache, "--color", "never"]
        command += ["--directory", Path(output.anchor)]
        command += ["--no-index"] if self._places.no_index else []
        command += [] if question.with_dependencies else ["--no-deps"]
        ended = self._workspace.children.run(command, timeout=_RESOLVE_SECONDS, env=self._variables)
        if not ended.code:
            return dict(re.findall(r"^([\w.-]+)==(\S+)", output.read_text("utf-8"), re.MULTILINE))
        if "No solution found" in ended.output:
            return " ".join(ended.output.split())
        raise UnavailableError("uv got no answer from the package index")

    @cached_property
    def _places(self) -> Places:
        return usable_places(self._sources)

    @property
    def _variables(self) -> dict[str, str]:
        own = {name: value for name, value in os.environ.items() if not _OTHER_SETTING.match(name)}
        return own | self._sources.variables(self._places, isolated=True)
