"""An environment for a deployment: found in the cache, or built there."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import CPU, Deployment
from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.backends import Backend, NpmBackend, WheelBackend
from ortmatrix.runtimes.browsers import BrowserBackend
from ortmatrix.runtimes.canary import run_canary
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.emulation import EmulatedBackend
from ortmatrix.runtimes.environment_store import EnvironmentStore
from ortmatrix.runtimes.installing import Installer, OverriddenInstallError
from ortmatrix.runtimes.probing.launcher import Launcher, python_launcher
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.probing.process import BrokenRuntimeError
from ortmatrix.runtimes.probing.protocol import Build, Environment
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.wording import byte_size, count, listing
from ortmatrix.workspace.cache import MARKER, recall, remember, write_record
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import open_workspace


class Environments:
    def __init__(self, pool: ProbePool, catalogue: Catalogue) -> None:
        self.pool = pool
        self.workspace = workspace = pool.workspace
        self.catalogue = catalogue
        self.store = EnvironmentStore(workspace)
        self.installer = Installer(workspace, catalogue.sources)
        self._emulated = EmulatedBackend(self.store, self.installer, workspace)
        self._announced: set[str] = set()
        self._failures: dict[str, UnavailableError] = {}

    def is_built(self, deployment: Deployment) -> bool:
        folders = self.store.finished(self._backend(deployment).name(deployment))
        return any(
            build and _holds(build, deployment) and all(Path(f.path).exists() for f in build.files)
            for build in (recall(folder / MARKER, Build) for folder in folders)
        )

    @contextmanager
    def building(
        self, deployments: Sequence[Deployment], jobs: int | None = None
    ) -> Iterator[None]:
        """Build what is missing in the background. `prepare` waits for the one that it needs."""
        missing = [d for d in deployments if not d.interpreter and not self.is_built(d)]
        missing = [d for d in missing if self._backend(d).name(d) not in self._announced]
        if missing and not self.workspace.offline:
            self._announce(missing)

        def build(deployment: Deployment) -> None:
            with suppress(UnavailableError):  # It is raised again where it is needed.
                self.prepare(deployment)

        # A build mostly waits for the network.
        pool = ThreadPoolExecutor(jobs or min(8, 2 * usable_cores()))
        try:
            for deployment in missing:
                pool.submit(build, deployment)
            yield
        except BaseException:
            self.workspace.children.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _announce(self, missing: Sequence[Deployment]) -> None:
        """Say what is about to be downloaded."""
        by_name = {self._backend(one).name(one): one for one in missing}
        self._announced |= by_name.keys()
        size = sum(
            self.catalogue.download_size(
                one.package.name, self.catalogue.release(one.package.name, one.version)
            )
            for one in by_name.values()
        )
        what = (
            listing((one.id for one in by_name.values()), 3)
            if len(by_name) <= 3
            else count(len(by_name), "release")
        )
        self.workspace.progress.say(
            f"Downloading {what}, about {byte_size(size)}, once for all later scans"
        )

    def prepare(self, deployment: Deployment) -> Environment:
        """Find or build a deployment's environment. Raises UnavailableError."""
        backend = self._backend(deployment)
        backend.require_fit(deployment)
        if deployment.interpreter:
            # Of another interpreter, we cannot know what else it loads as it starts.
            can_fork = deployment.interpreter == PRIMARY.interpreter and deployment.provider == CPU
            launcher = python_launcher(deployment.interpreter, is_borrowed=True, can_fork=can_fork)
            canary_record = self.workspace.cache.fact("interpreter", launcher.command)
            build = self._checked(launcher, canary_record)
        else:
            folder, build = self._installed(deployment, backend)
            launcher, canary_record = backend.launcher(deployment, folder), folder / MARKER
        environment = Environment(
            deployment=deployment, launcher=launcher, build=build, canary_record=canary_record
        )
        if deployment.provider == CPU:
            return environment
        return backend.with_provider_started(environment, self.pool)

    def _backend(self, deployment: Deployment) -> Backend:
        if deployment.cpu:
            return self._emulated
        if deployment.package.is_in_browser:
            return BrowserBackend(self.installer)
        return {"pypi": WheelBackend, "npm": NpmBackend}[deployment.package.ecosystem](
            self.installer
        )

    def _checked(self, launcher: Launcher, marker: Path) -> Build:
        build = self.workspace.cache.use(marker, Build)
        if not (build and build.files and all(file.still_holds() for file in build.files)):
            build = run_canary(launcher, self.pool)
            remember(marker, build)
        return build

    def _installed(self, deployment: Deployment, backend: Backend) -> tuple[Path, Build]:
        name = backend.name(deployment)
        with self.store.locks[name]:
            for folder in self.store.finished(name):
                with suppress(BrokenRuntimeError, OverriddenInstallError):
                    build = self._checked(
                        backend.canary_launcher(deployment, folder), folder / MARKER
                    )
                    return folder, _as_named(build, deployment)
            if name not in self._failures:
                try:
                    return self._build(deployment, backend)
                except UnavailableError as error:
                    self._failures[name] = error
            raise self._failures[name]

    def _build(self, deployment: Deployment, backend: Backend) -> tuple[Path, Build]:
        release = self.catalogue.release(deployment.package.name, deployment.version)
        if backend.name(deployment) not in self._announced and not self.workspace.offline:
            self._announce([deployment])

        def attempt(*, isolated: bool) -> tuple[Path, Build]:
            with self.store.building(backend.name(deployment)) as folder:
                backend.install(deployment, release, folder, isolated=isolated)
                build = run_canary(backend.canary_launcher(deployment, folder), self.pool)
                write_record(folder / MARKER, _as_named(build, deployment))
            return folder, build

        try:
            return attempt(isolated=False)
        except (OverriddenInstallError, BrokenRuntimeError):
            # Pins in the user's uv.toml can do that. A cut-off date there is a policy, and holds.
            if self.catalogue.sources.has_cutoff:
                raise
            return attempt(isolated=True)


@contextmanager
def open_environments(*, offline: bool = False, quiet: bool = False) -> Iterator[Environments]:
    with open_workspace(offline=offline, quiet=quiet) as workspace:
        yield Environments(ProbePool(workspace), Catalogue(workspace))


def _holds(build: Build, deployment: Deployment) -> bool:
    held, named = (
        release_order(version).release for version in (build.version, deployment.version)
    )
    return (build.package, held) == (deployment.package.name, named)


def _as_named(build: Build, deployment: Deployment) -> Build:
    if not _holds(build, deployment):
        raise OverriddenInstallError(
            f"The installer gave {build.package} {build.version} in its place.",
            "Remove the override from your installer's settings.",
        )
    return build
