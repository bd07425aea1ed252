"""Having nox fill one folder, by a session of matrix/noxfile.py."""

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.runtimes.index import usable_places
from ortmatrix.runtimes.sources import Places, Sources
from ortmatrix.wording import clip
from ortmatrix.workspace.paths import MATRIX
from ortmatrix.workspace.workspace import Workspace

_INSTALL_SECONDS = 1800
# These are about the user's own project, and would bend the environment or break the build.
_DROPPED = re.compile(
    r"NOX.*|PYTHONPATH|VIRTUAL_ENV|(UV|PIP)_((BUILD_)?CONSTRAINT|OVERRIDE|REQUIRE_HASHES|NO_DEPS)"
    r"|UV_(PYTHON|SYSTEM_PYTHON|PROJECT|WORKING_DIR(ECTORY)?|EXCLUDE|RESOLUTION)"
)


class OverriddenInstallError(UnavailableError):
    """The installer would not give the release as it was asked for."""


@dataclass(frozen=True)
class Installer:
    workspace: Workspace
    sources: Sources

    def run(
        self, session: str, folder: Path, plan: Mapping[str, object], *, isolated: bool = False
    ) -> None:
        """Fill an environment's folder.

        `isolated` sets the user's uv.toml aside, all but its indexes.
        """
        variables = {k: v for k, v in os.environ.items() if not _DROPPED.fullmatch(k)}
        variables |= self.sources.variables(self._places, isolated=isolated)
        variables |= {"ORT_DISABLE_TELEMETRY": "1", "npm_config_update_notifier": "false"}
        variables = self._own_caches() | variables
        if isolated:
            variables.pop("UV_CONFIG_FILE", None)
            variables["UV_NO_CONFIG"] = "1"
        if self.workspace.offline:
            variables |= {"UV_OFFLINE": "1", "npm_config_offline": "true"}
        whole = {**plan, "folder": str(folder), "no_index": self._places.no_index}
        command = [sys.executable, "-P", "-B", "-m", "nox", "-f", str(MATRIX / "noxfile.py")]
        command += ["--envdir", str(folder), "--error-on-missing-interpreters", "--no-color"]
        ended = self.workspace.children.run(
            [*command, "--non-interactive", "-s", session],
            timeout=_INSTALL_SECONDS,
            env=variables | {"ORTMATRIX_PLAN": json.dumps(whole)},
        )
        if ended.code:
            raise self._failure(ended.output, str(plan.get("python")))

    @cached_property
    def _places(self) -> Places:
        return self.sources.places if self.workspace.offline else usable_places(self.sources)

    def _own_caches(self) -> dict[str, str]:
        """Return the variables that move the installers' caches out of a read-only home folder."""
        if os.access(Path.home(), os.W_OK):
            return {}
        names = ("UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "npm_config_cache")
        return {name: str(self.workspace.cache.installers / name.lower()) for name in names}

    def _failure(self, output: str, python: str) -> UnavailableError:
        if re.search(r"interpreter \S+ not found", output):
            return UnavailableError(
                f"It needs Python {python}, which was not found and could not be downloaded.",
                f"Install it, as with `uv python install {python}` or `pyenv install {python}`.",
            )
        if re.search("no space left", output, re.IGNORECASE):
            return UnavailableError("There is no space on the disk to install it.", "Free some.")
        if self.workspace.offline:
            return UnavailableError(
                "This release is not installed yet.", "Run once without --offline, to install it."
            )
        if "exclude-newer" in output:
            return UnavailableError(
                "Your settings of uv rule this release out: it is newer than `exclude-newer`.",
                "Allow it with `exclude-newer-package`, or leave it out of the scan.",
            )
        kind = OverriddenInstallError if "No solution found" in output else UnavailableError
        return kind(
            f"It could not be installed: {clip(_without_addresses(output), 400)}",
            "Check that your package index can be reached and has this release.",
        )


def _without_addresses(output: str) -> str:
    """Cut index addresses out of an installer's log: they are private, and can hold a token."""
    lines = [line.strip() for line in output.splitlines() if not line.startswith("nox >")]
    log = re.sub(r"[^ -~]", "", " ".join(filter(None, lines)))
    hosts = set(re.findall(r"://(?:[^/\s]*@)?([\w.-]+)", log))
    log = re.sub(r"\b[a-z][\w+]*://[^\s`]*[^\s`).,:]", "<index>", log)
    for host in hosts:
        log = log.replace(host, "<index>")
    log = re.sub(r"^.*?(error:|npm error|ERROR:)|^Using Python .*? at: \S+", "", log)
    return log.strip() or "the installer gave no answer"
