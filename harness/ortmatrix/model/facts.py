"""A model's inputs, outputs and header, as reports show them."""

from collections import Counter

from onnx import GraphProto, ModelProto, TensorProto, TypeProto, ValueInfoProto

from ortmatrix.evidence.model_facts import Dim, ModelFacts, ValueInfo
from ortmatrix.model.graph import all_nodes, initializer_names, text_of
from ortmatrix.model.model import Model
from ortmatrix.wording import clip

_METADATA_CHARACTERS = 300


def required_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    filled = initializer_names(graph)
    return [value for value in graph.input if value.name not in filled]


def element_name(data_type: int) -> str:
    known = data_type in TensorProto.DataType.values()
    return TensorProto.DataType.Name(data_type) if known else f"TYPE_{data_type}"


def type_name(kind: TypeProto) -> str:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return f"SEQUENCE({type_name(kind.sequence_type.elem_type)})"
        case "optional_type":
            return f"OPTIONAL({type_name(kind.optional_type.elem_type)})"
        case "map_type":
            key = element_name(kind.map_type.key_type)
            return f"MAP({key},{type_name(kind.map_type.value_type)})"
        case "sparse_tensor_type":
            return f"SPARSE({element_name(kind.sparse_tensor_type.elem_type)})"
    return element_name(kind.tensor_type.elem_type)


def dims_of(kind: TypeProto) -> tuple[Dim, ...] | None:
    """Return the axes of a tensor, or of the tensors inside a container.

    None if the rank is unknown.
    """
    if kind.HasField("sequence_type"):
        return dims_of(kind.sequence_type.elem_type)
    if kind.HasField("optional_type"):
        return dims_of(kind.optional_type.elem_type)
    tensor = kind.sparse_tensor_type if kind.HasField("sparse_tensor_type") else kind.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") else text_of(dim.dim_param) or None
        for dim in tensor.shape.dim
    )


def value_info(value: ValueInfoProto) -> ValueInfo:
    name = text_of(value.name)
    return ValueInfo(name=name, elem_type=type_name(value.type), dims=dims_of(value.type))


def map_labels(model: ModelProto) -> dict[str, list[int | str]]:
    """Map each output that a ZipMap makes to its labels, in the order of the scores."""
    outputs = {value.name for value in model.graph.output}
    zips = (node for node in model.graph.node if node.op_type == "ZipMap" and node.attribute)
    return {
        name: [*node.attribute[0].ints, *map(text_of, node.attribute[0].strings)]
        for node in zips
        for name in outputs.intersection(node.output)
    }


def node_types(graph: GraphProto) -> tuple[str, ...]:
    return tuple(text_of(node.op_type) for node in graph.node)


def model_facts(model: Model, graph: GraphProto) -> ModelFacts:
    """Collect what a report says about the model.

    `graph` gives the inputs and outputs, which for an .ort file only a runtime knows.
    """
    proto = model.proto
    operators = Counter(text_of(node.op_type) for node in all_nodes(proto))
    return ModelFacts(
        name=model.path.name,
        path=str(model.path),
        sha256=model.sha256,
        size=model.states[0].size,
        ir_version=None if model.is_ort_format else proto.ir_version,
        opsets={text_of(domain): version for domain, version in model.opsets.items()},
        producer=f"{text_of(proto.producer_name)} {text_of(proto.producer_version)}".strip(),
        weights=model.weights,
        inputs=tuple(map(value_info, required_inputs(graph))),
        outputs=tuple(map(value_info, graph.output)),
        operators=dict(operators.most_common()),
        metadata={
            text_of(entry.key): clip(text_of(entry.value), _METADATA_CHARACTERS)
            for entry in proto.metadata_props
        },
    )
