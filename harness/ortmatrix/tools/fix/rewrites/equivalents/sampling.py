"""Rewrites of convolution, pooling and grid sampling operators."""

import numpy as np
from onnx import TensorProto, helper

from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

_OLD_MODES = {"linear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}
_FIRST_GRID_SAMPLE, _RENAMED_AT = 16, 20
# The input indices of the weights, and of the data's zero point.
CONVS = {"Conv": (1, None), "ConvInteger": (1, 2), "QLinearConv": (3, 2)}


def grid_sample(new: NodeBuilder) -> Replacement | None:
    """Rewrite GridSample for opsets before 20: images only, and modes by their older names."""
    mode = _OLD_MODES.get(new.attribute("mode", "linear"))
    ranks = {len(dims) for name in new.node.input if (dims := new.dims(name))}
    if not mode or ranks - {4} or new.opset not in range(_FIRST_GRID_SAMPLE, _RENAMED_AT):
        return None
    return new.finish(*new.again(*new.node.input, mode=mode))


def affine_grid(new: NodeBuilder) -> Replacement | None:
    """Rewrite AffineGrid as a sum over its axes. ONNX's own definition fails on a batch of 1."""
    theta, size = new.inputs(2)
    rank, element = (new.dims(theta) or (None,) * 3)[1], new.element(theta)
    if not isinstance(rank, int) or not element:
        return None

    def column(number: int) -> str:
        return new("Unsqueeze", new("Gather", theta, number, axis=2), list(range(1, rank + 1)))

    grid = column(rank)
    for axis in range(rank):  # The first column is for the last axis.
        length = new("Gather", size, -1 - axis)
        last = new("Sub", length, 1)
        steps = new("Sub", new("Mul", new("Range", 0, length, 1), 2), last)
        if new.attribute("align_corners"):
            steps, length = new("Sub", steps, new.cast(new("Equal", last, 0))), new("Max", last, 1)
        places = new("Div", new.cast(steps, element), new.cast(length, element))
        grid = new(
            "Add",
            grid,
            new("Mul", new("Unsqueeze", places, list(range(1, axis + 2))), column(axis)),
        )
    return new.finish(grid)


def deform_conv(new: NodeBuilder) -> Replacement | None:
    """Rewrite DeformConv: sample the image under each tap, and weigh the taps by a 1 x 1 Conv."""
    image, weights, offsets, bias, mask = new.inputs(5)
    sizes = new.attribute("kernel_shape") or (new.dims(weights) or ())[2:]
    kernel = [size for size in sizes if isinstance(size, int)]
    if (
        (len(sizes), len(kernel)) != (2, 2)
        or not new.element(image)
        or new.opset < _FIRST_GRID_SAMPLE
    ):
        return None
    own, taps = new.element(image), int(np.prod(kernel))
    # float16 is too coarse for sub-pixel coordinates in a large image.
    element = TensorProto.FLOAT if own == TensorProto.FLOAT16 else own
    half = np.array(0.5, helper.tensor_dtype_to_np_dtype(element))
    if element != own:
        image, weights, offsets, bias, mask = (n and new.cast(n, element) for n in new.inputs(5))
    strides, dilations = (new.attribute(name, [1, 1]) for name in ("strides", "dilations"))
    batch, out_size = new.size_of(image, [0]), new.size_of(offsets, [2, 3])
    batches = new("Mul", batch, new.attribute("offset_group", 1))
    shifts = new("Reshape", offsets, new.joined(batches, [taps, 2], out_size))

    def coordinate(axis: int) -> str:
        """Compute each kernel tap's coordinate along an axis, normalised to [-1, 1]."""
        first = np.indices(kernel)[axis] * dilations[axis] - new.attribute("pads", [0, 0])[axis]
        steps = new("Mul", new("Range", 0, new.size_of(offsets, 2 + axis), 1), strides[axis])
        plain = new("Add", first.reshape(taps, 1, 1), new("Unsqueeze", steps, [1 - axis]))
        place = new("Add", new.cast(plain, element), new("Gather", shifts, axis, axis=2))
        size = new.cast(new.size_of(image, 2 + axis), element)
        scaled = new("Div", new("Add", place, half), new("Mul", size, half))
        scaled = new(
            "Where", new("IsNaN", scaled), np.asarray(-4 * half), scaled
        )  # Outside, which reads as 0.
        return new("Unsqueeze", new("Sub", scaled, np.ones_like(half)), [4])

    grid = new("Concat", coordinate(1), coordinate(0), axis=4)
    grouped = new("Reshape", image, new.joined(batches, [-1], new.size_of(image, [2, 3])))
    sampled = new("GridSample", grouped, new("Reshape", grid, [0, 1, -1, 2]))
    if mask:
        sampled = new("Mul", sampled, new("Reshape", mask, new.joined(batches, [1, 1, -1])))
    columns = new("Reshape", sampled, new.joined(batch, [-1], out_size))
    flat = new("Reshape", weights, [0, -1, 1, 1])
    operands = [columns, flat, bias] if bias else [columns, flat]
    result = new("Conv", *operands, group=new.attribute("group", 1))
    result = result if element == own else new.cast(result, own)
    return new.finish(result, step="Rewrote {} as GridSample and Conv, which round differently.")


def pool(new: NodeBuilder) -> Replacement | None:
    """Cut off a pool's windows that start in the padding.

    With ceil_mode, older releases add a last window that starts beyond the image.
    """
    image, rank = new.node.input[0], len(new.attribute("kernel_shape", ()))
    if not new.attribute("ceil_mode"):
        return None
    strides, axes = np.array(new.attribute("strides", [1] * rank)), list(range(2, 2 + rank))
    if new.attribute("auto_pad", "NOTSET").startswith("SAME"):
        # SAME padding alone sets the output size, unless there is dilation or stride > kernel.
        is_dense = max(new.attribute("dilations", [1])) == 1
        is_dense &= bool((strides <= new.attribute("kernel_shape")).all())
        return new.finish(*new.again(image, without=["ceil_mode"])) if is_dense else None
    before = np.array(new.attribute("pads", [0] * rank)[:rank])
    windows = new("Div", new("Add", new.size_of(image, axes), before + strides - 1), strides)
    results = [
        new("Slice", result, [0] * rank, windows, axes) if name else ""
        for name, result in zip(new.node.output, new.again(image), strict=True)
    ]
    return new.finish(*results, step="Cut off the windows of {} that start in the padding.")


def same_padding(new: NodeBuilder) -> Replacement | None:
    """Replace auto_pad=SAME by explicit padding. No release supports it with dilations."""
    (weights, zero), inputs = CONVS[new.node.op_type], new.inputs(4)
    mode, dilations = new.attribute("auto_pad", ""), np.array(new.attribute("dilations", [1]))
    kernel = new.attribute("kernel_shape") or (new.dims(inputs[weights]) or (None,) * 3)[2:]
    is_known = all(isinstance(size, int) for size in kernel)
    if not mode.startswith("SAME") or (dilations == 1).all() or not is_known:
        return None
    span, is_lower = (np.array(kernel) - 1) * dilations, int(mode == "SAME_LOWER")
    strides = np.array(new.attribute("strides", [1] * len(kernel)))
    step = "Spelled out the padding of {}: no release works it out beside dilations."
    if (strides == 1).all():
        before = (span + is_lower) // 2
        pads = [*before.tolist(), *(span - before).tolist()]
        return new.finish(*new.again(*new.node.input, without=["auto_pad"], pads=pads), step=step)
    if new.opset < FLOOR_OPSET:
        return None
    # The last window starts this far before the last pixel.
    rest = new("Mod", new("Sub", new.size_of(inputs[0], list(range(2, 2 + len(span)))), 1), strides)
    total = new("Max", new("Sub", span, rest), 0)
    first = new("Div", new("Add", total, is_lower), 2)
    amounts = new.joined([0, 0], first, [0, 0], new("Sub", total, first))
    padded = new("Pad", inputs[0], amounts, *([inputs[zero]] if zero else []))
    return new.finish(*new.again(padded, *new.node.input[1:], without=["auto_pad"]), step=step)
