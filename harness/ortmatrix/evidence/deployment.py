"""Where a model runs: the one key for a row, a target's needs and the cache."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ortmatrix.evidence.session import DEFAULT_SESSION, Session

CPU = "CPUExecutionProvider"
WEBGPU, JSEP = "WebGpuExecutionProvider", "JsExecutionProvider"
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
Adapter = Literal["software", "hardware"]


@dataclass(frozen=True)
class Package:
    name: str
    prefix: str = ""
    provider: str = CPU
    ecosystem: Ecosystem = "pypi"

    @property
    def is_in_browser(self) -> bool:
        return self.provider in (WEBGPU, JSEP)


ONNXRUNTIME = Package("onnxruntime")
WEB = Package("onnxruntime-web", "web", ecosystem="npm")
PACKAGES = {
    package.name: package
    for package in (
        ONNXRUNTIME,
        Package("onnxruntime-gpu", "gpu", "CUDAExecutionProvider"),
        Package("onnxruntime-openvino", "openvino", "OpenVINOExecutionProvider"),
        WEB,
        Package("onnxruntime-node", "node", ecosystem="npm"),
    )
}
# The two WebGPU builds of the web package: its /webgpu entry, and JSEP.
WEBGPU_ENTRY, JSEP_ENTRY = (
    Package(WEB.name, "webgpu", WEBGPU, "npm"),
    Package(WEB.name, "jsep", JSEP, "npm"),
)
# Before this release, both hold JSEP.
FIRST_NATIVE = (1, 23)
# That entry's WebAssembly, on the CPU. From 1.25 it lacks double, int16, strings and ai.onnx.ml.
ASYNCIFY = Package(WEB.name, "asyncify", ecosystem="npm")
BY_PREFIX = {one.prefix: one for one in (*PACKAGES.values(), WEBGPU_ENTRY, JSEP_ENTRY, ASYNCIFY)}


def package_named(name: str, release: str = "") -> Package:
    """Look a package up by name. A stored file can name one that a later release added."""
    known = BY_PREFIX.get(release.rpartition(":")[0])
    return known if known and known.name == name else PACKAGES.get(name) or Package(name)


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
    # The kind of WebGPU adapter to ask a browser for.
    adapter: Adapter = field(default="software", compare=False)

    @property
    def id(self) -> str:
        return f"{self.release}@{self.cpu}" if self.cpu else self.release

    def on(self, provider: str | None) -> "Deployment":
        """Apply the user's provider. WebGpu stands for both of a browser's builds."""
        if provider is None or (provider == WEBGPU and self.package.is_in_browser):
            return self
        return replace(self, provider=provider)


def released(package: Package, version: str) -> Deployment:
    name = f"{package.prefix}:{version}" if package.prefix else version
    return Deployment(release=name, package=package, version=version, provider=package.provider)


def from_id(text: str) -> Deployment:
    """Parse an id into a deployment, with its package's own provider and default options."""
    before, _, cpu = text.rpartition("@")
    release, core = (before, cpu) if cpu in CPUS else (text, None)
    prefix, _, version = release.rpartition(":")
    package = BY_PREFIX.get(prefix, ONNXRUNTIME)
    return Deployment(
        release=release, package=package, version=version, provider=package.provider, cpu=core
    )
