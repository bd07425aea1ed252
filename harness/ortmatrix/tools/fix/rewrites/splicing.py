"""Replace single nodes of a model by subgraphs."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from ortmatrix.model.extraction import extract
from ortmatrix.model.graph import (
    all_bodies,
    all_nodes,
    constants_of,
    domain_key,
    nested_bodies,
    opsets_of,
    reads,
    replace_nodes,
)
from ortmatrix.model.inference import types_of, without_local_functions
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import Change, Replacement
from ortmatrix.tools.fix.rewrites.names import Names, make_names_unique

FindTypes = Callable[[ModelProto], Mapping[str, TypeProto]]


def fixed_constants(model: ModelProto) -> dict[str, TensorProto]:
    """Return the constants that no caller can override.

    From IR 4, an initializer that is an input too can be overridden.
    """
    inputs = {value.name for value in model.graph.input} if model.ir_version >= 4 else set()
    return {name: tensor for name, tensor in constants_of(model).items() if name not in inputs}


def rewrite_nodes(
    model: ModelProto,
    is_wanted: Callable[[NodeProto], bool],
    rewritten: Callable[[ModelProto], Replacement | None],
    find_types: FindTypes = types_of,
) -> list[Change]:
    """Replace each wanted node for which `rewritten` has a replacement."""
    changes: list[Change] = []
    if not any(map(is_wanted, all_nodes(model))):
        return changes
    inner = (node for f in model.functions for body in nested_bodies(f) for node in body.node)
    if any(map(is_wanted, inner)):  # A function's body has no types until it is inlined.
        model.CopyFrom(without_local_functions(model))
    make_names_unique(model)
    known, constants, names = find_types(model), fixed_constants(model), Names(model)

    def replacement(node: NodeProto) -> Iterable[NodeProto]:
        if not is_wanted(node):
            return [node]
        if any(attribute.ref_attr_name for attribute in node.attribute):
            raise CannotRewriteError(f"{node.op_type} is in a function that cannot be inlined")
        # Many rewrites need no types.
        types = {name: known.get(name, TypeProto()) for name in (*reads(node), *node.output)}
        outputs = [name for name in node.output if name]
        alone = extract(model, [node], outputs=outputs, constants=constants, types=types)
        if alone is None or (result := rewritten(alone)) is None:
            return [node]
        changes.append(Change(alone, result))
        for domain in {domain_key(n.domain) for n in result.proto.graph.node} - {*opsets_of(model)}:
            model.opset_import.add(domain=domain, version=opsets_of(result.proto)[domain])
        return list(_spliced(node, result.proto.graph, names))

    # Innermost first, because replacing a body's nodes copies the subgraphs inside them.
    for body in reversed(list(all_bodies(model))):
        if any(map(is_wanted, body.node)):
            replace_nodes(body, [new for node in body.node for new in replacement(node)])
    return changes


def _spliced(old: NodeProto, graph: GraphProto, names: Names) -> Iterator[NodeProto]:
    outside = {"", *reads(old), *old.output}
    stem = old.name or next(filter(None, old.output))
    added = [tensor for tensor in graph.initializer if tensor.name not in outside]
    nodes = [helper.make_node("Constant", [], [t.name], value=t) for t in added] + list(graph.node)
    holder = GraphProto(node=_needed_for(set(old.output) - {""}, nodes))
    inside = [node for body in nested_bodies(holder) for node in body.node]
    made = (name for node in holder.node for name in node.output if name not in outside)
    renamed = {name: names.fresh(f"{stem}/{name}") for name in made}
    for node in inside:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        node.name = names.fresh(f"{stem}/{node.op_type}")
    last = holder.node[-1]
    last.name, last.doc_string = old.name, old.doc_string
    del last.metadata_props[:]
    last.metadata_props.extend(old.metadata_props)
    yield from holder.node


def _needed_for(outputs: set[str], nodes: list[NodeProto]) -> list[NodeProto]:
    """Keep only the nodes that these outputs need.

    An operator's function body often computes values that this node does not use.
    """
    needed = []
    for node in reversed(nodes):
        if not outputs.isdisjoint(node.output):
            needed.append(node)
            outputs.update(reads(node))
    return needed[::-1]
