"""How a probe starts in an environment. Nothing above this asks what kind of process it is."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.evidence.deployment import Adapter
from ortmatrix.workspace.paths import PROBES

# Measured under QEMU: runs take 50 to 130 times as long, and a start about 25 times.
_EMULATION_SLOWNESS = 100
# A software adapter, against WebAssembly.
_SOFTWARE_SLOWNESS = 50
# Elsewhere there is no fork, or the system's libraries do not survive one.
_FORKS = sys.platform == "linux"


@dataclass(frozen=True)
class Launcher:
    command: tuple[str, ...]
    # How many times slower than this machine it runs a model.
    slowness: int = 1
    # Whether the runtime is handed a path, and so has its own word on a missing file.
    takes_paths: bool = True
    can_fork: bool = False
    # Settings of glibc that it needs.
    tunables: str = ""
    # Where it has to work, if it cannot reach our scratch space.
    folder: Path | None = None

    def time_limit(self, seconds: float) -> float:
        """Stretch a time limit for this launcher.

        A time limit has room to spare, so it need not grow as much as the work does.
        """
        return seconds * max(1, self.slowness / 10)


def python_launcher(
    python: Path | str, *, is_borrowed: bool = False, can_fork: bool = False
) -> Launcher:
    # Unlike -I, -E keeps the user's site-packages; -B writes nothing into the environment.
    flags = ("-E", "-B") if is_borrowed else ("-I",)
    return Launcher((str(python), *flags, str(PROBES / "serve.py")), can_fork=can_fork and _FORKS)


def reference_launcher(python: str) -> Launcher:
    return Launcher((python, "-E", "-B", str(PROBES / "reference.py")), can_fork=_FORKS)


def node_launcher(node: str, package: str, folder: Path) -> Launcher:
    return Launcher((node, str(PROBES / "probe.mjs"), package, str(folder)), takes_paths=False)


def asyncify_launcher(node: Launcher) -> Launcher:
    return replace(node, command=(*node.command, "", "ort.webgpu.min.mjs"))


def browser_launcher(node: Launcher, browser: str, bundle: str, adapter: Adapter) -> Launcher:
    slowness = _SOFTWARE_SLOWNESS if adapter == "software" else 1
    return replace(node, command=(*node.command, browser, bundle, adapter), slowness=slowness)


def emulated_launcher(qemu: Path, python: Path, packages: Path, cpu: str) -> Launcher:
    prefix = python.parents[1]
    command = [qemu, "-cpu", cpu, "-L", prefix / "aarch64-conda-linux-gnu" / "sysroot"]
    command += ["-E", f"LD_LIBRARY_PATH={prefix / 'lib'}", "-E", f"PYTHONPATH={packages}"]
    command += [python, "-s", PROBES / "serve.py"]
    return Launcher(tuple(map(str, command)), slowness=_EMULATION_SLOWNESS)
