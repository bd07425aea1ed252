"""Walking a model: its subgraphs, functions, nodes and tensors.

onnx_ir is not used: it refuses map types, and its round trip changes graphs.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

Body = GraphProto | FunctionProto


def domain_key(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(model: ModelProto) -> dict[str, int]:
    return {domain_key(entry.domain): entry.version for entry in model.opset_import}


def set_opset(
    model: ModelProto, domain: str, version: int | None, *, in_functions: bool = True
) -> None:
    """Set a domain's opset version, or remove its import if None. "" also matches "ai.onnx"."""
    functions = model.functions if in_functions else ()
    for imports in [model.opset_import, *(function.opset_import for function in functions)]:
        for entry in [entry for entry in imports if domain_key(entry.domain) == domain]:
            if version is None:
                imports.remove(entry)
            else:
                entry.version = version


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def replace_nodes(body: Body, nodes: Iterable[NodeProto]) -> None:
    holder = GraphProto(node=nodes)
    del body.node[:]
    body.node.extend(holder.node)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def nested_bodies(body: Body) -> Iterator[Body]:
    yield body
    for node in body.node:
        for graph in subgraphs(node):
            yield from nested_bodies(graph)


def all_bodies(model: ModelProto) -> Iterator[Body]:
    yield from nested_bodies(model.graph)
    for function in model.functions:
        yield from nested_bodies(function)


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    return (body for body in all_bodies(model) if isinstance(body, GraphProto))


def all_nodes(model: ModelProto) -> Iterator[NodeProto]:
    return (node for body in all_bodies(model) for node in body.node)


def used_domains(model: ModelProto) -> set[str]:
    return {domain_key(node.domain) for node in all_nodes(model)}


def op_types_in(model: ModelProto) -> frozenset[str]:
    return frozenset(text_of(node.op_type) for node in all_nodes(model))


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    attributes: list[AttributeProto] = [a for f in model.functions for a in f.attribute_proto]
    attributes += [attribute for node in all_nodes(model) for attribute in node.attribute]
    graphs = list(all_graphs(model))
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    for graph in graphs:
        yield from graph.initializer
    for attribute in attributes:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            sparse.append(attribute.sparse_tensor)
        yield from attribute.tensors
        sparse += attribute.sparse_tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def initializer_names(graph: GraphProto) -> set[str]:
    dense = {tensor.name for tensor in graph.initializer}
    return dense | {tensor.values.name for tensor in graph.sparse_initializer}


def constants_of(model: ModelProto) -> dict[str, TensorProto]:
    """Return initializers and Constant tensors by name, those of subgraphs included."""
    found = {tensor.name: tensor for graph in all_graphs(model) for tensor in graph.initializer}
    for node in all_nodes(model):
        if node.op_type == "Constant" and node.output and node.attribute:
            value = node.attribute[0]
            if value.HasField("t"):
                found[node.output[0]] = value.t
            elif value.name in ("value_int", "value_ints"):
                numbers, dims = (value.ints, [len(value.ints)]) if value.ints else ([value.i], [])
                if value.ints or value.name == "value_int":
                    tensor = TensorProto(data_type=TensorProto.INT64, dims=dims, int64_data=numbers)
                    found[node.output[0]] = tensor
    return found


def reads(node: NodeProto) -> list[str]:
    """Return a node's input names, plus the outer-scope values that its subgraphs use."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        local = {value.name for value in graph.input} | initializer_names(graph)
        local.update(name for inner in graph.node for name in inner.output)
        wanted = [name for inner in graph.node for name in reads(inner)]
        names += [n for n in wanted + [value.name for value in graph.output] if n not in local]
    return list(dict.fromkeys(names))


class GraphIndex:
    """Looks up the producer and the consumers of each value in a list of nodes."""

    def __init__(self, nodes: Iterable[NodeProto]) -> None:
        self.nodes = list(nodes)
        # The index in `nodes` of each value's producer.
        self.place = {name: at for at, n in enumerate(self.nodes) for name in n.output if name}

    def producer(self, name: str) -> NodeProto | None:
        return self.nodes[self.place[name]] if name in self.place else None

    @cached_property
    def users(self) -> defaultdict[str, list[tuple[NodeProto, int]]]:
        """Each value's consumers, as (node, input index)."""
        found = defaultdict(list)
        for node in (node for node in self.nodes if node.output):
            for position, name in enumerate(node.input):
                found[name].append((node, position))
        return found

    def sources(self, names: Iterable[str], stop_at: Collection[str] = ()) -> set[str]:
        """Return these values and all upstream of them, stopping at the op types in `stop_at`."""
        waiting, found = list(names), set()
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                node = self.producer(name)
                waiting += reads(node) if node and node.op_type not in stop_at else []
        return found

    def producers(self, names: Iterable[str]) -> list[NodeProto]:
        """Return the nodes that produce these values, in graph order."""
        return [self.nodes[at] for at in sorted({self.place[n] for n in names if n in self.place})]


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """Sort nodes topologically, keeping their order where possible. Nodes on a cycle come last."""
    producer = GraphIndex(nodes).place
    waiting = [{producer[name] for name in reads(node) if name in producer} for node in nodes]
    followers = defaultdict(list)
    for index, needed in enumerate(waiting):
        for earlier in needed:
            followers[earlier].append(index)
    ready = [index for index, needed in enumerate(waiting) if not needed]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for index in followers[order[-1]]:
            waiting[index].discard(order[-1])
            if not waiting[index]:
                heapq.heappush(ready, index)
    return [nodes[index] for index in order + [i for i, needed in enumerate(waiting) if needed]]


def attribute_of(node: NodeProto, name: str) -> AttributeProto | None:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def int_attribute(node: NodeProto, name: str, default: int) -> int:
    attribute = attribute_of(node, name)
    return attribute.i if attribute else default


def text_of(value: str | bytes) -> str:
    """Decode a string field. Protobuf hands over one that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")
