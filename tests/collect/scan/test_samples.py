"""Faults that need the right shape, value or thread count, found on the releases that have them."""

import numpy as np
import pytest

from ortmatrix.collect.samples.windows import Windows
from support import (
    FOREST,
    MIDDLE,
    NEW,
    OLD,
    REGRESSED,
    RELU,
    SCORER,
    SHARED_AXIS,
    SIGNED_PRODUCTS,
    model,
    normal,
    run_directly,
    save,
)

WRAP = """g (float[B, 2, time] x) => (float[B, 2, T] y) <int64[6] pads = {0, 0, 3, 0, 0, 3}> {
    y = Pad <mode = "wrap"> (x, pads)
}"""
NORM = "g (float[B, 16] x) => (float[B, 16] y) { y = LayerNormalization(x, w) }"
STRIDED = """g (float[N, 3, h, w] x) => (float[] y) {
    c = Conv <pads = [1, 1, 1, 1], strides = [16, 4]> (x, k)
    y = AveragePool <kernel_shape = [3, 2], strides = [3, 2]> (c)
}"""


def conditions(row):
    return [caution["when"] for caution in row["cautions"]]


def gaps(result):
    return " ".join(result.json["measurements"][0]["not_exercised"])


@pytest.mark.parametrize(
    ("proto", "when"),
    [
        (model(SCORER, weights={"w": normal(8)}), "candidates is 0"),
        (model(WRAP, opset=19), "time is 2"),
        (model(NORM, opset=17, weights={"w": normal(16)}), "x is offset by 1000"),
    ],
)
def test_an_edge_is_a_caution_that_changes_no_verdict_and_no_pin(scan, proto, when):
    result = scan(save(proto), f"{MIDDLE},{NEW}")
    assert result.code == 0
    assert result.verdicts == ["ok", "ok"]
    assert when in conditions(result.rows[MIDDLE])
    assert conditions(result.rows[NEW]) == []
    assert result.json["supported"].startswith(">=1.20")


def test_a_caution_is_one_line_and_fails_only_a_strict_gate(ortmatrix, pythons):
    command = (
        "scan",
        save(SCORER, weights={"w": normal(8)}),
        "--target",
        f"{OLD},{MIDDLE}",
        "--no-sweep",
    )
    assert "it fails when axis 0 of x (candidates) is empty." in ortmatrix(*command).words
    codes = [
        ortmatrix(*command, *flags).code for flags in ([], ["--strict"], ["--strict", "--no-edges"])
    ]
    assert codes == [0, 1, 0]


def test_a_healthy_model_has_no_caution(scan):
    result = scan(save(RELU), f"{OLD},{NEW}", "--strict")
    assert result.code == 0
    assert gaps(result) == ""


@pytest.mark.races
def test_a_race_is_found_by_repeating_on_two_threads(scan):
    graph = """g (float[8, 32] x, int64[E, 1] at, float[E, 32] updates) => (float[8, 32] y) {
        y = ScatterND <reduction = "add"> (x, at, updates)
    }"""
    at = np.random.default_rng(0).integers(0, 2, (60_000, 1))
    np.savez("in.npz", x=np.zeros((8, 32), "f"), at=at, updates=np.ones((60_000, 32), "f"))
    [row] = scan(save(graph, opset=17), MIDDLE, "--inputs", "in.npz").json["runtimes"]
    assert row["verdict"] == "differs"
    assert row["findings"][0]["cause"] == "unstable"
    assert "--session threads=1" in row["findings"][0]["remedy"]


def test_a_buffer_that_an_earlier_run_left_right_is_no_cure(scan):
    np.savez("in.npz", x=normal(1, 2, 2))
    [row] = scan(save(WRAP, opset=19), MIDDLE, "--inputs", "in.npz").json["runtimes"]
    assert row["verdict"] == "differs"
    assert [finding["session"] for finding in row["findings"]] == [{}]


def test_one_axis_name_on_two_sizes_is_named_with_its_cure(scan):
    [row] = scan(save(SHARED_AXIS), NEW).json["runtimes"]
    assert row["verdict"] == "run_failed"
    assert "axis name 'len'" in row["reason"]
    assert "--session mem_reuse=false" in row["findings"][0]["remedy"]
    assert scan("model.onnx", NEW, "--session", "mem_reuse=false").verdicts == ["ok"]


def test_images_are_made_large_enough_for_every_window(scan):
    [row] = scan(save(STRIDED, weights={"k": normal(16, 3, 3, 3)}), MIDDLE).json["runtimes"]
    assert row["verdict"] == "ok"
    assert row["cautions"] == []


def test_a_crash_on_small_sizes_of_our_making_blames_no_release(scan, monkeypatch):
    monkeypatch.setattr(Windows, "fit", lambda *_: True)
    path = save(STRIDED, weights={"k": normal(16, 3, 3, 3, seed=1)})
    [row] = scan(path, MIDDLE, "--no-edges").json["runtimes"]
    assert row["verdict"] == "ok"
    assert "as small as 'x' [1, 3, 32, 32]" in conditions(row)[0]


def test_sizes_that_a_graph_accepts_are_found_by_search(scan):
    graph = """g (float[B, T] x) => (float[B, M] y) <int64[4] pads = {0, 0, 0, 200}> {
        y = Pad <mode = "reflect"> (x, pads)
    }"""
    assert scan(save(graph), MIDDLE).verdicts == ["ok"]


