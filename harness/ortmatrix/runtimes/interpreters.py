"""The Python of a release's environment: choosing one, and starting its probe."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.tags import Tag, parse_tag, platform_tags, sys_tags

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment
from ortmatrix.evidence.versions import EXECUTABLE_STACK, needs_executable_stack
from ortmatrix.runtimes.index import Release
from ortmatrix.runtimes.probing.launcher import Launcher, python_launcher
from ortmatrix.workspace.machine import this_host

_OLDEST_FOR_THE_PROBE = 8


def tags_of(release: Release) -> set[Tag]:
    return {tag for wheel in release.wheels for tag in parse_tag(wheel)}


def python_minors(tags: Iterable[Tag]) -> set[int]:
    """Return the 3.x of each CPython that has a wheel, free-threaded ones aside."""
    found = (re.fullmatch(r"cp3(\d+)m?", tag.abi) for tag in tags)
    return {int(match[1]) for match in found if match}


def choose_python(release: Release) -> str:
    """Choose a release's Python: a path, or a bare X.Y for nox to find or download."""
    tags = tags_of(release)
    if not tags.isdisjoint(sys_tags()):
        return sys.executable
    platforms = set(platform_tags())
    minors = python_minors(tag for tag in tags if tag.platform in platforms)
    usable = sorted((minor for minor in minors if minor >= _OLDEST_FOR_THE_PROBE), reverse=True)
    if not usable:
        raise UnavailableError(
            f"It has no wheel for this machine ({this_host().platform}, Python 3.8 or later).",
            "Scan it on a platform that has one, and merge with `ortmatrix report`.",
        )
    for minor in usable:
        if python := _from_pyenv(minor):
            return str(python)
    return next((f"3.{m}" for m in usable if shutil.which(f"python3.{m}")), f"3.{usable[0]}")


def python_in(folder: Path) -> Path | None:
    candidates = (folder / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((python for python in candidates if os.path.lexists(python)), None)


def _from_pyenv(minor: int) -> Path | None:
    """Find pyenv's newest Python of this minor.

    nox and uv do not see pyenv's inactive versions, and uv stops at their shims.
    """
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    folders = [f for f in (root / "versions").glob(f"3.{minor}.*") if f.suffix[1:].isdigit()]
    return python_in(max(folders, key=lambda f: int(f.suffix[1:]))) if folders else None


def wheel_launcher(deployment: Deployment, folder: Path) -> Launcher:
    """Return a wheel's launcher. Only the CPU's may fork: a GPU's libraries do not survive it."""
    python = next(filter(None, map(python_in, folder.iterdir())), folder / "python")
    launcher = python_launcher(python, can_fork=deployment.package == ONNXRUNTIME)
    if needs_executable_stack(deployment.version):
        return replace(launcher, tunables=EXECUTABLE_STACK)
    return launcher
