"""Each replacement for a node, compared with the node itself on inputs that no verification chose."""

import numpy as np
import onnxruntime
import pytest
from onnx import checker

from ortmatrix.model.graph import opsets_of, set_opset
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.equivalents import equivalent
from ortmatrix.tools.fix.rewrites.opset import lower_opset
from ortmatrix.tools.fix.rewrites.wider_types import in_other_types
from support import model, normal

CUBE, RANDOM = normal(2, 3, 4), np.random.default_rng(0)
BYTES = np.array([-128, -100, -1, 0, 1, 100, 127], np.int8)
TREES = """g (float[N, 2] x) => (float[N, 2] y) { y = ai.onnx.ml.TreeEnsemble <n_targets = 2,
    tree_roots = [0, 2], nodes_featureids = [0, 1, 1], nodes_modes = uint8[3] {6, 0, 3},
    nodes_splits = float[3] {0, 0.5, 1}, membership_values = float[4] {1, 3, 4, nan},
    nodes_truenodeids = [1, 0, 3], nodes_trueleafs = [0, 1, 1], nodes_falsenodeids = [2, 1, 0],
    nodes_falseleafs = [1, 1, 1], nodes_missing_value_tracks_true = [0, 1, 0],
    leaf_targetids = [0, 1, 1, 0], leaf_weights = float[4] {1, 10, 100, 1000}> (x) }"""
SIBLINGS = """g (float[2, 3, 4] x, bool c) => (float[] y) { y = If(c) <
    then_branch = t () => (float[] a) { axes = Constant <value_ints = [0]> () a = ReduceMax(x, axes) },
    else_branch = e () => (float[] a) { axes = Constant <value_ints = [1]> () a = ReduceMax(x, axes) }> }"""
DEFAULTED = """g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = lab.Act(x) }
<domain: "lab", opset_import: ["" : 20]> Act <how: string = "tanh"> (i) => (o) { o = Gelu <approximate: string = @how> (i) }"""


def one_node(line, *ports, result="float"):
    return f"g ({', '.join(ports)}) => ({result}[] y) {{ y = {line} }}"


def run(proto, *values):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    names = (port.name for port in proto.graph.input)
    return session.run(None, dict(zip(names, map(np.asarray, values), strict=True)))[0]


def reductions():
    for op in ("ReduceMax", "ReduceMean", "ReduceL2", "ReduceProd"):
        for keeps, axes in ((1, [-1, 0]), (0, [1]), (0, np.empty(0, np.int64))):
            line = f"{op} <keepdims = {keeps}> (x, axes)"
            yield one_node(line, "float[A, B, C] x", "int64[K] axes"), 18, 17, (CUBE, axes)


def scans():
    for flags in ("exclusive = 0", "exclusive = 1", "reverse = 1", "exclusive = 1, reverse = 1"):
        for axis in (0, -1, 1):
            yield (
                one_node(f"CumProd <{flags}> (x, a)", "float[A, B, C] x", "int64 a"),
                26,
                17,
                (CUBE, axis),
            )
    for mode, starts in (("linear", [0, 2]), ("circular", [4, 3])):
        ports = ("float[2, 5, 4] c", "float[2, 3, 4] u", "int64[2] s")
        yield (
            one_node(f'TensorScatter <mode = "{mode}"> (c, u, s)', *ports),
            24,
            13,
            (normal(2, 5, 4, seed=1), CUBE, starts),
        )


def shifts():
    amounts = np.array([-1, 0, 1, 7, 8, 100], np.int8)[:, None]
    for direction in ("LEFT", "RIGHT"):
        line = f'BitShift <direction = "{direction}"> (x, n)'
        yield one_node(line, "int8[7] x", "int8[6, 1] n", result="int8"), 28, 19, (BYTES, amounts)


