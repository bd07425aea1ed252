"""Candidate replacements for a node that keep the model's opset."""

from collections.abc import Iterator, Mapping

from onnx import AttributeProto, ModelProto, helper

from ortmatrix.model.graph import opsets_of, text_of
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.equivalents import equivalent
from ortmatrix.tools.fix.rewrites.expansion import expanded
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder
from ortmatrix.tools.fix.rewrites.wider_types import in_other_types
from ortmatrix.wording import listing


def for_a_faulty_kernel(alone: ModelProto) -> Iterator[Replacement]:
    opset = opsets_of(alone).get("", FLOOR_OPSET)
    yield from filter(None, [equivalent(alone, opset, is_for_all=True) or equivalent(alone, opset)])
    yield from filter(None, [expanded(alone)])


def for_a_refusal(
    alone: ModelProto, defaults: Mapping[str, AttributeProto]
) -> Iterator[Replacement]:
    """Yield replacements for a node that fails to load: lossless first, then smallest change."""
    yield from _without_default_attributes(alone, defaults)
    retyped = list(in_other_types(alone))
    choices = [*retyped, *for_a_faulty_kernel(alone)]
    yield from sorted(choices, key=lambda choice: bool(choice.loss))


def _without_default_attributes(
    alone: ModelProto, defaults: Mapping[str, AttributeProto]
) -> Iterator[Replacement]:
    """Yield the node with default-valued attributes removed: each in turn, then all of them.

    onnxruntime's own operators gain attributes with no new opset. Where the schema names no
    default, kernels take 0. `fix` checks that when it verifies the step.
    """
    node, at_default = alone.graph.node[0], {}
    for attribute in (attribute for attribute in node.attribute if attribute.name in defaults):
        default, value = defaults[attribute.name], helper.get_attribute_value(attribute)
        if value == (helper.get_attribute_value(default) if default.type else 0):
            at_default[attribute.name] = text_of(value) if isinstance(value, bytes) else value
    for names in dict.fromkeys(
        filter(None, [*((name,) for name in at_default), tuple(at_default)])
    ):
        new, dropped = (
            NodeBuilder(alone, FLOOR_OPSET),
            listing(f"{n}={at_default[n]}" for n in names),
        )
        step = f"Dropped {dropped} from {{}}: that is the default, and older releases lack it."
        yield new.finish(*new.again(*node.input, without=names), step=step)
