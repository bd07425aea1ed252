"""How far outputs may differ, by the precision that a model computes in."""

import mmap
import re
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ortmatrix.compare.labels import label_pickers
from ortmatrix.model.graph import all_nodes, all_tensors, int_attribute, text_of
from ortmatrix.model.randomness import RANDOM_OPS
from ortmatrix.policy.thresholds import FLOAT16_TOLERANCE, FLOAT32_TOLERANCE, QUANTISED_TOLERANCE
from ortmatrix.policy.tolerance import Tolerance

_HALF_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
_COMMON_QUANTISED_OPS = (
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantize",
    "QLinearConv",
    "MatMulInteger",
    "MatMulNBits",
)
_QUANTISED_OP = re.compile(r"[Qq]uantize|^Q[A-Z]|Integer|NBits|Bnb4|FpQ4")


def outline_of_ort_file(path: Path, ports: GraphProto) -> ModelProto:
    """Enough to tell its precision and whether it is random: operator names are plain text."""
    outline = ModelProto(graph=ports)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = [op for op in (*_COMMON_QUANTISED_OPS, *RANDOM_OPS) if data.find(op.encode()) >= 0]
    outline.graph.node.extend(NodeProto(op_type=op) for op in found)
    return outline


def tolerance_for(model: ModelProto, override: float | None) -> Tolerance:
    nodes = list(all_nodes(model))
    is_quantised = any(_QUANTISED_OP.search(text_of(op)) for op in {n.op_type for n in nodes})
    labels = frozenset(label_pickers(model))
    if override is not None or is_quantised:
        return Tolerance(
            QUANTISED_TOLERANCE if override is None else override, is_quantised, labels
        )
    types = {tensor.data_type for tensor in all_tensors(model)}
    types |= {v.type.tensor_type.elem_type for v in (*model.graph.input, *model.graph.output)}
    types |= {int_attribute(node, "to", 0) for node in nodes if node.op_type == "Cast"}
    return Tolerance(FLOAT16_TOLERANCE if types & _HALF_TYPES else FLOAT32_TOLERANCE, labels=labels)
