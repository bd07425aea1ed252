"""The random operators of a model."""

import re

from onnx import ModelProto, NodeProto

from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.graph import all_nodes, attribute_of, copy_of, text_of

RANDOM_OPS = ("RandomNormal", "RandomUniform", "Bernoulli", "Multinomial", "Sampling")
_RANDOM = re.compile("|".join(RANDOM_OPS))


def is_random_node(node: NodeProto) -> bool:
    may_train = "Dropout" in text_of(node.op_type) and len(node.input) > 2
    return may_train or bool(_RANDOM.match(text_of(node.op_type)))


def is_random(model: ModelProto) -> bool:
    return any(map(is_random_node, all_nodes(model)))


def reseeded(model: ModelProto, shift: int) -> ModelProto | None:
    """A node's own seed overrides the runtime's, yet gives other numbers on another platform."""
    proto = copy_of(model)
    seeds = [seed for node in all_nodes(proto) if (seed := attribute_of(node, "seed"))]
    for seed in seeds:
        if seed.HasField("f"):
            seed.f += shift
        else:
            seed.i += shift
    return proto if seeds else None


def exposing_draws(model: ModelProto) -> tuple[ModelProto, list[str]]:
    """A copy that returns every random draw, and their names; none if some lie in a subgraph."""
    names = [node.output[0] for node in model.graph.node if is_random_node(node)]
    are_all = len(names) == sum(map(is_random_node, all_nodes(model)))
    return with_outputs(model, names), names if are_all else []
