"""The inputs and outputs that each product or language binding can pass to a model.

None of them sets a session option that changes a result, unless its user asks for one. The npm
packages have no entry, since they are themselves what is measured.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.judge.criteria import TargetVerdict

_NARROW = frozenset(["FLOAT", "INT8", "UINT8", "INT32", "UINT32", "INT64", "UINT64", "STRING"])
_USUAL = _NARROW | {"FLOAT16", "DOUBLE", "INT16", "UINT16", "BOOL"}


@dataclass(frozen=True)
class Api:
    title: str
    # The element types of its tensors.
    tensors: frozenset[str]
    # Where in its maker's repository that is written.
    source: str
    # "input" and "output", where it passes sequences and maps too.
    containers: tuple[str, ...] = ()

    def passes(self, role: str, port: ValueInfo) -> bool:
        return port.elem_type in self.tensors or (role in self.containers and "(" in port.elem_type)


_TRITON = "onnxruntime_backend: src/onnxruntime_utils.cc"
APIS = {
    "triton": Api("Triton", _USUAL | {"BFLOAT16"}, _TRITON),
    "triton-before-26.03": Api("Triton", _USUAL, f"{_TRITON}, on the branches up to r26.02"),
    "objc": Api("the Objective-C API", _NARROW, "onnxruntime: objectivec/ort_enums.mm"),
    "react-native": Api(
        "onnxruntime-react-native", _USUAL, "onnxruntime: js/react_native/cpp/TensorUtils.cpp"
    ),
    "java": Api(
        "the Java API",
        _USUAL | {"BFLOAT16"},
        "onnxruntime: OnnxJavaType.java, and OrtSession.run, which takes only OnnxTensorLike",
        ("output",),
    ),
    "csharp": Api(
        "the C# API",
        _USUAL | {"BFLOAT16"},
        "onnxruntime: TensorBase in Tensors/Tensor.shared.cs",
        ("input", "output"),
    ),
}


@dataclass(frozen=True)
class UnsupportedPort:
    """An input or output that a target's API cannot pass."""

    api: Api
    role: str
    port: ValueInfo
    # False where the target can also reach onnxruntime through its C API.
    is_sure: bool

    @property
    def is_a_zip_map(self) -> bool:
        return self.role == "output" and self.port.elem_type.startswith("SEQUENCE(MAP")


def unsupported_ports(target: TargetVerdict, model: ModelFacts) -> Iterator[UnsupportedPort]:
    ports = [("input", port) for port in model.inputs] + [("output", p) for p in model.outputs]
    for name, use in target.apis.items():
        for role, port in ports if name in APIS else ():
            if not APIS[name].passes(role, port):
                yield UnsupportedPort(APIS[name], role, port, use == "yes")
