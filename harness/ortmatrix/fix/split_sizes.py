"""Spell out the sizes of a Split that gives only `num_outputs`. onnx's converter cannot."""

import math

from onnx import ModelProto, TensorProto, helper

from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import attribute_of, copy_of, int_attribute


def with_split_sizes(alone: ModelProto) -> ModelProto | None:
    """None unless the model's one node is such a Split, along an axis of fixed size."""
    result = copy_of(alone)
    node, values = result.graph.node[0], result.graph.input
    parts = attribute_of(node, "num_outputs")
    dims = dims_of(values[0].type) if values else None
    if node.op_type != "Split" or parts is None or not dims:
        return None
    size = dims[int_attribute(node, "axis", 0) % len(dims)]
    if not isinstance(size, int):
        return None
    each = math.ceil(size / parts.i)
    sizes = [each] * (parts.i - 1) + [size - each * (parts.i - 1)]
    name = f"{node.input[0]}_sizes"
    result.graph.initializer.append(
        helper.make_tensor(name, TensorProto.INT64, [len(sizes)], sizes)
    )
    node.attribute.remove(parts)
    node.input[1:] = [name]
    return result
