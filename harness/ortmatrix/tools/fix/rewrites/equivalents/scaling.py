"""Rewrites of LayerNormalization and DequantizeLinear."""

import numpy as np
from onnx import TensorProto

from ortmatrix.model.weights import element_bits
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder


def layer_normalization(new: NodeBuilder) -> Replacement | None:
    """Rewrite LayerNormalization as means and products.

    ONNX's own definition cannot broadcast the scale, and its variance is inexact for a large mean.
    """
    (data, gain, bias), axis = new.inputs(3), new.attribute("axis", -1)
    element, rank = new.element(data), len(new.dims(data) or ())
    if not element or (axis >= 0 and not rank):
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
    average = mean(wide)
    centred = new("Sub", wide, average)
    spread = new("Sqrt", new("Add", mean(new("Mul", centred, centred)), epsilon))
    normal = new("Div", centred, spread)
    result = new("Mul", new.cast(normal, element) if is_narrow else normal, gain)
    results = [new("Add", result, bias) if bias else result]
    stash = new.attribute("stash_type", TensorProto.FLOAT)
    results += [new.cast(average, stash), new.cast(new("Reciprocal", spread), stash)]
    return new.finish(*results[: len(new.node.output)], step="Rewrote {} as means and products.")


def dequantize_weights(new: NodeBuilder) -> Replacement | None:
    """Dequantise blocked and 4-bit weights, which came with opset 21, by arithmetic."""
    weights, scale, zero = new.inputs(3)
    values, scales, zeros = (new.constant(name) for name in (weights, scale, zero))
    block, axis = new.attribute("block_size", 0), new.attribute("axis", 1)
    if values is None or scales is None or (zero and zeros is None):
        return None
    if values.dtype.name not in ("int4", "uint4", *(("int8", "uint8") if block else ())):
        return None
    byte = np.uint8 if values.dtype.name.startswith("u") else np.int8

    def for_each_weight(given: str) -> str:
        if block:
            return new("Gather", given, np.arange(values.shape[axis]) // block, axis=axis)
        is_one = scales.size == 1
        shape = [] if is_one else [-1] + [1] * (values.ndim - 1 - axis % values.ndim)
        return new("Reshape", given, shape)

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
