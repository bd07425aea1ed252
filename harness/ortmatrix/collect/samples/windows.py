"""The convolution and pooling windows of a graph, and the input sizes that they call for."""

from collections.abc import Mapping

from onnx import ModelProto, NodeProto, TypeProto

from ortmatrix.model.facts import dims_of
from ortmatrix.model.graph import attribute_of, int_attribute
from ortmatrix.model.inference import types_at
from ortmatrix.model.workload import Shapes

_WINDOWED = {"Conv", "ConvInteger", "QLinearConv", "MaxPool", "AveragePool", "LpPool"}
_MOST_REMAINDERS = 16


class Windows:
    def __init__(self, model: ModelProto) -> None:
        self._model = model
        self._nodes = [node for node in model.graph.node if node.op_type in _WINDOWED]
        self._fitting: list[Shapes] = []

    def growths(self) -> list[int]:
        """Return increments to an input's size that cover the remainders modulo each stride."""
        steps: dict[str, int] = {}
        found = set()
        for node in self._model.graph.node if self._nodes else ():
            # The cumulative stride from the model's input to this node's input.
            step = max((steps.get(name, 1) for name in node.input), default=1)
            attribute = attribute_of(node, "strides") if node.op_type in _WINDOWED else None
            strides = [stride for stride in attribute.ints if stride > 0] if attribute else []
            for stride in strides:
                remainders = range(1, stride) if stride <= _MOST_REMAINDERS else (1, stride - 1)
                found |= {step * remainder for remainder in remainders}
            steps |= dict.fromkeys(node.output, step * max(strides, default=1))
        return sorted(found)

    def fit(self, shapes: Shapes) -> bool:
        """Whether each kernel fits its input. If not, releases overhang it or divide by zero."""
        if not self._nodes or any(_is_at_least(shapes, known) for known in self._fitting):
            return True
        types = types_at(self._model, shapes)
        does_fit = all(_fits(node, types) for node in self._nodes)
        if does_fit:
            self._fitting.append(shapes)
        return does_fit


def _is_at_least(shapes: Shapes, smaller: Shapes) -> bool:
    pairs = (pair for name in shapes for pair in zip(shapes[name], smaller[name], strict=True))
    return all(size >= other for size, other in pairs)


def _fits(node: NodeProto, types: Mapping[str, TypeProto]) -> bool:
    def spatial(position: int) -> list[int | str | None]:
        name = node.input[position] if position < len(node.input) else ""
        return list(dims_of(types.get(name, TypeProto())) or ())[2:]

    def numbers(name: str, default: int) -> list[int]:
        attribute = attribute_of(node, name)
        return [*(attribute.ints if attribute else ()), *[default] * 2 * len(sizes)]

    sizes, padding = spatial(0), attribute_of(node, "auto_pad")
    shape = attribute_of(node, "kernel_shape")
    kernel = list(shape.ints) if shape else spatial(3 if node.op_type == "QLinearConv" else 1)
    pads, dilations = numbers("pads", 0), numbers("dilations", 1)
    is_padded_to_fit = padding is not None and padding.s.startswith(b"SAME")
    for at, (size, width) in enumerate(zip(sizes, kernel, strict=False)):
        if isinstance(size, int) and isinstance(width, int):
            reach = 1 if is_padded_to_fit else dilations[at] * (width - 1) + 1
            slack = numbers("strides", 1)[at] - 1 if int_attribute(node, "ceil_mode", 0) else 0
            if size < 1 or size + pads[at] + pads[at + len(sizes)] + slack < reach:
                return False
    return True
