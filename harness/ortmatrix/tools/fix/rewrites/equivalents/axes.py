"""Rewrite the opset 18 and 19 forms of Reduce*, Split and Pad for older opsets."""

import numpy as np
from onnx import TensorProto

from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

# ReduceSum has taken computed axes since opset 13.
REDUCTIONS = (
    "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
    "ReduceMin", "ReduceProd", "ReduceSumSquare",
)  # fmt: skip
_IDENTITY_ON_ONE_ELEMENT = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd")


def reduction(new: NodeBuilder) -> Replacement | None:
    """Rewrite a reduction to take its axes as an attribute, even if they are computed.

    Each axis of size n becomes two: (1, n) if it is reduced, else (n, 1). Reducing every second
    axis is then right whatever the axes turn out to be.
    """
    (data, axes), op = new.inputs(2), new.node.op_type
    keeps, is_idle_without = new.attribute("keepdims", 1), new.attribute("noop_with_empty_axes", 0)
    fixed, dims = new.constant(axes) if axes else np.empty(0), new.dims(data)
    if new.opset >= 18 or new.attribute("axes"):
        return None
    if fixed is not None and (fixed.size or not is_idle_without):
        named = {"axes": fixed.reshape(-1).tolist()} if fixed.size else {}
        return new.finish(new(op, data, keepdims=keeps, **named))
    if fixed is not None and op in _IDENTITY_ON_ONE_ELEMENT:
        return new.finish(new("Identity", data))
    if fixed is not None:
        return new.finish(new(op, new("Unsqueeze", data, [0]), keepdims=0, axes=[0]))
    if not dims or not new.keeps_zeros:
        return None
    rank, shape = len(dims), new("Shape", data)
    places = new("Mod", new("Reshape", axes, [-1]), rank)
    marks = new("Expand", 1, new("Shape", places))
    is_reduced = new.cast(new("ScatterElements", [0] * rank, places, marks), TensorProto.BOOL)
    if not is_idle_without:
        is_reduced = new("Or", is_reduced, new("Equal", new("Size", axes), 0))
    kept, gone = new("Where", is_reduced, 1, shape), new("Where", is_reduced, shape, 1)
    pairs = new("Concat", new("Unsqueeze", kept, [1]), new("Unsqueeze", gone, [1]), axis=1)
    split = new.reshaped(data, new("Reshape", pairs, [-1]))
    result = new(op, split, keepdims=0, axes=list(range(1, 2 * rank, 2)))
    if not keeps:
        result = new.reshaped(result, new("Compress", shape, new("Not", is_reduced), axis=0))
    return new.finish(result)


def split(new: NodeBuilder) -> Replacement | None:
    parts, data = new.attribute("num_outputs"), new.node.input[0]
    if parts != len(new.node.output) or new.inputs(2)[1] or new.opset >= 18:
        return None
    size = new.size_of(data, [new.attribute("axis", 0)])
    each = new("Div", new("Add", size, parts - 1), parts)
    last = new("Sub", size, new("Mul", each, parts - 1))
    sizes = new.joined(*[each] * (parts - 1), last)
    return new.finish(*new.again(data, sizes, without=["num_outputs"]))


def pad(new: NodeBuilder) -> Replacement | None:
    data, pads, value, axes = new.inputs(4)
    rank, wraps = len(new.dims(data) or ()), new.attribute("mode") == "wrap"
    if not rank or not (wraps or (axes and new.opset < 18)):
        return None
    if axes:
        starts = new("Mod", new.cast(axes), rank)
        pads = new(
            "ScatterElements", [0] * 2 * rank, new.joined(starts, new("Add", starts, rank)), pads
        )
    if not wraps:
        return new.finish(*new.again(data, pads, value))
    # A negative pad crops first, and what is left is then repeated.
    cut, added = new("Min", pads, 0), new("Max", pads, 0)
    result = data
    for axis in range(rank):
        first, last, before, after = (
            new("Gather", amounts, at) for amounts in (cut, added) for at in (axis, rank + axis)
        )
        size = new("Add", new.size_of(data, axis), new("Add", first, last))
        places = new("Range", new("Neg", before), new("Add", size, after), 1)
        places = new("Sub", new("Mod", places, new("Max", size, 1)), first)
        result = new("Gather", result, places, axis=axis)
    return new.finish(result, step="Rewrote {} in wrap mode as Gather.")
