"""Inputs whose values steer a graph: those that select a branch, decide a size or are rounded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from onnx import NodeProto

from ortmatrix.model.facts import element_name
from ortmatrix.model.graph import GraphIndex, int_attribute, text_of

# The inputs of each operator that are sizes or counts.
_SIZES = {
    "Range": (0, 1, 2), "Expand": (1,), "Tile": (1,), "ConstantOfShape": (0,), "Reshape": (1,),
    "Resize": (1, 2, 3), "Upsample": (1,), "Pad": (1,), "Loop": (0, 1), "TopK": (1,),
    "OneHot": (1,), "Split": (1,), "SplitToSequence": (1,), "DFT": (1,), "STFT": (1, 3),
}  # fmt: skip
_COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_SAMPLE_RATES = (16000, 8000)


class ControlFlow:
    def __init__(self, index: GraphIndex, numbers: Callable[[str], list[float]]) -> None:
        self._index, self._nodes = index, index.nodes
        self._numbers = numbers

    def sizing_values(self) -> set[str]:
        sizes = (
            node.input[at]
            for node in self._nodes
            for at in _SIZES.get(node.op_type, ())
            if at < len(node.input)
        )
        return self._sources(sizes)

    def rounded_values(self) -> set[str]:
        """Those that end up as integers. ONNX leaves open what then becomes of a NaN."""
        rounding = (node for node in self._nodes if node.input and _makes_integers(node))
        return self._sources(node.input[0] for node in rounding)

    def branch_values(self) -> dict[str, list[float]]:
        """For each value that an If depends on, numbers that fall on every side of its tests."""
        deciding = self._sources(n.input[0] for n in self._nodes if n.op_type == "If" and n.input)
        found: defaultdict[str, list[float]] = defaultdict(list)
        for node in (node for node in self._nodes if node.op_type in _COMPARISONS):
            if len(node.input) == 2 and node.output and node.output[0] in deciding:
                for tested, constant in (node.input, node.input[::-1]):
                    for number in self._numbers(constant)[:4]:
                        for name in self._sources([tested]):
                            found[name] += _around(node, number)
        return {name: list(dict.fromkeys(found[name] or [1, 0])) for name in deciding}

    def _sources(self, names: Iterable[str]) -> set[str]:
        """These, and all whose values flow into them. A tensor's shape is not its values."""
        return self._index.sources(names, stop_at=("Shape", "Size"))


def _around(test: NodeProto, number: float) -> list[float]:
    if number in _SAMPLE_RATES:
        return [*_SAMPLE_RATES]
    return [number, number + 1] if test.op_type == "Equal" else [number + 1, number, number - 1]


def _makes_integers(node: NodeProto) -> bool:
    is_cast = node.op_type == "Cast" and "INT" in element_name(int_attribute(node, "to", 0))
    return is_cast or bool(re.match("(Dynamic)?Quantize", text_of(node.op_type)))
