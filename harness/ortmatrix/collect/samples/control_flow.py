"""Find the inputs whose values select a branch, set a size, or are cast to a narrower type."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from onnx import NodeProto, TensorProto

from ortmatrix.model.facts import element_name
from ortmatrix.model.graph import GraphIndex, int_attribute, text_of

# The inputs of each operator that are sizes or counts.
_SIZES = {
    "Range": (0, 1, 2), "Expand": (1,), "Tile": (1,), "ConstantOfShape": (0,), "Reshape": (1,),
    "Resize": (1, 2, 3), "Upsample": (1,), "Pad": (1,), "Loop": (0, 1), "TopK": (1,),
    "OneHot": (1,), "Split": (1,), "SplitToSequence": (1,), "DFT": (1,), "STFT": (1, 3),
    "RoiAlign": (1,),
}  # fmt: skip
_SMALLEST_ORDINARY_SIZE = 3
COMPARISONS = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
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
        """Return the values that flow into a cast to integers or a quantisation.

        ONNX does not define the result for a NaN there.
        """
        rounding = (node for node in self._nodes if node.input and _makes_integers(node))
        return self._sources(node.input[0] for node in rounding)

    def halved_values(self) -> set[str]:
        """Return the values that flow into a cast to float16, whose range is small."""
        casts = (node for node in self._nodes if node.op_type == "Cast" and node.input)
        return self._sources(
            n.input[0] for n in casts if int_attribute(n, "to", 0) == TensorProto.FLOAT16
        )

    def branch_values(self) -> dict[str, list[float]]:
        """Map each value that an If depends on to numbers that make its condition go both ways."""
        found: dict[str, list[float]] = {name: [] for name in self._condition_sources}
        for test, tested, number in self._comparisons():
            for name in self._sources([tested]):
                found[name] += _boundary_values(test, number)
        return {name: list(dict.fromkeys(numbers)) for name, numbers in found.items()}

    def branch_sizes(self) -> list[int]:
        """Return sizes at and just above each constant that an If compares a shape with.

        Very small sizes are left out, because they count as edge samples.
        """
        sizes = {
            int(size)
            for _, tested, number in self._comparisons()
            if any(n.op_type == "Shape" for n in self._index.producers(self._sources([tested])))
            for size in (number, number + 1)
        }
        return sorted(size for size in sizes if size > _SMALLEST_ORDINARY_SIZE)

    @cached_property
    def _condition_sources(self) -> set[str]:
        return self._sources(n.input[0] for n in self._nodes if n.op_type == "If" and n.input)

    def _comparisons(self) -> Iterator[tuple[NodeProto, str, float]]:
        """Yield each comparison that an If depends on, with the value and the constant in it."""
        for node in self._index.producers(self._condition_sources):
            if node.op_type in COMPARISONS and len(node.input) == 2:
                for tested, constant in (node.input, node.input[::-1]):
                    yield from ((node, tested, number) for number in self._numbers(constant)[:4])

    def _sources(self, names: Iterable[str]) -> set[str]:
        """Return these values and all that flow into them, but not through their shapes."""
        return self._index.sources(names, stop_at=("Shape", "Size"))


def _boundary_values(test: NodeProto, number: float) -> list[float]:
    if number in _SAMPLE_RATES:
        return [*_SAMPLE_RATES]
    return [number, number + 1] if test.op_type == "Equal" else [number + 1, number, number - 1]


def _makes_integers(node: NodeProto) -> bool:
    is_cast = node.op_type == "Cast" and "INT" in element_name(int_attribute(node, "to", 0))
    return is_cast or bool(re.match("(Dynamic)?Quantize", text_of(node.op_type)))
