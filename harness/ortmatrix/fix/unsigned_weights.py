"""Shift ConvInteger's int8 weights to uint8, for releases that have only that kernel.

It is exact: the operator subtracts the zero point from the weights, and both move by 128.
"""

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from ortmatrix.fix.splicing import Names, drop_orphans
from ortmatrix.model.graph import all_graphs, constants_of
from ortmatrix.model.weights import array_of
from ortmatrix.wording import count


def shift_conv_weights(model: ModelProto) -> list[str]:
    constants, names = constants_of(model), Names(model)
    # An initializer that is an input too can be overridden, so it is not a constant.
    inputs = {value.name for value in model.graph.input} if model.ir_version >= 4 else set()
    signed = {n for n, t in constants.items() if t.data_type == TensorProto.INT8} - inputs
    shifted: dict[str, str] = {}

    def unsigned(name: str) -> str:
        if name not in shifted:
            values = array_of(constants[name]).astype(np.int16) if name else np.int16(0)
            shifted[name] = names.fresh(f"{name or 'zero_point'}_uint8")
            tensor = numpy_helper.from_array(np.asarray(values + 128, np.uint8), shifted[name])
            model.graph.initializer.append(tensor)
        return shifted[name]

    changed = 0
    for node in [node for graph in all_graphs(model) for node in graph.node]:
        data, weight, data_zero, weight_zero = [*node.input, "", "", "", ""][:4]
        if node.op_type == "ConvInteger" and weight in signed and weight_zero in {*signed, ""}:
            # Some releases crash when the weights have a zero point and the data has none.
            data_zero = data_zero or _zero(model, names)
            node.input[:] = [data, unsigned(weight), data_zero, unsigned(weight_zero)]
            changed += 1
    drop_orphans(model, shifted)
    done = f"Shifted the int8 weights of {count(changed, 'ConvInteger node')} to uint8, exactly."
    return [done] if changed else []


def _zero(model: ModelProto, names: Names) -> str:
    name = names.fresh("zero_point")
    model.graph.initializer.append(numpy_helper.from_array(np.array(0, np.uint8), name))
    return name
