"""The types of a model's values, as far as onnx can tell them."""

from onnx import ModelProto, TypeProto, helper, inliner, shape_inference

from ortmatrix.model.graph import all_graphs, copy_of, domain_key


def with_types(model: ModelProto) -> ModelProto:
    """A copy with inferred types; a plain copy if the model is too broken for inference."""
    copy = copy_of(model)
    for entry in copy.opset_import:
        entry.domain = domain_key(entry.domain)
    try:
        return shape_inference.infer_shapes(copy, data_prop=False)
    except Exception:  # onnx's C++ raises many unrelated classes.
        return copy


def types_of(model: ModelProto) -> dict[str, TypeProto]:
    types = {}
    for graph in all_graphs(with_types(model)):
        for tensor in graph.initializer:
            types[tensor.name] = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        for value in (*graph.output, *graph.value_info, *graph.input):
            is_blank = value.type.HasField("tensor_type") and not value.type.tensor_type.elem_type
            if value.type.WhichOneof("value") and not is_blank:
                types[value.name] = value.type
    return types


def without_local_functions(model: ModelProto) -> ModelProto:
    """The model with each call replaced by the function's body, if onnx can do that."""
    if not model.functions:
        return model
    try:
        return inliner.inline_local_functions(model)
    except Exception:  # onnx's C++ raises many unrelated classes.
        return model
