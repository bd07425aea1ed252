"""The random operators of a model."""

import re

from onnx import GraphProto, ModelProto, NodeProto

from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.graph import (
    GraphIndex,
    all_nodes,
    attribute_of,
    constants_of,
    copy_of,
    nested_bodies,
    text_of,
)
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.weights import array_of

RANDOM_OPS = ("RandomNormal", "RandomUniform", "Bernoulli", "Multinomial", "Sampling")
_RANDOM = re.compile("|".join(RANDOM_OPS))


def is_random_node(node: NodeProto) -> bool:
    may_train = "Dropout" in text_of(node.op_type) and len(node.input) > 2
    return may_train or bool(_RANDOM.match(text_of(node.op_type)))


def is_random(model: ModelProto) -> bool:
    """Whether an output depends on a random node. Dropout counts only in training mode."""
    if not any(map(is_random_node, all_nodes(model))):
        return False
    flat = without_local_functions(model)
    index, constants = GraphIndex(flat.graph.node), constants_of(flat)
    live = GraphProto(node=index.producers(index.sources(v.name for v in flat.graph.output)))

    def is_switched_off(node: NodeProto) -> bool:
        training = node.input[2] if node.op_type == "Dropout" else None
        return training == "" or (training in constants and not array_of(constants[training]).any())

    nodes = (node for body in (*nested_bodies(live), *flat.functions) for node in body.node)
    return any(is_random_node(node) and not is_switched_off(node) for node in nodes)


def reseeded(model: ModelProto, shift: int) -> ModelProto | None:
    """Return a copy with each node's own seed shifted; None if no node has one.

    A node's own seed overrides the runtime's, yet gives other numbers on another platform.
    """
    proto = copy_of(model)
    seeds = [seed for node in all_nodes(proto) if (seed := attribute_of(node, "seed"))]
    for seed in seeds:
        if seed.HasField("f"):
            seed.f += shift
        else:
            seed.i += shift
    return proto if seeds else None


def exposing_draws(model: ModelProto) -> tuple[ModelProto, list[str]]:
    """Return a copy with each random node's output added to the graph outputs, and those names.

    The list of names is empty if any random node is inside a subgraph or function.
    """
    names = [node.output[0] for node in model.graph.node if is_random_node(node)]
    are_all = len(names) == sum(map(is_random_node, all_nodes(model)))
    return with_outputs(model, names), names if are_all else []
