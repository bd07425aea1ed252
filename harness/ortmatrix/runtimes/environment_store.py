"""The folders in the cache that installations go into.

Each is made fresh and never moves, and its marker is written last, after a canary has run there. So
builds need no lock between processes, and a killed one is simply never found.
"""

import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import Deployment
from ortmatrix.workspace.cache import MARKER
from ortmatrix.workspace.workspace import Workspace


class EnvironmentStore:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # Threads that want the same thing wait for one build of it.
        self.locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def finished(self, name: str) -> Iterator[Path]:
        cache = self._workspace.cache
        for folder in sorted(cache.environments.glob(f"{name}@*")):
            if (folder / MARKER).exists():
                yield folder
            elif not cache.has_run(folder.name.split("@")[1]):
                shutil.rmtree(folder, ignore_errors=True)  # The run that was building it is dead.

    @contextmanager
    def building(self, name: str) -> Iterator[Path]:
        cache = self._workspace.cache
        try:
            cache.environments.mkdir(parents=True, exist_ok=True)
            prefix = f"{name}@{self._workspace.scratch.name}@"
            folder = Path(tempfile.mkdtemp(prefix=prefix, dir=cache.environments))
        except OSError as error:
            raise UnavailableError(
                f"It is not installed yet, and the cache cannot be written: {error.strerror}.",
                "Point ORTMATRIX_CACHE at a writable folder.",
            ) from None
        try:
            yield folder
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def folder_name(deployment: Deployment) -> str:
    return f"{deployment.package.name}-{deployment.version}"
