"""Optimisation barriers: no-op nodes that prevent operator fusion or constant folding."""

from collections.abc import Callable, Collection, Iterator, Sequence

from onnx import ModelProto, NodeProto, helper

from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import (
    GraphIndex,
    all_bodies,
    all_nodes,
    nested_bodies,
    replace_nodes,
    subgraphs,
)
from ortmatrix.tools.fix.rewrites.names import Names

# The arguments are the value's name, the name for the barrier's output, and any model input.
Barrier = Callable[[str, str, str], list[NodeProto]]


def _reshape(value: str, twin: str, _: str) -> list[NodeProto]:
    """Reshape a value to its own shape, which copies nothing."""
    shape = helper.make_node("Shape", [value], [f"{twin}/shape"])
    return [shape, helper.make_node("Reshape", [value, *shape.output], [twin])]


def _concat(value: str, twin: str, _: str) -> list[NodeProto]:
    return [helper.make_node("Concat", [value], [twin], axis=0)]


def _unfoldable_reshape(value: str, twin: str, model_input: str) -> list[NodeProto]:
    """Reshape a value to its own shape, at run time.

    Its shape seems to depend on an input, so not even a constant is folded through it.
    """
    shape, size, zero, late = (f"{twin}/{name}" for name in ("shape", "size", "zero", "late"))
    return [
        helper.make_node("Shape", [value], [shape]),
        helper.make_node("Size", [model_input], [size]),
        helper.make_node("Sub", [size, size], [zero]),
        helper.make_node("Add", [shape, zero], [late]),
        helper.make_node("Reshape", [value, late], [twin]),
    ]


def places_in(nodes: Sequence[NodeProto]) -> Iterator[tuple[str, Barrier]]:
    """Yield each (value, barrier) that might stop these nodes being optimised, cheapest first."""
    inner = [n for node in nodes for g in subgraphs(node) for b in nested_bodies(g) for n in b.node]
    every = [*nodes, *inner]
    made = {name for node in every for name in node.output}
    read = [name for node in every for name in node.input if name]
    between = dict.fromkeys(name for name in read if name in made)
    yield from ((name, barrier) for barrier in (_reshape, _concat) for name in between)
    yield from ((name, _unfoldable_reshape) for name in dict.fromkeys([*between, *read]))


def insert_barriers(model: ModelProto, values: Collection[str], barrier: Barrier) -> None:
    names = Names(model)
    tensors = (v.name for v in required_inputs(model.graph) if v.type.HasField("tensor_type"))
    model_input = next(tensors, "")
    for body in reversed(list(all_bodies(model))):
        nodes: list[NodeProto] = []
        twins: dict[str, str] = {}
        for node in body.node:
            for value in (name for name in node.input if name in values and name not in twins):
                twins[value] = names.fresh(f"{value}/unfused")
                nodes += barrier(value, twins[value], model_input or value)
            node.input[:] = [twins.get(name, name) for name in node.input]
            nodes.append(node)
        if twins:
            replace_nodes(body, nodes)


def neighbours_by_value(model: ModelProto) -> dict[str, tuple[str, ...]]:
    """Map each value to the operator that makes it, followed by those that read it."""
    index = GraphIndex(all_nodes(model))

    def neighbours(name: str) -> tuple[str, ...]:
        maker, readers = index.producer(name), {node.op_type for node, _ in index.users[name]}
        return maker.op_type if maker else "a constant", *sorted(readers)

    return {name: neighbours(name) for name in index.users if name}
