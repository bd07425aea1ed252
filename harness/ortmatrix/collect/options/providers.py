"""Execution providers, by the names that people give them."""

from ortmatrix.errors import OrtmatrixError
from ortmatrix.wording import did_you_mean, listing

_SUFFIX = "ExecutionProvider"
_PROVIDERS = (
    "CPU", "CUDA", "OpenVINO", "Tensorrt", "NvTensorRTRTX", "CoreML", "Dml", "ROCM", "MIGraphX",
    "QNN", "Xnnpack", "Dnnl", "ACL", "ArmNN", "CANN", "VitisAI", "Nnapi", "WebGpu", "Azure",
)  # fmt: skip


def provider_named(name: str) -> str:
    short = name.lower().removesuffix(_SUFFIX.lower())
    if known := next((provider for provider in _PROVIDERS if provider.lower() == short), None):
        return known + _SUFFIX
    # Names are matched without their common ending, which would make all of them look close.
    hint = did_you_mean(short.partition("exec")[0], _PROVIDERS, ending=_SUFFIX)
    raise OrtmatrixError(
        f"Unknown execution provider '{name}'.",
        f"{hint}Known providers: {listing(_PROVIDERS, len(_PROVIDERS))}.",
    )
