"""Copies of a model in which values move a little just before they are rounded or quantised.

One value that falls the other way at such a step can grow into another output altogether. No
change to the inputs shows that where they are token ids.
"""

import re
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ortmatrix.model.graph import (
    copy_of,
    initializer_names,
    int_attribute,
    opsets_of,
    replace_nodes,
    text_of,
)
from ortmatrix.model.inference import types_of

_ROUNDS = re.compile(r"Round|Floor|Ceil|QuantizeLinear|DynamicQuantize.*")
_FIRST_OPSET_WITH_SIN = 7
_ULP = float(np.finfo(np.float32).eps)


def with_rounding_nudged(model: ModelProto, ulps: Sequence[int]) -> list[ModelProto]:
    """Return a nudged copy for each number of ULPs; none if the main graph never rounds."""
    rounding = list(filter(_rounds, model.graph.node))
    if not rounding or opsets_of(model).get("", 0) < _FIRST_OPSET_WITH_SIN:
        return []
    types, weights = types_of(model), initializer_names(model.graph)

    def takes_float32(node: NodeProto) -> bool:
        kind = types.get(node.input[0], TypeProto()).tensor_type.elem_type
        if node.op_type == "MatMulNBits":  # onnx infers no types past it, but its scales tell.
            kind = types.get(node.input[2], TypeProto()).tensor_type.elem_type
        return kind == TensorProto.FLOAT or node.op_type.startswith("Dynamic")

    marked = {n.output[0] for n in rounding if takes_float32(n) and n.input[0] not in weights}
    return [_nudged(model, marked, number * _ULP) for number in ulps] if marked else []


def _rounds(node: NodeProto) -> bool:
    quantises_inside = (
        node.op_type == "MatMulNBits" and int_attribute(node, "accuracy_level", 0) == 4
    )
    return quantises_inside or bool(_ROUNDS.fullmatch(text_of(node.op_type)))


def _nudged(model: ModelProto, marked: set[str], size: float) -> ModelProto:
    """Turn each marked x into x + size * x * sin(4099 x); the sine is a fixed random sign."""
    proto = copy_of(model)
    nodes = [
        helper.make_node(
            "Constant", [], [name], value=numpy_helper.from_array(np.array(value, np.float32))
        )
        for name, value in (("nudge/size", size), ("nudge/pitch", 4099))
    ]
    for node in proto.graph.node:
        if node.output and node.output[0] in marked:
            x, stem = node.input[0], f"nudge/{node.output[0]}/"
            chain = [
                ("Mul", x, "nudge/pitch"),
                ("Sin", stem + "0"),
                ("Mul", stem + "1", "nudge/size"),
            ]
            chain += [("Mul", stem + "2", x), ("Add", stem + "3", x)]
            nodes += [
                helper.make_node(op, ins, [f"{stem}{n}"]) for n, (op, *ins) in enumerate(chain)
            ]
            node.input[0] = stem + "4"
        nodes.append(node)
    replace_nodes(proto.graph, nodes)
    return proto
