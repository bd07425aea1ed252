"""What the graph tells of each value: above all, the precision that it is computed in."""

import mmap
import re
from functools import cache
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ortmatrix.collect.compare.labels import label_pickers
from ortmatrix.evidence.rules import Traits
from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import (
    in_running_order,
    initializer_names,
    int_attribute,
    reads,
    subgraphs,
    text_of,
)
from ortmatrix.model.inference import types_of, without_local_functions
from ortmatrix.model.randomness import RANDOM_OPS

_HALF_TYPES = {TensorProto.FLOAT16, TensorProto.BFLOAT16}
_TYPE_NAMES = ("to", "dtype")
_COMMON_QUANTISED_OPS = (
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantize",
    "QLinearConv",
    "MatMulInteger",
    "MatMulNBits",
)
_QUANTISED_OP = re.compile(r"[Qq]uantize|^Q[A-Z]|Integer")
# These compute in floats, on weights that are stored as integers.
_PACKED_PRODUCTS = re.compile(r"NBits|Bnb4|FpQ4")
_PACKED_TABLES = ("GatherBlockQuantized",)
_PRODUCTS = ("MatMul", "Gemm")
_ROUNDS_TO_INT8 = 4


def outline_of_ort_file(path: Path, ports: GraphProto) -> ModelProto:
    """Sketch an .ort file as a model, from the operator names that stand in it as plain text."""
    outline = ModelProto(graph=ports)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        found = [op for op in (*_COMMON_QUANTISED_OPS, *RANDOM_OPS) if data.find(op.encode()) >= 0]
    nodes = [NodeProto(op_type=op, output=[f"outline/{op}"]) for op in found]
    before = [*(value.name for value in ports.input), *(node.output[0] for node in nodes)]
    outputs = [value.name for value in ports.output]
    outline.graph.node.extend([*nodes, NodeProto(input=before, output=outputs)])
    return outline


def traits_of(model: ModelProto) -> dict[str, Traits]:
    """Give each output, and each value of the main graph, the traits of all that it depends on."""
    graph = without_local_functions(model).graph
    ports = (
        v for v in (*graph.input, *graph.output) if v.type.tensor_type.elem_type in _HALF_TYPES
    )
    half = {value.name for value in ports}
    half |= {tensor.name for tensor in graph.initializer if tensor.data_type in _HALF_TYPES}
    quantised, packed, weights = set[str](), set[str](), _Weights(graph)
    marks = ((quantised, weights.quantises), (packed, weights.packs), (half, _has_half_floats))
    for node in in_running_order(graph.node):
        sources = () if node.op_type in ("Shape", "Size") else reads(node)
        for names, has_it in marks:
            if not names.isdisjoint(sources) or has_it(node):
                names.update(filter(None, node.output))
    outputs = {value.name: value.type for value in graph.output}
    if any(0 in (dims_of(value.type) or ()) for value in graph.input):
        outputs = {
            name: kind for name, kind in (outputs | types_of(model)).items() if name in outputs
        }
    labels, traits = label_pickers(model), cache(Traits)
    return {
        name: traits(
            is_half=name in half,
            is_quantised=name in quantised,
            has_integer_weights=name in packed,
            is_label=name in labels,
            is_declared_empty=name in outputs and 0 in (dims_of(outputs[name]) or ()),
        )
        for name in (*outputs, *(name for node in graph.node for name in node.output))
    }


class _Weights:
    """Tells weights that are merely stored as integers from values that are quantised in a run."""

    def __init__(self, graph: GraphProto) -> None:
        # Values that are made of weights alone, and those of them that were integers.
        self._stored: set[str] = set()
        self._unpacked: set[str] = set()
        self._follow(graph)

    def quantises(self, node: NodeProto) -> bool:
        op = text_of(node.op_type)
        if _PACKED_PRODUCTS.search(op):
            return int_attribute(node, "accuracy_level", 0) == _ROUNDS_TO_INT8
        is_stored = op in _PACKED_TABLES or (
            op == "DequantizeLinear" and self._stored.issuperset(node.input[:1])
        )
        inner = (other for graph in subgraphs(node) for other in graph.node)
        return (not is_stored and bool(_QUANTISED_OP.search(op))) or any(map(self.quantises, inner))

    def packs(self, node: NodeProto) -> bool:
        """Whether it is a product with such weights."""
        is_own = node.op_type in _PRODUCTS and not self._unpacked.isdisjoint(node.input[1:2])
        inner = (other for graph in subgraphs(node) for other in graph.node)
        is_packed = _PACKED_PRODUCTS.search(text_of(node.op_type))
        return is_own or bool(is_packed) or any(map(self.packs, inner))

    def _follow(self, graph: GraphProto) -> None:
        self._stored |= initializer_names(graph)
        for node in in_running_order(graph.node):
            for body in subgraphs(node):
                self._follow(body)
            # A Gather picks rows of a table, which stay as they were stored.
            sources = node.input[:1] if node.op_type == "Gather" else reads(node)
            if (sources or node.op_type == "Constant") and self._stored.issuperset(sources):
                self._stored.update(node.output)
                if node.op_type == "DequantizeLinear" or not self._unpacked.isdisjoint(sources):
                    self._unpacked.update(node.output)


def _has_half_floats(node: NodeProto) -> bool:
    graphs = list(subgraphs(node))
    types = {
        a.t.data_type if a.HasField("t") else a.name in _TYPE_NAMES and a.i for a in node.attribute
    }
    types |= {tensor.data_type for graph in graphs for tensor in graph.initializer}
    inner = (other for graph in graphs for other in graph.node)
    return bool(types & _HALF_TYPES) or any(map(_has_half_floats, inner))
