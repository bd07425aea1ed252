"""Operators that shift and scale their input."""

import numpy as np
from onnx import TensorProto

from ortmatrix.fix.draft import Draft
from ortmatrix.fix.expansion import EXPANDED
from ortmatrix.fix.splicing import Replacement
from ortmatrix.model.weights import element_bits


def layer_normalization(new: Draft) -> Replacement | None:
    """ONNX's own definition cannot broadcast the gain, and loses the variance of a large mean."""
    (data, gain, bias), axis = new.inputs(3), new.attribute("axis", -1)
    element, rank = new.element(data), len(new.dims(data) or ())
    if not element or any(new.node.output[1:]) or (axis >= 0 and not rank):
        return None
    axes = list(range(axis - rank if axis >= 0 else axis, 0))

    def mean(value: str) -> str:
        return (
            new("ReduceMean", value, axes)
            if new.opset >= 18
            else new("ReduceMean", value, axes=axes)
        )

    is_narrow = element_bits(element) < 32
    wide = new.cast(data, TensorProto.FLOAT) if is_narrow else data
    epsilon = new.attribute("epsilon", 1e-5)
    epsilon = np.array(epsilon, np.float32) if is_narrow else new.like(data, epsilon)
    centred = new("Sub", wide, mean(wide))
    normal = new(
        "Div", centred, new("Sqrt", new("Add", mean(new("Mul", centred, centred)), epsilon))
    )
    result = new("Mul", new.cast(normal, element) if is_narrow else normal, gain)
    result = new("Add", result, bias) if bias else result
    return new.finish(result, *new.node.output[1:], step=EXPANDED)


def dequantize_weights(new: Draft) -> Replacement | None:
    """For blocks and 4-bit types, which came with opset 21."""
    weights, scale, zero = new.inputs(3)
    values, scales, zeros = (new.constant(name) for name in (weights, scale, zero))
    block, axis = new.attribute("block_size", 0), new.attribute("axis", 1)
    if (
        values is None
        or scales is None
        or (zero and zeros is None)
        or new.attribute("output_dtype")
    ):
        return None
    if values.dtype.name not in ("int4", "uint4", *(("int8", "uint8") if block else ())):
        return None
    byte = np.uint8 if values.dtype.name.startswith("u") else np.int8

    def for_each_weight(given: str) -> str:
        if block:
            return new("Gather", given, np.arange(values.shape[axis]) // block, axis=axis)
        return new("Reshape", given, [-1] + [1] * (values.ndim - 1 - axis % values.ndim))

    result = new.cast(values.astype(byte), new.element(scale))
    if zeros is not None:
        result = new(
            "Sub", result, for_each_weight(new.cast(zeros.astype(byte), new.element(scale)))
        )
    step = (
        "Rewrote {} as arithmetic on bytes. The values are the same, but a runtime then holds "
        "those weights as floats."
    )
    return new.finish(new("Mul", result, for_each_weight(scale)), step=step)