def test_lengths_that_an_operator_ties_together_are_consistent(scan):
    graph = """g (float[1, 2, 32] q, float[1, 2, 16] k, float[1, 2, 16] v, int32[1] a, int32 b) => (float[1, 2, 32] y) {
        y, pk, pv = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1> (q, k, v, "", "", a, b)
    }"""
    assert scan(save(graph, imports='"com.microsoft" : 1'), MIDDLE).verdicts == ["ok"]


def test_a_fault_in_the_branch_that_an_input_selects_is_found(scan):
    trees = FOREST.partition("{")[2].removesuffix("}")
    graph = f"""g (float[N, 1] x, int64 sr) => (int64[?] y) <int64 k = {{16000}}> {{
        c = Equal(sr, k)
        y = If(c) <then_branch = t () => (int64[?] one) {{ one = Constant <value = int64[1] {{0}}> () }},
                   else_branch = e () => (int64[?] label) {{ {trees} }}>
    }}"""
    result = scan(save(graph), REGRESSED)
    assert result.verdicts == ["differs"]
    assert gaps(result) == ""


def test_branches_and_bodies_that_no_sample_reaches_are_named(scan):
    graph = """g (float[2] x) => (float[2] y) <bool go = {1}, bool no = {0}, int64 twice = {2}, int64 never = {0}> {
        [outer] v = Loop(twice, go, x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] r) {
            d = Identity(c)
            [inner] r = If(no) <then_branch = t () => (float[2] p) { p = Neg(a) },
                                else_branch = e () => (float[2] q) { q = Abs(a) }>
        }>
        [idle] y = Loop(never, go, v) <body = n (int64 j, bool f, float[2] s) => (bool h, float[2] u) {
            h = Identity(f) u = Neg(s)
        }>
    }"""
    assert scan(save(graph), NEW).json["measurements"][0]["not_exercised"] == [
        "No sample ran the branch that the If node 'inner' takes when its condition is true.",
        "No sample ran the body of the Loop node 'idle'.",
    ]


def test_what_the_baseline_rejects_blames_nobody_and_is_said(scan):
    graph = """g (int64[N, 8] x) => (int64[N, 8] y) <int64 two = {2}, int64 ten = {10}> {
        d = Sub(x, two) y = Div(ten, d)
    }"""
    result = scan(save(graph), MIDDLE, "--baseline", NEW)
    assert result.verdicts == ["ok"]
    assert "dropped" in gaps(result)
    assert "division by zero" in gaps(result)


def test_there_is_a_cpu_caution_exactly_where_products_saturate(scan, pythons):
    path = save(SIGNED_PRODUCTS, weights={"w": np.full((64, 16), 127, np.int8)})
    [[row_of_sums]] = run_directly(pythons[MIDDLE], path, x=np.ones((1, 64), "f"))
    saturates = abs(row_of_sums[0] - 64 * 127) > 100
    [row] = scan(path, MIDDLE).json["runtimes"]
    assert row["verdict"] == "ok"
    assert [c["kind"] for c in row["cautions"]] == ["cpu"] * saturates
    exact = scan(path, MIDDLE, "--session", "session.x64quantprecision=1").rows[MIDDLE]
    assert exact["verdict"] == "ok"
    assert exact["cautions"] == []


def test_an_if_on_a_number_gets_a_verdict_from_both_branches(scan):
    graph = """g (float[2] x, int64 mode) => (float[2] y) <int64 k = {1}> {
        c = Equal(mode, k)
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Abs(x) }>
    }"""
    result = scan(save(graph), NEW)
    assert result.verdicts == ["ok"]
    assert gaps(result) == ""


def test_tensors_before_a_selection_are_compared_where_it_keeps_nothing(scan):
    graph = FOREST.replace(
        "(int64[N] label, float[N, 2] p)", "(int64[2, K] kept) <float cut = {2}>"
    )
    graph = graph[:-1] + "high = Greater(p, cut) kept = NonZero(high) }"
    assert scan(save(graph), f"{REGRESSED},{NEW}").verdicts == ["differs", "ok"]


def test_a_valid_sample_that_no_release_runs_is_the_models_failure(scan):
    graph = """g (float[N, 1, h, w] x) => (float[] y) {
        y = Conv <auto_pad = "SAME_UPPER", dilations = [2, 2]> (x, k)
    }"""
    result = scan(save(model(graph, weights={"k": normal(1, 1, 3, 3)})), f"{OLD},{NEW}")
    assert result.code == 1
    assert result.verdicts == ["run_failed", "run_failed"]


def test_the_runtimes_own_warning_is_kept_and_changes_no_verdict(scan, ortmatrix):
    graph = """g (float[1, 1, 8, 8] x) => (float[1, 1, 2, 2] y)
        <float[1, 4] boxes = {0, 0, 5, 5}, int64[1] image = {0}> {
        y = RoiAlign <mode = "max", output_height = 2, output_width = 2> (x, boxes, image)
    }"""
    row = scan(save(graph, opset=16), NEW).rows[NEW]
    assert row["verdict"] == "ok"
    assert "incorrect" in row["warnings"][0]
    assert "incorrect" in ortmatrix("scan", "model.onnx", "--runtime", NEW, "--no-sweep").words
