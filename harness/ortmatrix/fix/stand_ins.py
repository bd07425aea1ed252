"""Everything that can stand in for a node, in the model's own opset."""

from collections.abc import Iterator

from onnx import AttributeProto, ModelProto

from ortmatrix.fix.draft import Draft
from ortmatrix.fix.equivalents import equivalent
from ortmatrix.fix.expansion import expanded
from ortmatrix.fix.splicing import Replacement
from ortmatrix.fix.wider_types import in_other_types
from ortmatrix.model.graph import opsets_of
from ortmatrix.probing.control import FLOOR_OPSET


def for_a_faulty_kernel(alone: ModelProto) -> Iterator[Replacement]:
    yield from filter(None, [equivalent(alone, opsets_of(alone).get("", FLOOR_OPSET))])
    yield from filter(None, [expanded(alone)])


def for_a_refusal(alone: ModelProto) -> Iterator[Replacement]:
    """The least change first, but whatever is exact before anything that loses."""
    yield from _without_idle_attributes(alone)
    retyped = list(in_other_types(alone))
    yield from (one for one in retyped if one.is_exact)
    yield from for_a_faulty_kernel(alone)
    yield from (one for one in retyped if not one.is_exact)


def _without_idle_attributes(alone: ModelProto) -> Iterator[Replacement]:
    """onnxruntime's own operators gain attributes with no new opset, and 0 switches those off."""
    node = alone.graph.node[0]
    for attribute in node.attribute if node.domain == "com.microsoft" else ():
        is_number = attribute.type in (AttributeProto.INT, AttributeProto.FLOAT)
        if is_number and not attribute.i and not attribute.f:
            new = Draft(alone, FLOOR_OPSET)
            step = f"Dropped {attribute.name}=0 from {{}}: older releases lack that attribute."
            yield new.finish(*new.again(*node.input, without=attribute.name), step=step)
