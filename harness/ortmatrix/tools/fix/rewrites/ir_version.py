"""Lower the IR version, when nothing in the model needs the newer one."""

from collections.abc import Iterator

from onnx import ModelProto, TypeProto

from ortmatrix.model.facts import element_name
from ortmatrix.model.graph import all_graphs, all_nodes, all_tensors, int_attribute
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import Step

# The last element type that each IR version added.
_LAST_TYPE_OF_IR = {8: 16, 9: 20, 10: 22, 11: 23, 12: 24, 13: 26, 14: 28}


def lower_ir_version(model: ModelProto, highest: int) -> list[Step]:
    before = model.ir_version
    for feature, needed in _features(model):
        if needed > highest:
            raise CannotRewriteError(
                f"it uses {feature}, which needs IR {needed}; the target reads up to IR {highest}"
            )
    model.ir_version = highest
    return [
        Step(f"Lowered the IR version from {before} to {highest}; nothing needs the newer one.")
    ]


def _features(model: ModelProto) -> Iterator[tuple[str, int]]:
    """Yield each feature that the model uses, with the IR version that it needs.

    Metadata does not count: an older reader skips it.
    """
    nodes = list(all_nodes(model))
    elements = {tensor.data_type for tensor in all_tensors(model)}
    elements |= {int_attribute(node, name, 0) for node in nodes for name in ("to", "output_dtype")}
    for graph in all_graphs(model):
        elements |= {_element(v.type) for v in (*graph.input, *graph.output, *graph.value_info)}
    for element in sorted(elements):
        if element > _LAST_TYPE_OF_IR[8]:
            known = (ir for ir, last in _LAST_TYPE_OF_IR.items() if element <= last)
            yield f"the type {element_name(element)}", next(known, model.ir_version)
    if model.functions:
        yield "local functions", 8
    if any(function.attribute_proto for function in model.functions):
        yield "default values of function attributes", 9
    if any(node.overload for node in nodes):
        yield "function overloads", 10
    if model.configuration:
        yield "a multi-device configuration", 11


def _element(kind: TypeProto) -> int:
    if kind.HasField("sequence_type"):
        return _element(kind.sequence_type.elem_type)
    if kind.HasField("optional_type"):
        return _element(kind.optional_type.elem_type)
    return int(kind.tensor_type.elem_type)
