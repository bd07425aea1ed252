"""Replacing nodes of a model, each by the nodes of a small model of its own."""

from collections.abc import Callable, Iterable, Iterator

from onnx import GraphProto, ModelProto, NodeProto, helper

from ortmatrix.fix import CannotRewriteError
from ortmatrix.model.extraction import extract
from ortmatrix.model.graph import (
    all_bodies,
    all_graphs,
    all_nodes,
    constants_of,
    initializer_names,
    nested_bodies,
    reads,
    replace_nodes,
)
from ortmatrix.model.inference import types_of, without_local_functions


class Names:
    """Hands out names that nothing in a model has."""

    def __init__(self, model: ModelProto) -> None:
        self._taken = {name for node in all_nodes(model) for name in (node.name, *node.output)}
        for graph in all_graphs(model):
            self._taken |= initializer_names(graph) | {value.name for value in graph.input}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name


def rewrite_nodes(
    model: ModelProto,
    is_wanted: Callable[[NodeProto], bool],
    rewritten: Callable[[ModelProto], ModelProto | None],
) -> None:
    """`rewritten` gets each wanted node as a model, and returns None to leave it as it is."""
    if not any(map(is_wanted, all_nodes(model))):
        return
    inner = (node for f in model.functions for body in nested_bodies(f) for node in body.node)
    if any(map(is_wanted, inner)):  # A function's body has no types until it is inlined.
        model.CopyFrom(without_local_functions(model))
    types, constants, names = types_of(model), constants_of(model), Names(model)
    if model.ir_version >= 4:  # There, an initializer that is an input can be overridden.
        for value in model.graph.input:
            constants.pop(value.name, None)
    released: set[str] = set()

    def replacement(node: NodeProto) -> Iterable[NodeProto]:
        if not is_wanted(node):
            return [node]
        outputs = [name for name in node.output if name]
        alone = extract(model, [node], outputs=outputs, constants=constants, types=types)
        if alone is None:
            raise CannotRewriteError(f"the input types of a {node.op_type} node are unknown")
        if (result := rewritten(alone)) is None:
            return [node]
        released.update(node.input)
        return list(_spliced(node, result.graph, names))

    # Innermost first, because replacing a body's nodes copies the subgraphs inside them.
    for body in reversed(list(all_bodies(model))):
        if any(map(is_wanted, body.node)):
            replace_nodes(body, [new for node in body.node for new in replacement(node)])
    drop_orphans(model, released)


def _spliced(old: NodeProto, graph: GraphProto, names: Names) -> Iterator[NodeProto]:
    outside = {"", *reads(old), *old.output}
    stem = old.name or next(filter(None, old.output))
    added = [tensor for tensor in graph.initializer if tensor.name not in outside]
    nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in added] + list(graph.node)
    holder = GraphProto(node=nodes)
    inside = [node for body in nested_bodies(holder) for node in body.node]
    renamed = {
        n: names.fresh(f"{stem}/{n}")
        for node in holder.node
        for n in node.output
        if n not in outside
    }
    for node in inside:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        node.name = names.fresh(f"{stem}/{node.op_type}")
    last = holder.node[-1]
    last.name, last.doc_string = old.name, old.doc_string
    del last.metadata_props[:]
    last.metadata_props.extend(old.metadata_props)
    yield from holder.node


def drop_orphans(model: ModelProto, candidates: Iterable[str]) -> None:
    """Remove those of these initializers that a rewrite left unused; runtimes warn of them."""
    used = {name for node in all_nodes(model) for name in node.input}
    used |= {value.name for graph in all_graphs(model) for value in (*graph.input, *graph.output)}
    unused = set(candidates) - used
    for graph in all_graphs(model):
        orphans = unused & initializer_names(graph)
        for values in (graph.initializer, graph.value_info):
            for index in reversed(range(len(values))):
                if values[index].name in orphans:
                    del values[index]
