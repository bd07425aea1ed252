"""The part that an input plays, such as a mask or lengths. The graph decides; a name only hints."""

import math
import re
from collections.abc import Callable, Iterator
from typing import Literal

from onnx import NodeProto, TensorProto, ValueInfoProto

from ortmatrix.model.facts import dims_of, element_name
from ortmatrix.model.graph import GraphIndex, int_attribute

Role = Literal[
    "mask", "lengths", "positions", "segments", "last_position", "total_length", "rate",
    "uses_cache", "scale", "output_scale", "zero_point", "integer_bias",
]  # fmt: skip
_WHOLE_NUMBERS_BY_NAME: dict[str, Role] = {
    r"(^|_)(seq)?len(gth)?s?($|_)": "lengths",
    r"position": "positions",
    r"token_type|segment": "segments",
}
_SINGLE_VALUES_BY_NAME: dict[str, Role] = {
    r"^(sr|sample_rate|sampling_rate)$": "rate",
    r"^use_cache": "uses_cache",
}
# By operator and input; with the axis of the operator's first input that holds the sequence.
ROLES_BY_USE: dict[tuple[str, int], tuple[Role, int]] = {
    ("LSTM", 4): ("lengths", 0), ("GRU", 4): ("lengths", 0), ("RNN", 4): ("lengths", 0),
    ("ReverseSequence", 1): ("lengths", 0), ("MultiHeadAttention", 4): ("mask", 1),
    ("GroupQueryAttention", 5): ("last_position", 1),
    ("GroupQueryAttention", 6): ("total_length", 1),
}  # fmt: skip
# The inputs of each quantised operator that have these roles. Random values there would saturate
# every output, or have no effect on it.
_QUANTISING_ROLES: tuple[Role, ...] = ("scale", "output_scale", "zero_point", "integer_bias")
_QUANTISING = {
    "QuantizeLinear": ([1], [], [2], []),
    "DequantizeLinear": ([1], [], [2], [0]),
    "QLinearConv": ([1, 4], [6], [2, 5, 7], [8]),
    "QLinearMatMul": ([1, 4], [6], [2, 5, 7], []),
    "QGemm": ([1, 4], [7], [2, 5, 8], [6]),
    "QLinearAdd": ([1, 4, 6], [], [2, 5, 7], []),
    "QLinearMul": ([1, 4, 6], [], [2, 5, 7], []),
    "MatMulIntegerToFloat": ([2, 3], [], [4, 5], []),
    "DynamicQuantizeMatMul": ([2], [], [3], []),
}
# These only move the values of their first input about.
_MOVES = {
    "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand",
    "Slice", "Gather", "GatherND", "Tile", "Pad",
}  # fmt: skip
_TAKES_MASKS = re.compile(
    r"Sub|Mul|Add|Where|Equal|Greater.*|Less.*|Not|And|Or|ReduceSum|CumSum|NonZero|Compress"
    r"|Concat|.*Attention.*|.*EmbedLayerNormalization"
)
# Float masks of the attention operators, ONNX's and onnxruntime's.
_BIAS_INPUTS = {
    ("Attention", 3),
    ("Attention", 5),
    ("MultiHeadAttention", 5),
    ("GroupQueryAttention", 10),
}
FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
# A score that has this much taken off gets no weight in a softmax.
_MASKED_OUT = -1000


class Roles:
    def __init__(self, index: GraphIndex, numbers: Callable[[str], list[float]]) -> None:
        self._index, self._numbers = index, numbers

    def of(self, value: ValueInfoProto) -> Role | None:
        name, kind = value.name.lower(), element_name(value.type.tensor_type.elem_type)
        is_whole, uses = "INT" in kind or kind == "BOOL", list(self._uses(value.name))
        fits_a_mask = not uses or any(map(_may_take_a_mask, uses))
        if any(map(self._masks_scores, uses)) or (is_whole and _is_mask_name(name) and fits_a_mask):
            return "mask"
        for node, position in uses:
            places = zip(_QUANTISING_ROLES, _QUANTISING.get(node.op_type, ()), strict=False)
            found = next((role for role, own in places if position in own), None)
            if found and (found != "integer_bias" or kind == "INT32"):
                return found
        is_single = all(dim == 1 for dim in dims_of(value.type) or ())
        names = _WHOLE_NUMBERS_BY_NAME if is_whole else {}
        names = names | (_SINGLE_VALUES_BY_NAME if is_single else {})
        return next((role for words, role in names.items() if re.search(words, name)), None)

    def mask_values(self, value: ValueInfoProto, role: Role | None) -> tuple[float, float] | None:
        """Return the values for "keep" and "leave out", if the input is a mask or may be one."""
        uses, is_named = list(self._uses(value.name)), _is_mask_name(value.name)
        is_float = value.type.tensor_type.elem_type in FLOATS
        rank = len(dims_of(value.type) or ())
        if is_float and any(self._is_bias(use, is_named, rank) for use in uses):
            return 0, -math.inf
        if role != "mask" and not is_named:
            return None
        fills = (node for node, position in uses if (node.op_type, position) == ("Where", 0))
        return (0, 1) if any(self._masks_out(node.input[1]) for node in fills) else (1, 0)

    def _is_bias(self, use: tuple[NodeProto, int], is_named: bool, rank: int) -> bool:
        """Whether it is added to scores before their softmax."""
        node, position = use
        is_added = node.op_type == "Add"
        if is_added and (is_named or (rank > 2 and self._index.producer(node.input[1 - position]))):
            return any("Softmax" in after.op_type for after, _ in self._uses(node.output[0]))
        return (node.op_type, position) in _BIAS_INPUTS

    def _masks_out(self, name: str) -> bool:
        numbers = self._numbers(name)
        return len(numbers) == 1 and numbers[0] <= _MASKED_OUT

    def _uses(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        """Yield the nodes that compute with these values, wherever they have been moved."""
        waiting, seen = [name], {name}
        while waiting:
            for node, position in self._index.users[waiting.pop()]:
                if node.op_type in _MOVES and not position and not _makes_booleans(node):
                    waiting += {node.output[0]} - seen
                    seen.add(node.output[0])
                elif node.op_type not in ("Shape", "Size"):
                    yield node, position

    def _masks_scores(self, use: tuple[NodeProto, int]) -> bool:
        """Whether it is the start of (1 - mask) * -10000, or picks between scores and that."""
        node, position = use
        if (node.op_type, position) == ("Where", 0):
            return any(map(self._masks_out, node.input[1:]))
        if (node.op_type, position) != ("Sub", 1) or self._numbers(node.input[0]) != [1]:
            return False
        products = (after for after, _ in self._uses(node.output[0]) if after.op_type == "Mul")
        return any(self._masks_out(name) for product in products for name in product.input)


def _is_mask_name(name: str) -> bool:
    return bool(re.search(r"^(?!has).*mask", name.lower()))


def _may_take_a_mask(use: tuple[NodeProto, int]) -> bool:
    return bool(_TAKES_MASKS.fullmatch(use[0].op_type)) or _makes_booleans(use[0])


def _makes_booleans(node: NodeProto) -> bool:
    return node.op_type == "Cast" and int_attribute(node, "to", 0) == TensorProto.BOOL