@pytest.mark.parametrize(
    ("graph", "source", "target", "values"),
    [
        *reductions(),
        *scans(),
        *shifts(),
        (one_node("Pad(x, p, \"\", a)", "float[2, 3, 4] x", "int64[4] p", "int64[2] a"), 18, 17, (CUBE, [1, 0, 2, 3], [-1, 0])),
        (one_node('GridSample <mode = "cubic"> (x, g)', "float[1, 2, 3, 4] x", "float[1, 2, 2, 2] g"), 20, 19, (CUBE[None], normal(1, 2, 2, 2))),
        (one_node('Pad <mode = "wrap"> (x, p)', "float[2, 3, 4] x", "int64[6] p"), 19, 18, (CUBE, [1, 0, 5, 0, 4, 2])),
        (one_node("MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)", "float[1, 1, N] x"), 22, 19, (normal(1, 1, 7),)),
        (SIBLINGS, 18, 17, (CUBE, True)),
        (SIBLINGS, 18, 17, (CUBE, False)),
        (DEFAULTED, 20, 19, (3 * CUBE,)),
        (one_node("BitCast <to = 2> (x)", "int8[7] x", result="uint8"), 26, 19, (BYTES,)),
        (one_node("LayerNormalization <axis = 1> (x, s)", "float[2, 3, 4] x", "float[3, 1] s"), 17, 16, (CUBE, normal(3, 1))),
        ("g (float[N] x) => (float[] y) { a, b, y = Split <num_outputs = 3> (x) }", 18, 17, (normal(7),)),
    ],
)  # fmt: skip
def test_a_lowered_node_computes_the_same(graph, source, target, values):
    proto = model(graph, ir=10, opset=source, imports='"lab" : 1' if "lab." in graph else "")
    expected = run(proto, *values)
    lower_opset(proto, "", target)
    assert opsets_of(proto)[""] == target
    np.testing.assert_allclose(run(proto, *values), expected, rtol=1e-5, atol=1e-6, strict=True)


def test_trees_with_sets_and_missing_values_keep_their_scores():
    proto = model(TREES, ir=10, opset=None, imports='"ai.onnx.ml" : 5')
    x = RANDOM.choice(np.array([0, 0.5, 1, 2, 3, 4, np.nan], np.float32), (200, 2))
    expected = run(proto, x)
    lower_opset(proto, "ai.onnx.ml", 3)
    checker.check_model(proto)
    np.testing.assert_array_equal(run(proto, x), expected)


@pytest.mark.parametrize(
    ("graph", "opset", "values"),
    [
        (one_node("Mod(x, d)", "float[2, 3, 4] x", "float[4] d"), 28, (5 * CUBE, normal(4, seed=2))),
        (
            one_node(
                "DeformConv <group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 1, 2]> (x, w, o, b, m)",
                "float[2, 4, 5, 6] x", "float[6, 2, 3, 2] w", "float[2, 24, 3, 6] o", "float[6] b", "float[2, 12, 3, 6] m",
            ),
            19,
            (normal(2, 4, 5, 6), normal(6, 2, 3, 2), normal(2, 24, 3, 6), normal(6), normal(2, 12, 3, 6)),
        ),
    ],
)  # fmt: skip
def test_an_operator_with_no_old_kernel_has_an_equal(graph, opset, values):
    proto = model(graph, ir=10, opset=opset)
    other = equivalent(proto, 19).proto
    set_opset(other, "", 19)
    np.testing.assert_allclose(run(other, *values), run(proto, *values), atol=1e-4)


@pytest.mark.parametrize("op", ["Add", "Mul", "Sub", "Max"])
def test_wider_integers_overflow_as_the_narrow_ones_do(op):
    proto = model(one_node(f"{op}(a, b)", "int8[7] a", "int8[7, 1] b", result="int8"), opset=14)
    expected = {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract, "Max": np.maximum}[op]
    replacements = list(in_other_types(proto))
    assert len(replacements) == (3 if op == "Max" else 2)
    for replacement in replacements:
        given = run(replacement.proto, BYTES, BYTES[:, None])
        np.testing.assert_array_equal(given, expected(BYTES, BYTES[:, None]), strict=True)


@pytest.mark.parametrize(("op", "kind"), [("ArgMax", "int64"), ("Erf", "double")])
def test_a_type_that_holds_less_says_what_it_loses(op, kind):
    replacements = list(in_other_types(model(one_node(f"{op}(x)", f"{kind}[3] x", result=kind))))
    assert replacements
    assert all(one.loss for one in replacements)


def test_a_value_that_the_older_opset_lacks_is_never_just_restamped():
    ports = ("float[4] x", "int64[2, 1] i", "float[2] u")
    proto = model(one_node('ScatterND <reduction = "max"> (x, i, u)', *ports), opset=18)
    with pytest.raises(CannotRewriteError, match="ScatterND as it is used here has no equal"):
        lower_opset(proto, "", 17)
