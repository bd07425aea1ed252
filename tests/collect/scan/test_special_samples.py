"""Samples for what only some inputs show, and what a comparison may not excuse."""

import numpy as np
import pytest

from support import MIDDLE, NEW, REGRESSED, model, normal, save

SOFTMAX = """g (float[n, 64] x) => (float[n, 10] p)
    <float s1 = {0.1}, int8 z1 = {0}, float s2 = {0.00390625}, int8 z2 = {-128}> {
    scores = MatMul(x, w) q = QuantizeLinear(scores, s1, z1)
    soft = com.microsoft.QLinearSoftmax <axis = -1, opset = 13> (q, s1, z1, s2, z2)
    p = DequantizeLinear(soft, s2, z2)
}"""
WINDOWED = """g (float[batch, tokens, 8] x, int64[batch, total_sequence_length] attention_mask,
    float[batch, 1, past_tokens, 8] past_key, float[batch, 1, past_tokens, 8] past_value)
    => (float[batch, tokens, 8] y, float[batch, 1, total_sequence_length, 8] key,
    float[batch, 1, total_sequence_length, 8] value) <int64[1] one = {1}, int64 second = {1}> {
    kept = ReduceSum <keepdims = 0> (attention_mask, one) last = Sub(kept, one) ends = Cast <to = 6> (last)
    shape = Shape(attention_mask) length = Gather(shape, second) total = Cast <to = 6> (length)
    y, key, value = com.microsoft.GroupQueryAttention <kv_num_heads = 1, num_heads = 1, local_window_size = %d>
        (x, x, x, past_key, past_value, ends, total)
}"""
MICROSOFT = {"opset": 17, "imports": '"com.microsoft" : 1'}


def test_a_classifier_is_made_sure_of_one_class(scan):
    path = save(model(SOFTMAX, weights={"w": normal(64, 10) / 20}, **MICROSOFT))
    rows = scan(path, f"{REGRESSED},{NEW}").rows
    assert any("scaled" in caution["when"] for caution in rows[REGRESSED]["cautions"])
    assert rows[NEW]["cautions"] == []


def test_a_sample_passes_a_window_and_padded_positions_do_not_count(scan):
    result = scan(save(model(WINDOWED % 100, **MICROSOFT)), f"{MIDDLE},{REGRESSED}", "--no-edges")
    assert result.verdicts == ["differs", "ok"]


def test_a_window_that_no_sample_can_pass_is_a_gap(scan):
    [row] = scan(save(model(WINDOWED % 4096, **MICROSOFT)), NEW, "--no-edges").rows.values()
    assert "longer than 4096, the local_window_size" in row["gaps"][0]["what"]


def test_a_baseline_of_only_zeros_is_said(scan):
    [row] = scan(
        save("g (float[N, 3] x) => (float[N, 3] y) { y = Sub(x, x) }"), MIDDLE
    ).rows.values()
    assert "only zeros" in row["gaps"][0]["what"]


def test_a_tie_does_not_excuse_labels_from_wrong_scores(scan):
    graph = """g (float[1, 1, 3, 3] x) => (int64[1, 1, 3, 1] y) <int64[8] pads = {0,0,1,1,0,0,0,0}> {
        padded = Pad(x, pads) pooled = MaxPool <kernel_shape = [2, 2]> (padded) y = ArgMax <axis = 3> (pooled)
    }"""
    np.savez("in.npz", x=np.arange(-9, 0, dtype="f").reshape(1, 1, 3, 3))
    assert scan(save(graph), MIDDLE, "--inputs", "in.npz").verdicts == ["differs"]


def test_an_l2_limit_sees_a_small_column_and_the_metric_shows_it(scan):
    x = np.abs(normal(20, 5)) * np.float32([300, 300, 300, 300, 0.2]) + 0.1
    np.savez("in.npz", x=x)
    np.savez("out.npz", y=x * np.float32([1, 1, 1, 1, 2]))
    path = save("g (float[N, 5] x) => (float[N, 5] y) { y = Relu(x) }")
    row = scan(path, NEW, "--inputs", "in.npz", "--expect", "out.npz", "--limit", "l2=0.01").rows[
        NEW
    ]
    assert row["verdict"] == "differs"
    assert row["metrics"]["y"]["l2"] == pytest.approx(0.5, abs=0.1)


def test_an_output_that_is_all_nan_has_no_figures(scan):
    np.savez("in.npz", x=-np.ones((2, 3), "f"))
    np.savez("out.npz", y=np.ones((2, 3), "f"))
    path = save("g (float[N, 3] x) => (float[N, 3] y) { y = Sqrt(x) }")
    row = scan(path, NEW, "--inputs", "in.npz", "--expect", "out.npz").rows[NEW]
    assert (row["verdict"], row["metrics"]) == ("differs", {})
