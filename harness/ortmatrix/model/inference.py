"""Type and shape inference, function inlining and operator schemas, using the onnx package."""

from collections import defaultdict
from collections.abc import Mapping

from onnx import ModelProto, TypeProto, defs, helper, inliner, shape_inference

from ortmatrix.model.facts import dims_of, type_name
from ortmatrix.model.graph import all_graphs, all_nodes, copy_of, domain_key, opsets_of, set_opset


def with_types(model: ModelProto, *, follow_shapes: bool = False) -> ModelProto:
    """Return a copy with inferred types; a plain copy if the model is too broken for inference."""
    copy = copy_of(model)
    for entry in copy.opset_import:
        entry.domain = domain_key(entry.domain)
    try:
        return shape_inference.infer_shapes(copy, data_prop=follow_shapes)
    except Exception:  # onnx's C++ raises many unrelated classes.
        return copy


def types_of(model: ModelProto, *, follow_shapes: bool = False) -> dict[str, TypeProto]:
    types = {}
    for graph in all_graphs(with_types(model, follow_shapes=follow_shapes)):
        for tensor in graph.initializer:
            types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        for value in (*graph.output, *graph.value_info, *graph.input):
            is_blank = value.type.HasField("tensor_type") and not value.type.tensor_type.elem_type
            if value.type.WhichOneof("value") and not is_blank:
                types[value.name] = value.type
    return types


def input_types_of(model: ModelProto, op: str) -> tuple[str, ...]:
    """Name the types that an operator's nodes take. Empty if unknown, or not the same for all."""
    types = types_of(model)
    taken = {
        tuple(type_name(types[name]) if name in types else "" for name in node.input if name)
        for node in all_nodes(model)
        if node.op_type == op
    }
    only = taken.pop() if len(taken) == 1 else ()
    return tuple(dict.fromkeys(only)) if all(only) else ()


def types_at(model: ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, TypeProto]:
    """Infer types for inputs of these shapes, ignoring the shapes that the model declares."""
    bare = copy_of(model)
    del bare.graph.value_info[:]
    for value in (*bare.graph.input, *bare.graph.output):
        if value.type.HasField("tensor_type") and value.name in shapes:
            kind = value.type.tensor_type.elem_type
            value.type.CopyFrom(helper.make_tensor_type_proto(kind, shapes[value.name]))
        elif value.type.HasField("tensor_type") and value not in bare.graph.input:
            value.type.tensor_type.ClearField("shape")
    return types_of(bare, follow_shapes=True)


def without_local_functions(model: ModelProto) -> ModelProto:
    """Inline the model's local functions. Return it unchanged if onnx's inliner fails."""
    if not model.functions:
        return model
    # The inliner forgets default attributes, and skips a function that imports another opset.
    # ONNX allows that only where its operators are the same in both.
    copy = copy_of(model)
    defaults = {(f.domain, f.name, f.overload): f.attribute_proto for f in model.functions}
    for node in all_nodes(copy):
        given = {attribute.name for attribute in node.attribute}
        own = defaults.get((node.domain, node.op_type, node.overload), ())
        node.attribute.extend(attribute for attribute in own if attribute.name not in given)
    for domain, version in opsets_of(model).items():
        set_opset(copy, domain, version)
    try:
        return inliner.inline_local_functions(copy)
    except Exception:  # onnx's C++ raises many unrelated classes.
        return model


def schema_at(op: str, domain: str, opset: int) -> defs.OpSchema | None:
    """Return the operator's schema at this opset.

    None if there is none, or onnx does not know it.
    """
    try:
        return defs.get_schema(op, opset, domain)
    except (defs.SchemaError, TypeError):
        return None


def axes_with_two_sizes(
    model: ModelProto, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, list[int]]:
    """Return each symbolic dimension that takes more than one size for these input shapes."""
    types, graph = types_at(model, shapes), model.graph
    sizes: defaultdict[str, set[int]] = defaultdict(set)
    for value in (*graph.input, *graph.value_info, *graph.output):
        real = dims_of(types.get(value.name, TypeProto())) or ()
        for name, size in zip(dims_of(value.type) or (), real, strict=False):
            if isinstance(name, str) and isinstance(size, int):
                sizes[name].add(size)
    return {name: sorted(found) for name, found in sizes.items() if len(found) > 1}
