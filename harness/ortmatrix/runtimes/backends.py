"""What differs between the kinds of environment: how one is filled, and how its probe starts."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from ortmatrix.errors import ProviderUnavailableError, UnavailableError
from ortmatrix.evidence.deployment import ASYNCIFY, CPU, FIRST_NATIVE, Deployment
from ortmatrix.evidence.versions import minor_of, needs_numpy_1
from ortmatrix.runtimes.canary import require_provider
from ortmatrix.runtimes.environment_store import folder_name
from ortmatrix.runtimes.index import Release
from ortmatrix.runtimes.installing import Installer
from ortmatrix.runtimes.interpreters import choose_python, wheel_launcher
from ortmatrix.runtimes.npm_settings import project_variables
from ortmatrix.runtimes.probing.launcher import Launcher, asyncify_launcher, node_launcher
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.protocol import Environment


@dataclass
class Backend:
    installer: Installer

    def name(self, deployment: Deployment) -> str:
        """Return the name of its folder in the cache."""
        return folder_name(deployment)

    def require_fit(self, deployment: Deployment) -> None:
        """Check that an environment of this kind can serve. Raises UnavailableError."""

    def install(
        self, deployment: Deployment, release: Release, folder: Path, *, isolated: bool
    ) -> None:
        raise NotImplementedError

    def launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        raise NotImplementedError

    def canary_launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        return self.launcher(deployment, folder)

    def with_provider_started(self, environment: Environment, pool: ProbePool) -> Environment:
        """Check that a provider other than the CPU's starts. Raises UnavailableError."""

        require_provider(environment, pool)
        return environment


class WheelBackend(Backend):
    def install(
        self, deployment: Deployment, release: Release, folder: Path, *, isolated: bool
    ) -> None:
        plan = {"python": choose_python(release), "requirements": wheel_requirements(deployment)}
        self.installer.run("wheel", folder, plan, isolated=isolated)

    def launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        return wheel_launcher(deployment, folder)


class NpmBackend(Backend):
    def require_fit(self, deployment: Deployment) -> None:
        if deployment.provider != CPU:
            why = "npm packages are measured on the CPU, and the web package on WebGPU too"
            remedy = "Scan it without --provider, or name a release as webgpu:1.24."
            raise ProviderUnavailableError(deployment.provider, why, remedy)
        if deployment.package == ASYNCIFY and minor_of(deployment.version) < FIRST_NATIVE:
            raise UnavailableError("That build exists from 1.23 on.", "Use a newer release.")
        _node_program("node")

    def install(
        self, deployment: Deployment, release: Release, folder: Path, *, isolated: bool
    ) -> None:
        variables = project_variables(_node_program("npm"), self.installer.workspace.children)
        plan = {"requirements": [f"{deployment.package.name}@{deployment.version}"]}
        self.installer.run("npm", folder, {**plan, "variables": variables})

    def launcher(self, deployment: Deployment, folder: Path) -> Launcher:
        node = node_launcher(_node_program("node"), deployment.package.name, folder)
        return asyncify_launcher(node) if deployment.package == ASYNCIFY else node


def wheel_requirements(deployment: Deployment) -> list[str]:
    numpy = "numpy<2" if needs_numpy_1(deployment.version) else "numpy"
    return [f"{deployment.package.name}=={deployment.version}", numpy]


def _node_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise UnavailableError(
        f"It needs Node.js, and `{name}` is not on PATH.", "Install Node.js 18 or later, with npm."
    )
