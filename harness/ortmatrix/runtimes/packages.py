"""The onnxruntime packages and execution providers that can be measured."""

from dataclasses import dataclass
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.results.matrix import CPU
from ortmatrix.results.pins import NPM_PACKAGES
from ortmatrix.wording import did_you_mean, listing

_SUFFIX = "ExecutionProvider"
_PROVIDERS = (
    "CPU", "CUDA", "OpenVINO", "Tensorrt", "NvTensorRTRTX", "CoreML", "Dml", "ROCM", "MIGraphX",
    "QNN", "Xnnpack", "Dnnl", "ACL", "ArmNN", "CANN", "VitisAI", "Nnapi", "WebGpu", "Azure",
)  # fmt: skip


@dataclass(frozen=True)
class Package:
    name: str
    prefix: str
    provider: str = CPU

    @property
    def is_npm(self) -> bool:
        return self.name in NPM_PACKAGES


ONNXRUNTIME = Package("onnxruntime", "")
PACKAGES = {
    package.name: package
    for package in (
        ONNXRUNTIME,
        Package("onnxruntime-gpu", "gpu", "CUDAExecutionProvider"),
        Package("onnxruntime-openvino", "openvino", "OpenVINOExecutionProvider"),
        Package("onnxruntime-web", "web"),
        Package("onnxruntime-node", "node"),
    )
}


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """A release to install, or an interpreter that already has one."""

    id: str
    package: Package = ONNXRUNTIME
    version: str = ""
    interpreter: Path | None = None


def released(package: Package, version: str) -> Runtime:
    name = f"{package.prefix}:{version}" if package.prefix else version
    return Runtime(id=name, package=package, version=version)


def provider_named(name: str) -> str:
    short = name.lower().removesuffix(_SUFFIX.lower())
    if known := next((provider for provider in _PROVIDERS if provider.lower() == short), None):
        return known + _SUFFIX
    # Names are matched without their common ending, which would make all of them look close.
    stem = short.partition("exec")[0]
    hint = did_you_mean(stem, _PROVIDERS).replace("'? ", f"{_SUFFIX}'? ")
    raise OrtmatrixError(
        f"Unknown execution provider '{name}'.",
        f"{hint}Known providers: {listing(_PROVIDERS, len(_PROVIDERS))}.",
    )
