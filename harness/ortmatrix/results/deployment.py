"""Where a model runs: the one key for a row, a target's needs and the cache."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ortmatrix.results.session import DEFAULT_SESSION, Session

CPU = "CPUExecutionProvider"
EMULATED_PLATFORM = "Linux arm64"
# The cores that can be emulated, by QEMU's names, and what each stands for.
CPUS = {
    "cortex-a53": "Raspberry Pi 3, older phones",
    "cortex-a72": "Raspberry Pi 4, Graviton 1",
    "cortex-a76": "Raspberry Pi 5, newer phones",
    "neoverse-n1": "Graviton 2, Ampere Altra",
    "neoverse-v1": "Graviton 3",
}
Ecosystem = Literal["pypi", "npm"]


@dataclass(frozen=True)
class Package:
    name: str
    prefix: str = ""
    provider: str = CPU
    ecosystem: Ecosystem = "pypi"


ONNXRUNTIME = Package("onnxruntime")
PACKAGES = {
    package.name: package
    for package in (
        ONNXRUNTIME,
        Package("onnxruntime-gpu", "gpu", "CUDAExecutionProvider"),
        Package("onnxruntime-openvino", "openvino", "OpenVINOExecutionProvider"),
        Package("onnxruntime-web", "web", ecosystem="npm"),
        Package("onnxruntime-node", "node", ecosystem="npm"),
    )
}


def package_named(name: str) -> Package:
    """A stored file can name one that a later release added."""
    return PACKAGES.get(name) or Package(name)


def names_in(ecosystem: Ecosystem) -> list[str]:
    return [name for name, package in PACKAGES.items() if package.ecosystem == ecosystem]


@dataclass(frozen=True, kw_only=True)
class Deployment:
    # A selector for one build: 1.20.1, web:1.22.0, primary, or the path of a Python.
    release: str
    provider: str = CPU
    # An emulated core; None for the machine's own.
    cpu: str | None = None
    session: Session = DEFAULT_SESSION
    # These follow from `release`. For an interpreter, only its probe can tell the first two.
    package: Package = field(default=ONNXRUNTIME, compare=False)
    version: str = field(default="", compare=False)
    interpreter: Path | None = field(default=None, compare=False)

    @property
    def id(self) -> str:
        return f"{self.release}@{self.cpu}" if self.cpu else self.release


def released(package: Package, version: str) -> Deployment:
    name = f"{package.prefix}:{version}" if package.prefix else version
    return Deployment(release=name, package=package, version=version, provider=package.provider)


def from_id(text: str) -> Deployment:
    """What an id stands for, with its package's own provider and default options."""
    before, _, cpu = text.rpartition("@")
    release, core = (before, cpu) if cpu in CPUS else (text, None)
    prefix, _, version = release.rpartition(":")
    package = next((p for p in PACKAGES.values() if p.prefix == prefix), ONNXRUNTIME)
    return Deployment(
        release=release, package=package, version=version, provider=package.provider, cpu=core
    )
