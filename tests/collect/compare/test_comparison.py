from pathlib import Path

import numpy as np
import pytest

from ortmatrix.collect.compare.agreement import judge_between
from ortmatrix.collect.compare.cells import cells_of
from ortmatrix.collect.compare.traits import traits_of
from ortmatrix.evidence.model_facts import ValueInfo
from ortmatrix.evidence.rules import Rule, Rules, Traits
from ortmatrix.judge.limits import metrics_of
from ortmatrix.judge.rules import rules_for
from ortmatrix.reports.sentences.reasons import differences_in
from ortmatrix.runtimes.probing.values import Unfetched, Values
from support import RELU, model

NAN, INF = np.nan, np.inf


def f(*values):
    return np.array(values, np.float32)


FLOAT32, FLOAT16 = (Rules(Rule(tolerance=tolerance)) for tolerance in (1e-4, 1e-2))


def judged(expected, given, rules=FLOAT32):
    one, other = (Values.write(Path(n), {"y": v}) for n, v in (("a", expected), ("b", given)))
    return judge_between([one], [other], rules)


def differences(*sides):
    return differences_in(judged(*sides))


def rules_of(graph, tolerance=None):
    proto = model(graph)
    outputs = (ValueInfo(name=one.name, elem_type="FLOAT", dims=None) for one in proto.graph.output)
    return rules_for(traits_of(proto), outputs, tolerance)


@pytest.mark.parametrize(
    ("expected", "given", "kind"),
    [
        (f(1, 2), f(1, 2.0001), None),
        (f(1, 2), f(1, 2.01), "values"),
        (f(0, 0), f(1e-8, -1e-7), "values"),
        (f(1e-4, 0), f(1e-4, 1e-7), None),
        (f(1e-8, 1e-8), f(1e-8, 2e-8), "values"),
        (f(1e-5, 1e-5), f(2e-5, 2e-5), "values"),
        (f(NAN, INF, 1), f(NAN, INF, 1.00001), None),
        (f(NAN, 1), f(1, NAN), "non_finite"),
        (f(INF), f(-INF), "non_finite"),
        (f(-3e38, 1), f(-3e38, 2), "values"),
        (f(-1e4, 1), f(-1e4, 1.5), "values"),
        (np.array([1e300, 1e300]), np.array([1e300, -1e300]), "values"),
        (f(1, 2), f(1, 2).reshape(1, 2), "shape"),
        (np.array([10**9]), np.array([10**9 + 1]), "labels"),
        (np.array(["a", "b"], object), np.array(["a", "c"], object), "labels"),
        ([f(1), f(2, 3)], [f(1), f(2, 3), f(4)], "shape"),
        ([{"no": 0.1, "yes": 0.9}], [{"yes": 0.9, "no": 0.1000001}], None),
        ([{"no": 0.1}], [{"yes": 0.1}], "shape"),
        (None, f(1), "shape"),
    ],
)
def test_what_counts_as_a_difference(expected, given, kind):
    found = [one.kind for one in judged(expected, given).wrong_outputs]
    assert found == ([kind] if kind else [])


def test_a_difference_has_its_size_and_its_worst_element():
    [difference] = differences([{"no": 3.0}, {"no": 4.0}], [{"no": 3.0}, {"no": 5.0}])
    assert difference.size == pytest.approx(0.2)
    assert difference.worst == "element [1]['no'] is 5 instead of 4"


def test_bytes_are_measurements_only_in_a_quantised_model():
    one, other = np.array([100, 200], np.uint8), np.array([101, 200], np.uint8)
    quantised = Rules(Rule(tolerance=0.15, traits=Traits(is_quantised=True)))
    assert differences(one, other)[0].kind == "labels"
    assert differences(one, other, quantised)[0].kind == "values"


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (RELU, 1e-4),
        ("g (float[2] x) => (float[2] y) { h = Cast <to = 10> (x) y = Cast <to = 1> (h) }", 1e-2),
        ("g (float[2] x) => (uint8[2] y) { y, s, z = DynamicQuantizeLinear(x) }", 0.15),
        (
            "g (float[2] x) => (float[2] y) <int8[2] q = {1, 2}, float s = {0.1}> { w = DequantizeLinear(q, s) y = Add(x, w) }",
            1e-4,
        ),
        (
            "g (float[2] x) => (float y) <int8[2] q = {1, 2}, float s = {0.1}> { w = DequantizeLinear(q, s) y = MatMul(x, w) }",
            0.05,
        ),
    ],
)
def test_the_default_tolerance_follows_the_precision(graph, expected):
    assert rules_of(graph).of("y").tolerance == expected
    assert rules_of(graph, 0.0).of("y").tolerance == 0


