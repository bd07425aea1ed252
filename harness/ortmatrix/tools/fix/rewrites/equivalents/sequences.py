"""Rewrites of CumProd, TensorScatter, ReverseSequence and the recurrent operators."""

from onnx import TensorProto, helper

from ortmatrix.tools.fix.rewrites.changes import Replacement
from ortmatrix.tools.fix.rewrites.node_builder import NodeBuilder

_REWRITTEN = "Rewrote {} in older operators."


def cum_prod(new: NodeBuilder) -> Replacement | None:
    """Rewrite CumProd as a Scan, which multiplies in the same order and so rounds alike."""
    data, axis = new.inputs(2)
    if not (element := new.element(data)) or not new.keeps_zeros:
        return None
    shape = new("Shape", data)
    start = new("Mod", new("Reshape", new.cast(axis), [1]), new("Shape", shape))
    end = new("Add", start, 1)

    def size(first: str | list[int], last: str | list[int]) -> str:
        return new("ReduceProd", new.joined([1], new("Slice", shape, first, last)))

    before, after = size([0], start), size(end, [2**31])
    sizes = new.joined(before, size(start, end), after)
    # Scan divides by zero on an empty tensor, so each empty axis is padded to size 1.
    filler = new.joined([0] * 3, new.cast(new("Equal", sizes, 0)))
    rows = new("Pad", new.reshaped(data, sizes), filler)
    so_far, factor, product, result = (f"{new.node.output[0]}{new.new_name()}" for _ in range(4))
    steps = [
        helper.make_node("Mul", [so_far, factor], [product]),
        helper.make_node("Identity", [so_far if new.attribute("exclusive") else product], [result]),
    ]
    ports = [
        helper.make_tensor_value_info(n, element, [None, None])
        for n in (so_far, factor, product, result)
    ]
    direction = [new.attribute("reverse", 0)]
    _, products = new.several(
        2,
        "Scan",
        new("Expand", new.like(data, 1), new.size_of(rows, [0, 2])),
        rows,
        body=helper.make_graph(steps, "product", ports[:2], ports[2:]),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_output_axes=[1],
        scan_input_directions=direction,
        scan_output_directions=direction,
    )
    return new.finish(new.reshaped(new("Slice", products, [0] * 3, sizes), shape), step=_REWRITTEN)


def tensor_scatter(new: NodeBuilder) -> Replacement | None:
    cache, update, starts = new.inputs(3)
    if not (dims := new.dims(cache) or new.dims(update)):
        return None
    axis = new.attribute("axis", -2) % len(dims)

    def along(values: str, own_axis: int) -> str:
        return new("Unsqueeze", values, [n for n in range(len(dims)) if n != own_axis])

    places = along(new("Range", 0, new.size_of(update, axis), 1), axis)
    if starts:
        places = new("Add", places, along(new.cast(starts, TensorProto.INT64), 0))
    if new.attribute("mode") == "circular":
        places = new("Mod", places, new.size_of(cache, axis))
    places = new("Expand", places, new("Shape", update))
    return new.finish(new("ScatterElements", cache, places, update, axis=axis), step=_REWRITTEN)


def reverse_sequence(new: NodeBuilder) -> Replacement:
    """Raise ReverseSequence's lengths of 0 to 1.

    Some releases zero a row of length 0. A length of 1 also means that nothing is reversed.
    """
    data, lengths = new.inputs(2)
    results = new.again(data, new("Max", lengths, 1))
    return new.finish(*results, step="Raised lengths of 0 to 1 in {}, which means the same.")


def time_first(new: NodeBuilder) -> Replacement | None:
    """Transpose an LSTM, GRU or RNN to put time first. No release runs one with the batch first."""
    if not new.attribute("layout"):
        return None
    # Inputs 0, 5 and 6 are X, initial_h and initial_c. The outputs are Y, Y_h and Y_c.
    inputs = [
        new("Transpose", name, perm=[1, 0, 2]) if name and place in (0, 5, 6) else name
        for place, name in enumerate(new.node.input)
    ]
    results = [
        name and new("Transpose", result, perm=[1, 0, 2] if place else [2, 0, 1, 3])
        for place, (name, result) in enumerate(
            zip(new.node.output, new.again(*inputs, without=["layout"]), strict=True)
        )
    ]
    return new.finish(*results, step="Transposed {} to put time first: no release has layout=1.")
