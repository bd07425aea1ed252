"""Layers: a release with what it needs, in a folder that goes first on a program's path.

The user's environment is not changed. A package of theirs is replaced only if its requirements
conflict with the release's, as those of SciPy can with NumPy 1.
"""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import platform_tags
from packaging.utils import canonicalize_name

from ortmatrix.evidence.deployment import CPU, PACKAGES
from ortmatrix.evidence.versions import minor_of
from ortmatrix.runtimes.backends import wheel_requirements
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.installed import InstalledPackage, ProgramPython, installed_in
from ortmatrix.runtimes.interpreters import tags_of
from ortmatrix.runtimes.probing.protocol import Build, Environment
from ortmatrix.workspace.cache import MARKER, remember
from ortmatrix.workspace.destinations import is_same_file
from ortmatrix.workspace.files import digest_of

_OWN_FOLDERS = {name.replace("-", "_") for name in PACKAGES}


@dataclass(frozen=True)
class Layer:
    # None where the program has that very package already.
    folder: Path | None = None
    # By name: the installed version, and the one in its place.
    replaced: dict[str, tuple[str, str]] = field(default_factory=dict)


class Layers:
    def __init__(self, environments: Environments) -> None:
        self._workspace, self._catalogue = environments.workspace, environments.catalogue
        self._store, self._installer = environments.store, environments.installer
        self._installed = cache(lambda python: installed_in(python.path, python))

    def can_hold(self, environment: Environment, python: ProgramPython) -> bool:
        """Whether this Python can import that runtime's own package."""
        deployment, build = environment.deployment, environment.build
        if deployment.package.ecosystem != "pypi" or deployment.cpu or deployment.provider != CPU:
            return False
        if deployment.interpreter:
            return minor_of(build.python or "") == minor_of(python.full_version)
        release, platforms = (
            self._catalogue.release(build.package, deployment.version),
            set(platform_tags()),
        )
        return any(tag.abi == python.abi and tag.platform in platforms for tag in tags_of(release))

    def prepare(self, environment: Environment, python: ProgramPython) -> Layer:
        """Find or build a runtime's layer for a Python. Raises UnavailableError."""
        deployment, build = environment.deployment, environment.build
        installed, borrowed = self._installed(python), None
        if deployment.interpreter:  # Its package can be a build that no index has.
            borrowed = next(Path(f.path) for f in build.files if f.path.endswith("__init__.py"))
            if is_same_file(borrowed, Path(python.own)):
                return Layer()
            own = installed_in([str(borrowed.parents[1])], python).get(build.package)
            wanted = [str(one) for one in own.requires] if own else []
            wanted += wheel_requirements(replace(deployment, version=build.version))[1:]
        elif (
            (own := installed.get(build.package))
            and own.version == build.version
            and not own.is_local
        ):
            return Layer()
        else:
            wanted = wheel_requirements(deployment)
        changes = self._changes(wanted, installed, python)
        replaced = {
            name: (installed[name].version, version)
            for name, version in changes.items()
            if name in installed and name not in PACKAGES
        }
        return Layer(self._filled(changes, borrowed, build, python), replaced)

    def _changes(
        self, wanted: list[str], installed: Mapping[str, InstalledPackage], python: ProgramPython
    ) -> dict[str, str]:
        """Return each package to put into the layer, with its version."""
        versions = {name: one.version for name, one in installed.items()}
        record = self._workspace.cache.fact("layer", wanted, sorted(versions.items()), python.abi)
        if (known := self._workspace.cache.use(record, dict[str, str])) is not None:
            return known
        named: set[str] = set()
        while True:
            resolved = self._resolve(wanted, named, installed, python)
            changes = {name: new for name, new in resolved.items() if new != versions.get(name)}
            if not (conflicting := _in_conflict(installed, changes) - named):
                break
            named |= conflicting
        remember(record, changes)
        return changes

    def _resolve(
        self,
        wanted: list[str],
        named: set[str],
        installed: Mapping[str, InstalledPackage],
        python: ProgramPython,
    ) -> dict[str, str]:
        """Ask uv for versions that go together, as near to the installed ones as it can."""
        (folder := self._workspace.new_path()).mkdir()
        release = [line for line in wanted if Requirement(line).name in PACKAGES]
        # Overridden: local packages stay, and a package's bound on onnxruntime is what is tested.
        local = [name for name, one in installed.items() if one.is_local and name != "numpy"]
        unwanted = {*local, *PACKAGES} - {Requirement(line).name for line in release}
        lines = {
            "wanted": [*wanted, *sorted(named)],
            "overrides": [*release, *(f"{name}; sys_platform == 'none'" for name in unwanted)],
            "pins": [
                f"{name}=={one.version}" for name, one in installed.items() if not one.is_local
            ],
        }
        for name, own in lines.items():
            (folder / f"{name}.txt").write_text("\n".join(own), "utf-8")
        self._installer.run("resolve", folder, {"for_python": python.executable})
        return dict(re.findall(r"(?m)^([\w.-]+)==(\S+)", (folder / "pins.txt").read_text("utf-8")))

    def _filled(
        self, changes: Mapping[str, str], borrowed: Path | None, build: Build, python: ProgramPython
    ) -> Path:
        pins = sorted(f"{name}=={version}" for name, version in changes.items())
        name = f"layer-{digest_of(pins, python.abi, build.files if borrowed else None)[:16]}"
        with self._store.locks[name]:
            for folder in self._store.finished(name):
                self._workspace.cache.touch(folder / MARKER)
                return folder
            with self._store.building(name) as folder:
                if pins:
                    plan = {"for_python": python.executable, "requirements": pins}
                    self._installer.run("layer", folder, plan)
                for part in borrowed.parents[1].glob("onnxruntime*") if borrowed else ():
                    if part.name.partition("-")[0].partition(".")[0] in _OWN_FOLDERS:
                        shutil.copytree(part, folder / part.name)
                (folder / MARKER).touch()
            return folder


def _in_conflict(installed: Mapping[str, InstalledPackage], changes: Mapping[str, str]) -> set[str]:
    """Return the packages from an index that do not allow one of the new versions."""
    return {
        name
        for name, package in installed.items()
        if not package.is_local and name not in changes and name not in PACKAGES
        for needed in package.requires
        if (other := canonicalize_name(needed.name)) in changes and other not in PACKAGES
        if not needed.specifier.contains(changes[other], prereleases=True)
    }
