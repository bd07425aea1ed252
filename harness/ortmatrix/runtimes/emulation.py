"""onnxruntime's aarch64 wheels, under user-mode QEMU and an aarch64 Python from conda-forge."""

import sys
from dataclasses import replace
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment
from ortmatrix.runtimes.backends import Backend, wheel_requirements
from ortmatrix.runtimes.environment_store import EnvironmentStore
from ortmatrix.runtimes.index import Release
from ortmatrix.runtimes.installing import Installer
from ortmatrix.runtimes.interpreters import python_minors, tags_of
from ortmatrix.runtimes.probing.launcher import Launcher, emulated_launcher
from ortmatrix.workspace.cache import MARKER, write_record
from ortmatrix.workspace.workspace import Workspace

# It has wheels of the most releases, so one emulator serves nearly all.
_PREFERRED_PYTHON = 11
# Every release starts on this core. One that dies on another is then at fault, not its environment.
_CANARY_CPU = "neoverse-n1"
_QEMU = "host/bin/qemu-execve-aarch64"
_ELSEWHERE = "Scan on an Arm machine, and merge with `ortmatrix report`."


class EmulatedBackend(Backend):
    def __init__(self, store: EnvironmentStore, installer: Installer, workspace: Workspace) -> None:
        super().__init__(installer)
        self._store = store
        self._workspace = workspace
        self._failures: dict[str, UnavailableError] = {}

    def name(self, deployment: Deployment) -> str:
        return f"{super().name(deployment)}+aarch64"

    def require_fit(self, deployment: Deployment) -> None:
        if deployment.interpreter or deployment.package != ONNXRUNTIME:
            raise UnavailableError(
                "Only releases of the onnxruntime wheel can be emulated.",
                f"Name one, as in latest@{deployment.cpu}.",
            )
        if sys.platform != "linux":
            raise UnavailableError("The emulator runs on Linux only.", _ELSEWHERE)

    def install(
        self, deployment: Deployment, release: Release, folder: Path, *, isolated: bool
    ) -> None:
        tags = (t for t in tags_of(release) if "linux" in t.platform and "aarch64" in t.platform)
        minors = [minor for minor in python_minors(tags) if minor >= 8]
        if not minors:
            raise UnavailableError("It has no wheel for Linux on Arm.", "Name another release.")
        python = f"3.{min(minors, key=lambda minor: abs(minor - _PREFERRED_PYTHON))}"
        self._emulator(python)
        plan = {"guest": python, "requirements": wheel_requirements(deployment)}
        self.installer.run("arm_wheel", folder, plan, isolated=isolated)

    def launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        packages = next(folder.glob("python3.*"), folder / f"python3.{_PREFERRED_PYTHON}")
        emulator = self._emulator(packages.name.removeprefix("python"))
        python = emulator / "guest" / "bin" / packages.name
        return emulated_launcher(emulator / _QEMU, python, packages, deployment.cpu or _CANARY_CPU)

    def canary_launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        return self.launcher(replace(deployment, cpu=_CANARY_CPU), folder)

    def _emulator(self, python: str) -> Path:
        name = f"emulator-{python}"
        with self._store.locks[name]:
            for folder in self._store.finished(name):
                if (folder / _QEMU).exists() and (folder / f"guest/bin/python{python}").exists():
                    self._workspace.cache.touch(folder / MARKER)
                    return folder
            if name not in self._failures:
                try:
                    return self._fetch(name, python)
                except UnavailableError as error:
                    problem = f"No emulator could be had. {error.problem}"
                    remedy = f"{error.remedy} It needs conda-forge too. Or: {_ELSEWHERE}"
                    self._failures[name] = UnavailableError(problem, remedy)
            raise self._failures[name]

    def _fetch(self, name: str, python: str) -> Path:
        if self._workspace.offline:
            raise UnavailableError("It is not fetched yet.", "Run once without --offline.")
        progress = self._workspace.progress
        progress.item("emulator", f"fetching QEMU and an Arm Python {python}, about 200 MB")
        with self._store.building(name) as folder:
            self.installer.run("emulator", folder, {"guest": python})
            write_record(folder / MARKER, python)
        progress.item("emulator", "fetched")
        return folder