def test_the_users_own_tolerance_has_no_floor():
    assert judged(f(1e-4, 0), f(1e-4, 1e-7), rules_of(RELU, 1e-4)).verdict == "differs"


@pytest.mark.parametrize(
    ("expected", "given", "why"),
    [
        (f(NAN, NAN), f(NAN, NAN), "non_finite"),
        (f(), f(), "empty"),
        ([], [], "empty"),
        (f(1), Unfetched("too large"), "unfetched"),
    ],
)
def test_outputs_that_hold_nothing_do_not_count_as_compared(expected, given, why):
    assert judged(expected, given).not_compared == {"y": why}


@pytest.mark.parametrize("axis", [0, 1])
def test_large_boxes_do_not_hide_a_column_of_scores(axis):
    random = np.random.default_rng(0)
    right = np.hstack([random.uniform(0, 640, (100, 4)), random.uniform(0, 1, (100, 1))])
    wrong = np.hstack([right[:, :4], 1 - right[:, 4:]])
    rounded = right.astype(np.float16).astype(float)
    right, wrong, rounded = (a if axis else a.T for a in (right, wrong, rounded))
    [found] = differences(right, wrong, FLOAT16)
    assert found.is_fault
    assert ("[:, 4]" if axis else "[4, :]") in found.detail
    assert judged(right, rounded, FLOAT16).verdict == "ok"


def test_a_channel_that_is_nearly_always_zero_has_no_scale_of_its_own():
    right = np.hstack([np.full((50, 3), 100.0), np.zeros((50, 1))])
    right[0, 3] = 0.05
    assert judged(right, right * [1, 1, 1, 9], FLOAT16).verdict == "ok"


def test_only_labels_are_called_labels():
    one, other = np.array([1, 2]), np.array([1, 3])
    assert differences(one, other)[0].detail == "1 of 2 values differ"
    picked = rules_of("g (float[2, 3] x) => (int64[1, 3] y) { y = ArgMax(x) }")
    assert differences(one, other, picked)[0].detail == "1 of 2 labels differ"


def test_each_output_gets_the_tolerance_of_the_nodes_that_it_depends_on():
    graph = """g (float[2] x, bool c) => (float[2] plain, float[2] half, float[2] coarse, float[2] sized, float[2] inner) {
        plain = Relu(x)
        h = Cast <to = 10> (x) half = Cast <to = 1> (h)
        q, s, z = DynamicQuantizeLinear(x) coarse = DequantizeLinear(q, s, z)
        shape = Shape(q) sized = Reshape(x, shape)
        inner = If(c) <then_branch = t () => (float[2] a) { a = Neg(half) }, else_branch = e () => (float[2] b) { b = Neg(x) }>
    }"""
    rules = rules_of(graph)
    found = [rules.of(name).tolerance for name in ("plain", "half", "coarse", "sized", "inner")]
    assert found == [1e-4, 1e-2, 0.15, 1e-4, 1e-2]


def test_an_output_that_is_empty_by_declaration_agrees_by_its_shape():
    rules = rules_of("g (float[0, 2] x) => (float[0, 2] y) { y = Neg(x) }")
    empty = np.zeros((0, 2), "f")
    assert judged(empty, empty, rules).verdict == "ok"
    assert differences(empty, empty.T, rules)[0].kind == "shape"


def test_the_metrics_of_an_output():
    pairs = [(f([3, 4], [1, 0]), f([4, 3], [1, 0])), (f([0, 0], [0, 2]), f([0, 0], [0, 4]))]
    files = [
        [Values.write(Path(f"{n}{m}"), {"y": v}) for m, v in enumerate(p)]
        for n, p in enumerate(pairs)
    ]
    expected = {"l2": 1, "abs": 2, "cosine": 24 / 25, "top1": 3 / 4}
    cells = [cell for pair in files for cell in cells_of(*pair, wanted=frozenset())]
    assert metrics_of(cells) == pytest.approx(expected)
