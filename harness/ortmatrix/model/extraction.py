"""Extract a subgraph as a standalone model, or change which values a model outputs."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from ortmatrix.model.graph import GraphIndex, all_nodes, copy_of, reads, replace_nodes


def extract(
    source: ModelProto,
    nodes: Sequence[NodeProto],
    *,
    outputs: Sequence[str],
    constants: Mapping[str, TensorProto],
    types: Mapping[str, TypeProto],
) -> ModelProto | None:
    """Make a model of these nodes.

    What the nodes need from outside becomes an input. None if such a value has no type.
    """
    model = ModelProto(ir_version=max(source.ir_version, 4), opset_import=source.opset_import)
    graph = model.graph
    graph.name = "part"
    graph.node.extend(nodes)
    made = {name for node in nodes for name in node.output}
    sparse = {tensor.values.name: tensor for tensor in source.graph.sparse_initializer}
    for name in dict.fromkeys([name for node in nodes for name in reads(node)] + list(outputs)):
        if name in made:
            continue
        if name in constants:
            graph.initializer.append(constants[name])
            graph.initializer[-1].name = name
        elif name in sparse:
            graph.sparse_initializer.append(sparse[name])
        elif name in types:
            graph.input.append(helper.make_value_info(name, types[name]))
        else:
            return None
    for name in outputs:
        graph.output.add(name=name, type=types.get(name))
    _add_called_functions(model, source)
    return model


def with_outputs(model: ModelProto, names: Iterable[str]) -> ModelProto:
    """Return a copy with these values added to the graph outputs."""
    exposed = copy_of(model)
    shown = {output.name for output in model.graph.output}
    exposed.graph.output.extend(ValueInfoProto(name=name) for name in sorted(set(names) - shown))
    return exposed


def with_only_outputs(model: ModelProto, names: Iterable[str]) -> ModelProto:
    """Return a copy whose graph outputs are only these values."""
    copy = copy_of(model)
    del copy.graph.output[:]
    copy.graph.output.extend(ValueInfoProto(name=name) for name in names)
    return copy


def up_to(model: ModelProto, names: Sequence[str]) -> ModelProto | None:
    """Return a copy that computes only these values. None if one is not in the main graph."""
    index = GraphIndex(model.graph.node)
    if not {*index.place, *(value.name for value in model.graph.input)} >= set(names):
        return None
    front = with_only_outputs(model, names)
    replace_nodes(front.graph, index.producers(index.sources(names)))
    return front


def _add_called_functions(model: ModelProto, source: ModelProto) -> None:
    spare = list(source.functions)
    while spare:
        calls = {(node.domain, node.op_type) for node in all_nodes(model)}
        called = [function for function in spare if (function.domain, function.name) in calls]
        if not called:
            return
        model.functions.extend(called)
        spare = [function for function in spare if function not in called]
