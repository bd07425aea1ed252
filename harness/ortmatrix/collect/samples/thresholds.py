"""Attributes that make an operator act otherwise past some length, such as a sliding window."""

import re

from onnx import ModelProto

from ortmatrix.model.graph import all_nodes, text_of

_ATTRIBUTE = re.compile(r"\w*window_size|sliding_window|sparse_block_size")


def length_thresholds(model: ModelProto) -> dict[int, tuple[str, str]]:
    """Return each such length, with an operator and the attribute that sets it."""
    return {
        attribute.i: (text_of(node.op_type), attribute.name)
        for node in all_nodes(model)
        for attribute in node.attribute
        if attribute.i > 0 and _ATTRIBUTE.fullmatch(attribute.name)
    }
