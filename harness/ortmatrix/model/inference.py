"""The types of a model's values, as far as onnx can tell them."""

from collections.abc import Mapping

from onnx import ModelProto, TypeProto, helper, inliner, shape_inference

from ortmatrix.model.graph import all_graphs, copy_of, domain_key


def with_types(model: ModelProto, *, follow_shapes: bool = False) -> ModelProto:
    """A copy with inferred types; a plain copy if the model is too broken for inference."""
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


def types_at(model: ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, TypeProto]:
    """For inputs of these shapes, whatever the model's own hints say."""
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
    """The model with each call replaced by the function's body, if onnx can do that."""
    if not model.functions:
        return model
    try:
        return inliner.inline_local_functions(model)
    except Exception:  # onnx's C++ raises many unrelated classes.
        return model
