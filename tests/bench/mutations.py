"""Small faults of the kinds that runtimes really have.

Each function takes a node and yields lists of nodes to stand in its place.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ELEMENTWISE = {
    "Relu",
    "Sigmoid",
    "Tanh",
    "Erf",
    "Exp",
    "Clip",
    "LeakyRelu",
    "HardSigmoid",
    "Round",
    "Floor",
    "Softmax",
    "Log",
    "Sqrt",
    "Elu",
}
NEIGHBOURS = {
    "Greater": "GreaterOrEqual",
    "GreaterOrEqual": "Greater",
    "Less": "LessOrEqual",
    "LessOrEqual": "Less",
    "Equal": "GreaterOrEqual",
}
TREE_NEIGHBOURS = {
    b"BRANCH_LEQ": b"BRANCH_LT",
    b"BRANCH_LT": b"BRANCH_LEQ",
    b"BRANCH_GTE": b"BRANCH_GT",
    b"BRANCH_GT": b"BRANCH_GTE",
}


def attributes(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def changed(node, op=None, inputs=None, outputs=None, **given):
    """An attribute that is given as None is dropped."""
    copy = helper.make_node(
        op or node.op_type, inputs or node.input, outputs or node.output, domain=node.domain
    )
    copy.attribute.extend(attribute for attribute in node.attribute if attribute.name not in given)
    copy.attribute.extend(helper.make_attribute(k, v) for k, v in given.items() if v is not None)
    return copy


def written(text, x, y):
    """Nodes in ONNX's syntax, from `x` to `y`."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [{"x": x, "y": y}.get(name, f"{y}/fault/{name}") for name in names]
    return list(nodes)


def followed_by(node, text):
    inner = f"{node.output[0]}/sound"
    return [changed(node, outputs=[inner, *node.output[1:]]), *written(text, inner, node.output[0])]


def attribute(node, _facts):
    for name, value in attributes(node).items():
        if not isinstance(value, onnx.GraphProto | TensorProto) and node.op_type != "Constant":
            yield [changed(node, **{name: None})]


def off_by_one(node, _facts):
    own = attributes(node)
    if (pads := own.get("pads")) and pads[0]:
        half = len(pads) // 2
        yield [changed(node, pads=[pads[0] - 1, *pads[1:half], pads[half] + 1, *pads[half + 1 :]])]
    if node.op_type in ("MaxPool", "AveragePool"):
        yield [changed(node, ceil_mode=1 - own.get("ceil_mode", 0))]
    if own.get("auto_pad") == b"SAME_UPPER":
        yield [changed(node, auto_pad="SAME_LOWER")]
    if node.op_type == "Resize":
        yield [changed(node, nearest_mode="round_prefer_ceil")]
    if node.op_type == "Round":
        yield written(
            "h = Constant <value = float {0.5}> () a = Add(x, h) y = Floor(a)",
            node.input[0],
            node.output[0],
        )
    if node.op_type == "Floor":  # Towards zero.
        yield written(
            "a = Abs(x) f = Floor(a) s = Sign(x) y = Mul(f, s)", node.input[0], node.output[0]
        )
    if node.op_type == "Mod":
        yield [changed(node, fmod=1 - own.get("fmod", 0))]


def axis(node, _facts):
    own = attributes(node)
    if "axis" in own or "Softmax" in node.op_type:
        yield [changed(node, axis=own.get("axis", -1) - 1)]
    if len(perm := own.get("perm", [])) > 1:
        yield [changed(node, perm=[*perm[:-2], perm[-1], perm[-2]])]
    for name in (name for name in ("strides", "dilations") if len(set(own.get(name, []))) > 1):
        yield [changed(node, **{name: own[name][::-1]})]
    if node.op_type in ("MaxPool", "AveragePool", "Conv", "Resize", "MatMul", "Trilu"):
        # The last two sizes are taken for each other, which only a square hides.
        yield followed_by(
            node,
            "s = Shape(x) a = Constant <value = int64[1] {0}> () b = Constant <value = int64[1] {-2}> ()"
            "i = Constant <value = int64[2] {-1, -2}> () h = Slice(s, a, b) t = Gather(s, i)"
            "n = Concat <axis = 0> (h, t) y = Reshape(x, n)",
        )


