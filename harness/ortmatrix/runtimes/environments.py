"""An environment for a runtime: found in the cache, or built there.

A build goes into a fresh folder that never moves, and its marker is written last, once the canary
has run. So builds need no lock, and a killed one is simply never found.
"""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.paths import PROBES
from ortmatrix.probing.protocol import Build, Environment
from ortmatrix.results.matrix import CPU
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.canary import prove, require_provider
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import Release
from ortmatrix.runtimes.installing import install, probe_command
from ortmatrix.runtimes.packages import Runtime, provider_named
from ortmatrix.wording import byte_size, count
from ortmatrix.workspace.cache import recall, remember, write_record
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import Workspace, open_workspace

_MARKER = "ready"
_LARGE_DOWNLOAD_BYTES = 50_000_000


@dataclass(frozen=True)
class Environments:
    workspace: Workspace
    catalogue: Catalogue

    def is_built(self, runtime: Runtime) -> bool:
        builds = filter(None, (recall(f / _MARKER, Build) for f in self._folders(runtime)))
        return any(
            _holds(build, runtime) and all(Path(file.path).exists() for file in build.files)
            for build in builds
        )

    def prepare_all(
        self, runtimes: Sequence[Runtime], provider: str | None, jobs: int | None
    ) -> list[Environment | UnavailableError]:
        def attempt(runtime: Runtime) -> Environment | UnavailableError:
            try:
                return self.prepare(runtime, provider)
            except UnavailableError as error:
                return error

        # A build mostly waits for the network.
        jobs = jobs or min(8, 2 * usable_cores())
        missing = [r for r in runtimes if not r.interpreter and not self.is_built(r)]
        if not missing:
            return self.workspace.parallel(attempt, runtimes, jobs)
        title = f"Building {count(len(missing), 'environment')}, kept for later scans"
        return self.workspace.stage(title, attempt, runtimes, jobs)

    def prepare(self, runtime: Runtime, provider: str | None = None) -> Environment:
        """`provider` overrides the package's own. Raises UnavailableError."""
        if runtime.interpreter:
            # Unlike -I, -E keeps the user's site-packages; -B writes nothing into the environment.
            command = (str(runtime.interpreter), "-E", "-B", str(PROBES / "probe.py"))
            build = self._proven(command, self.workspace.cache.fact("interpreter", command))
            environment = Environment(command=command, build=build, is_borrowed=True)
        else:
            environment = self._find(runtime) or self._build(runtime)
        chosen = provider_named(provider) if provider else runtime.package.provider
        environment = replace(environment, provider=chosen)
        if environment.provider != CPU:
            require_provider(environment, self.workspace)
        return environment

    def _proven(self, command: tuple[str, ...], marker: Path) -> Build:
        build = recall(marker, Build)
        if not build or not all(file.still_holds() for file in build.files):
            build = prove(command, self.workspace)
            remember(marker, build)
        return build

    def _folders(self, runtime: Runtime) -> list[Path]:
        return sorted(self.workspace.cache.environments.glob(f"{_stem(runtime)}@*"))

    def _find(self, runtime: Runtime) -> Environment | None:
        for folder in self._folders(runtime):
            if (folder / _MARKER).exists():
                with suppress(UnavailableError):
                    command = probe_command(runtime, folder)
                    build = _as_named(self._proven(command, folder / _MARKER), runtime)
                    return Environment(command=command, build=build)
            elif not self.workspace.cache.has_run(folder.name.split("@")[1]):
                shutil.rmtree(folder, ignore_errors=True)  # The run that was building it is dead.
        return None

    def _build(self, runtime: Runtime) -> Environment:
        known = {r.version: r for r in self.catalogue.releases(runtime.package.name)}
        release = known.get(runtime.version, Release(version=runtime.version))
        size = self.catalogue.download_size(runtime.package.name, release)
        if size > _LARGE_DOWNLOAD_BYTES:
            self.workspace.progress.item(runtime.id, f"downloading up to {byte_size(size)}")
        try:
            environment = self._install(runtime, release, isolated=False)
        except UnavailableError:  # Pins in the user's own uv.toml can have bent it.
            environment = self._install(runtime, release, isolated=True)
        self.workspace.progress.item(runtime.id, "built")
        return environment

    def _install(self, runtime: Runtime, release: Release, *, isolated: bool) -> Environment:
        folder = self._new_folder(runtime)
        try:
            install(runtime, release, folder, self.workspace, isolated=isolated)
            command = probe_command(runtime, folder)
            build = _as_named(prove(command, self.workspace), runtime)
            write_record(folder / _MARKER, build)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return Environment(command=command, build=build)

    def _new_folder(self, runtime: Runtime) -> Path:
        parent = self.workspace.cache.environments
        try:
            parent.mkdir(parents=True, exist_ok=True)
            prefix = f"{_stem(runtime)}@{self.workspace.scratch.name}@"
            return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        except OSError as error:
            raise UnavailableError(
                f"It is not built yet, and the cache cannot be written: {error.strerror}.",
                f"Point ORTMATRIX_CACHE at a writable folder, not {self.workspace.cache.folder}.",
            ) from None


@contextmanager
def open_environments(*, offline: bool = False, quiet: bool = False) -> Iterator[Environments]:
    with open_workspace(offline=offline, quiet=quiet) as workspace:
        yield Environments(workspace, Catalogue(workspace))


def _stem(runtime: Runtime) -> str:
    return f"{runtime.package.name}-{runtime.version}"


def _holds(build: Build, runtime: Runtime) -> bool:
    held, named = (release_order(one.version).release for one in (build, runtime))
    return (build.package, held) == (runtime.package.name, named)


def _as_named(build: Build, runtime: Runtime) -> Build:
    if not _holds(build, runtime):
        raise UnavailableError(
            f"The installer gave {build.package} {build.version} in its place.",
            "Remove the override from your installer's settings.",
        )
    return build
