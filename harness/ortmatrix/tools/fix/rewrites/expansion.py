"""Expand operators that ONNX defines as functions of simpler ones, such as Gelu."""

from onnx import ModelProto, helper, inliner

from ortmatrix.model.graph import domain_key
from ortmatrix.model.inference import with_types
from ortmatrix.tools.fix.rewrites.changes import Replacement

EXPANDED = "Expanded {} into the operators that define it."


def expanded(alone: ModelProto) -> Replacement | None:
    """Replace the model's only node by its function body, from ONNX or from a local function."""
    node = alone.graph.node[0]
    typed = with_types(alone)
    for tensor in typed.graph.initializer:  # The inliner does not read an initializer's own type.
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        typed.graph.value_info.append(value)
    try:
        result = inliner.inline_selected_functions(
            typed,
            [(domain_key(node.domain), node.op_type)],
            inline_schema_functions=True,
        )
    except Exception:  # onnx's C++ raises many unrelated classes.
        return None
    if any(new.op_type == node.op_type for new in result.graph.node):
        return None
    return Replacement(result, EXPANDED)
