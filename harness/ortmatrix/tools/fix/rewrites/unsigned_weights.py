"""Shift int8 weights to uint8. It is exact: the weights and their zero point both move by 128."""

from collections import Counter
from collections.abc import Collection

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from ortmatrix.model.graph import all_graphs
from ortmatrix.model.weights import array_of
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.tools.fix.rewrites.names import Names, make_names_unique
from ortmatrix.tools.fix.rewrites.splicing import fixed_constants
from ortmatrix.wording import count

# Input indices of the weights, their zero point, and the scale (which has the zero point's shape).
PRODUCTS: dict[str, tuple[int, int, int | None]] = {
    "ConvInteger": (1, 3, None), "MatMulInteger": (1, 3, None), "QLinearConv": (3, 5, 4),
    "QLinearMatMul": (3, 5, 4), "DequantizeLinear": (0, 2, 1), "DynamicQuantizeMatMul": (1, 3, 2),
    "MatMulIntegerToFloat": (1, 5, 3), "QGemm": (3, 5, 4), "QAttention": (1, 7, 4),
}  # fmt: skip


def shift_weights(model: ModelProto, ops: Collection[str] = tuple(PRODUCTS)) -> list[Step]:
    make_names_unique(model)
    constants, names = fixed_constants(model), Names(model)
    signed = {name for name, tensor in constants.items() if tensor.data_type == TensorProto.INT8}
    shifted: dict[tuple[str, tuple[int, ...]], str] = {}

    def unsigned(name: str, shape: tuple[int, ...] = ()) -> str:
        """Add a uint8 copy of a constant or, if `name` is empty, a zero point of that shape."""
        if (name, shape) not in shifted:
            values = array_of(constants[name]) if name else np.zeros(shape, np.int8)
            shifted[name, shape] = names.fresh(f"{name or 'zero_point'}_uint8")
            moved = np.asarray(values.astype(np.int16) + 128, np.uint8)
            model.graph.initializer.append(numpy_helper.from_array(moved, shifted[name, shape]))
        return shifted[name, shape]

    tally: Counter[str] = Counter()
    for node in [n for graph in all_graphs(model) for n in graph.node if n.op_type in ops]:
        weights, zero, scale_at = PRODUCTS[node.op_type]
        inputs = [*node.input, *[""] * (zero + 1 - len(node.input))]
        scale = TensorProto() if scale_at is None else constants.get(inputs[scale_at])
        if inputs[weights] in signed and (inputs[zero] in signed or (not inputs[zero] and scale)):
            shape = tuple(scale.dims) if scale and not inputs[zero] else ()
            inputs[weights], inputs[zero] = unsigned(inputs[weights]), unsigned(inputs[zero], shape)
            node.input[:] = inputs
            tally[node.op_type] += 1
    nodes = (count(number, f"{op} node") for op, number in tally.items())
    return [Step(f"Shifted the int8 weights of {own} to uint8, exactly.") for own in nodes]
