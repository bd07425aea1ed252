"""Expand operators that ONNX defines as functions of simpler ones, such as Gelu."""

from onnx import ModelProto, helper, inliner

from ortmatrix.fix.splicing import rewrite_nodes
from ortmatrix.model.graph import domain_key
from ortmatrix.model.inference import with_types
from ortmatrix.wording import count


def expanded(alone: ModelProto) -> ModelProto | None:
    """The body of a model's one node; None if it has none."""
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
    return None if any(new.op_type == node.op_type for new in result.graph.node) else result


def expansion_step(op: str, nodes: int) -> str:
    return f"Expanded {count(nodes, f'{op} node')} into the operators that define it."


def expand_operator(model: ModelProto, op: str) -> list[str]:
    done: list[ModelProto | None] = []

    def noted(alone: ModelProto) -> ModelProto | None:
        done.append(expanded(alone))
        return done[-1]

    rewrite_nodes(model, lambda node: node.op_type == op, noted)
    nodes = sum(result is not None for result in done)
    return [expansion_step(op, nodes)] if nodes else []
