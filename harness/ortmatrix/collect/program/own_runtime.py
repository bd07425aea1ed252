"""The program's own onnxruntime in a probe, for what its one run as the baseline did not answer."""

from contextlib import suppress
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import ONNXRUNTIME, Deployment, released
from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.installed import ProgramPython
from ortmatrix.runtimes.probing.protocol import Environment


def own_runtime(python: ProgramPython, environments: Environments) -> Environment:
    """Return the program's Python or, where that finds onnxruntime by other means, its release."""
    own = Deployment(release="baseline", interpreter=Path(python.executable))
    with suppress(OrtmatrixError):
        found = environments.prepare(own)
        if release_order(found.build.version).release == release_order(python.version).release:
            return found
    return environments.prepare(released(ONNXRUNTIME, python.version))
