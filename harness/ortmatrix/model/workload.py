"""Estimate one run's multiply-adds from the graph alone, so it is the same on every machine."""

import math
import re
from collections.abc import Mapping

from onnx import ModelProto, NodeProto, TensorProto

from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import all_nodes, int_attribute, text_of
from ortmatrix.model.inference import types_at

Shapes = Mapping[str, tuple[int, ...]]
# Work is counted in multiply-adds. One core does this many in about a tenth of a second.
LIGHT = 5e9
_WORK_PER_NODE, _WORK_PER_ELEMENT = 2e4, 4
_MATMUL_LIKE = re.compile(r"MatMul|Gemm|Conv(?!ert)|LSTM|GRU|RNN|Attention")
# Guesses for where shape inference fails: the input floats per sequence position (such as a
# token), and the frames that a convolution processes per position.
_FLOATS_PER_POSITION, _FRAMES_PER_POSITION = 1000, 30
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)


class Workload:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._known: dict[str, float] = {}

    def at(self, shapes: Shapes) -> float:
        """Estimate the work for inputs of these shapes."""
        if str(shapes) not in self._known:
            self._known[str(shapes)] = self._estimate(shapes)
        return self._known[str(shapes)]

    def _estimate(self, shapes: Shapes) -> float:
        types = types_at(self._model, shapes)
        sizes = {name: dims_of(kind) for name, kind in types.items()}
        known = {
            name: [dim for dim in dims if isinstance(dim, int)]
            for name, dims in sizes.items()
            if dims is not None and all(isinstance(dim, int) for dim in dims)
        }

        def positions(name: str) -> float:
            is_index = name in types and types[name].tensor_type.elem_type in _INTEGERS
            return math.prod(shapes[name]) / (1 if is_index else _FLOATS_PER_POSITION)

        most = max([1.0, *map(positions, shapes)])
        fed = _WORK_PER_ELEMENT * sum(map(math.prod, shapes.values()))
        return fed + sum(_node_work(node, known, most) for node in all_nodes(self._model))


def _node_work(node: NodeProto, known: Mapping[str, list[int]], positions: float) -> float:
    op, output = text_of(node.op_type), known.get(node.output[0] if node.output else "")
    work = _WORK_PER_NODE + _WORK_PER_ELEMENT * math.prod(output or [0])
    if op in ("Loop", "Scan"):  # The number of iterations is unknown.
        return work + LIGHT / 10
    if not _MATMUL_LIKE.search(op) or len(node.input) < 2:
        return work
    first, *others = (known.get(name) for name in node.input)
    weight = max(filter(None, others), key=math.prod, default=[1])
    if output and op.endswith(("Conv", "ConvInteger")):
        return work + math.prod(output) * math.prod(weight[1:])
    if output and first and ("MatMul" in op or "Gemm" in op):
        return work + math.prod(output) * first[0 if int_attribute(node, "transA", 0) else -1]
    return work + math.prod(weight) * positions * (_FRAMES_PER_POSITION if "Conv" in op else 1)