def scale(node, facts):
    places = {"QuantizeLinear": (1, 2), "DequantizeLinear": (1, 2), "MatMulInteger": (3,)}
    for at in (
        at
        for at in places.get(node.op_type, ())
        if node.input[at:] and node.input[at] in facts.constants
    ):
        value = numpy_helper.to_array(facts.constants[node.input[at]])
        wrong = (value * 1.03 if value.dtype.kind == "f" else value + 1).astype(value.dtype)
        constant = helper.make_node(
            "Constant",
            [],
            [f"{node.output[0]}/wrong"],
            value=numpy_helper.from_array(np.asarray(wrong)),
        )
        yield [
            constant,
            changed(node, inputs=[*node.input[:at], *constant.output, *node.input[at + 1 :]]),
        ]


def ignored_mask(node, facts):
    for at, name in enumerate(node.input):
        if name in facts.inputs and "mask" in name and node.op_type != "Shape":
            kind, open_mask = facts.types[name], f"{node.output[0]}/open"
            text = f"s = Shape(x) c = ConstantOfShape <value = float[1] {{{int(kind != TensorProto.FLOAT)}}}> (s) y = Cast <to = {kind}> (c)"
            yield [
                *written(text, name, open_mask),
                changed(node, inputs=[*node.input[:at], open_mask, *node.input[at + 1 :]]),
            ]
    if node.op_type in ("LSTM", "GRU") and any(node.input[4:5]):
        yield [changed(node, inputs=[*node.input[:4], "", *node.input[5:]])]


def comparison(node, facts):
    own = attributes(node)
    if node.op_type in NEIGHBOURS:
        yield [changed(node, NEIGHBOURS[node.op_type])]
    if node.op_type == "If":
        yield [changed(node, then_branch=own["else_branch"])]
        yield [changed(node, else_branch=own["then_branch"])]
    if modes := own.get("nodes_modes"):
        yield [changed(node, nodes_modes=[TREE_NEIGHBOURS.get(mode, mode) for mode in modes])]
        splits = [at for at, mode in enumerate(modes) if mode != b"LEAF"]
        for at in facts.random.permutation(splits)[:3]:
            yield [
                changed(
                    node,
                    nodes_modes=[
                        *modes[:at],
                        TREE_NEIGHBOURS.get(modes[at], b"BRANCH_LT"),
                        *modes[at + 1 :],
                    ],
                )
            ]
    if keys := own.get("keys_floats"):
        for at in facts.random.permutation(len(keys))[:3]:
            yield [changed(node, keys_floats=[*keys[:at], -1e9, *keys[at + 1 :]])]


def vector_loop(node, facts):
    if node.op_type in ELEMENTWISE and facts.types.get(node.output[0]) == TensorProto.FLOAT:
        # `tail` marks what is left after the last whole vector of 16, `body` the rest.
        places = (
            "n = Size(x) z = Constant <value = int64 {0}> () o = Constant <value = int64 {1}> ()"
            "w = Constant <value = int64 {16}> () r = Range(z, n, o) s = Shape(x) i = Reshape(r, s)"
            "m = Mod(n, w) e = Sub(n, m) body = Less(i, e) some = Greater(e, z) rest = Not(body)"
            "tail = And(rest, some) none = Constant <value = float {0}> ()"
        )
        yield followed_by(node, places + "y = Where(tail, none, x)")
        yield followed_by(
            node, places + "nan = IsNaN(x) lost = And(nan, body) y = Where(lost, none, x)"
        )


def narrower_type(node, facts):
    kind = facts.types.get(node.output[0])
    narrow = {
        TensorProto.FLOAT: TensorProto.FLOAT16,
        TensorProto.DOUBLE: TensorProto.FLOAT,
        TensorProto.INT64: TensorProto.INT32,
    }
    if kind in narrow and node.op_type != "Constant":
        yield followed_by(node, f"n = Cast <to = {narrow[kind]}> (x) y = Cast <to = {kind}> (n)")


KINDS = (attribute, off_by_one, axis, scale, ignored_mask, comparison, vector_loop, narrower_type)
