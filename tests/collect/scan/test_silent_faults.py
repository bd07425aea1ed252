"""Nothing that a sample showed is thrown away."""

import numpy as np
import pytest

from ortmatrix.collect.samples.generator import Generator
from support import FOREST, MIDDLE, NEW, OLD, REGRESSED, model, normal, run_directly, save

ATTENTION = """g (float[n, t, 4] q, float[n, s, 4] k, bool[n, t, s] keep) => (float[n, t, 4] y) <float zero = {0}> {
    kt = Transpose <perm = [0, 2, 1]> (k) scores = MatMul(q, kt) bias = Where(keep, zero, ninf)
    z = Add(scores, bias) p = Softmax(z) y = MatMul(p, k)
}"""
NINF = {"ninf": np.float32("-inf")}


def cautions(row, kind):
    return [one for one in row["cautions"] if one["kind"] == kind]


@pytest.mark.parametrize(
    ("shape", "frozen"), [("1, -1", "N is not 1"), ("0, 8", "T is not 8"), ("0, -1", None)]
)
def test_an_axis_that_runs_at_one_size_is_frozen(scan, shape, frozen):
    graph = f"g (float[N, T] x) => (float[?, ?] y) <int64[2] s = {{{shape}}}> {{ r = Reshape(x, s) y = Add(r, x) }}"
    result = scan(save(graph), NEW, "--target", NEW, "--strict")
    assert [one["when"] for one in cautions(result.rows[NEW], "frozen_axis")] == [frozen] * bool(
        frozen
    )
    assert (result.verdicts, result.code) == (["ok"], int(bool(frozen)))


def test_a_row_that_is_masked_in_full_gives_a_caution_for_its_nan(scan):
    path, keep = save(ATTENTION, weights=NINF), np.ones((1, 2, 3), bool)
    [generated] = cautions(scan(path, MIDDLE).rows[MIDDLE], "non_finite")
    assert "keep" in generated["when"]
    keep[0, 0] = False
    np.savez("in.npz", q=normal(1, 2, 4), k=normal(1, 3, 4), keep=keep)
    [given] = cautions(scan(path, MIDDLE, "--inputs", "in.npz").rows[MIDDLE], "non_finite")
    assert given["output"] == "y"


def test_a_mask_of_rank_1_is_tried_all_zero(scan):
    graph = "g (float[t] x, bool[t] mask) => (float[1] y) { z = Where(mask, x, ninf) y = ReduceLogSumExp(z) }"
    rows = scan(save(graph, weights=NINF), f"{REGRESSED},{NEW}").rows
    assert cautions(rows[REGRESSED], "non_finite")
    assert not cautions(rows[NEW], "non_finite")


def test_a_lone_sample_is_repeated_after_another(scan):
    graph = """g (float[n, 2, 8, 8] x) => (float[n, 3, 5, 5] y) {
        y = ConvTranspose <dilations = [2, 2], output_padding = [1, 1], pads = [3, 3, 3, 3]> (x, w, b)
    }"""
    np.savez("in.npz", x=normal(2, 2, 8, 8))
    path = save(graph, weights={"w": normal(2, 3, 2, 2), "b": normal(3)})
    assert scan(path, f"{OLD},{MIDDLE},{NEW}", "--inputs", "in.npz").json["supported"] is None


def test_what_the_baseline_refuses_is_put_to_the_other_runtimes(scan):
    graph = """g (float[n, 2, t] x) => (float[n, 2, ?] y) <int64[6] p = {0, 0, 4, 0, 0, 4}> {
        a = Neg(x) y = Pad <mode = "reflect"> (a, p)
    }"""
    rows = scan(save(graph), f"{OLD},{MIDDLE},{NEW}").rows
    assert "the baseline refuses" in cautions(rows[MIDDLE], "edge_input")[0]["summary"].lower()
    assert rows[NEW]["cautions"] == []


def test_a_remedy_does_not_take_the_baseline_for_the_truth(scan):
    row = scan(save(FOREST), f"{REGRESSED},{NEW}").rows[REGRESSED]
    assert "pass known outputs with --expect" in row["findings"][0]["remedy"]


def test_a_load_that_an_option_cures_is_the_runtimes_fault_though_no_sample_runs(scan):
    graph = """g (float[12] x, int64[1, 2] dims) => (float[3, 4] y) <int64[1] flat = {2}, float[3, 4] z> {
        s = Reshape(dims, flat) t = Identity(x) z = Reshape(t, s) y = Relu(z)
    }"""
    [finding] = scan(
        save(graph.replace("[12]", "[91]").replace("[3, 4]", "[7, 13]"), opset=18), NEW
    ).rows[NEW]["findings"]
    assert (finding["cause"], finding["session"]) == ("optimizer", {"optimization": "off"})
    assert "Export" not in finding["remedy"]


def test_a_file_that_was_saved_after_optimisation_is_tied_to_its_cpu(scan):
    graph = "g (float[1, 16, 2, 2] x) => (float[1, 16, 2, 2] y) { y = com.microsoft.nchwc.ReorderInput(x) }"
    row = scan(save(graph, imports='"com.microsoft.nchwc" : 1'), NEW).rows[NEW]
    assert bool(cautions(row, "cpu")) == (row["load"]["status"] == "ok")


def test_attention_gets_one_query_against_more_keys():
    proto = model(ATTENTION, weights=NINF)
    generator = Generator(proto, proto.graph.input)
    shapes = map(generator.shapes, generator.ordinary(generator.base))
    assert any(one["q"][1] == 1 < one["k"][1] for one in shapes)


def test_the_bias_and_scales_of_a_quantised_operator_matter(pythons):
    path = save(
        proto
        := model("""g (uint8[1, 4, 6, 6] x, float sx, uint8 zx, uint8[4, 4, 3, 3] w, float sw, uint8 zw,
        float sy, uint8 zy, int32[4] b) => (uint8[1, 4, 4, 4] y) { y = QLinearConv(x, sx, zx, w, sw, zw, sy, zy, b) }""")
    )
    generator = Generator(proto, proto.graph.input)
    feed = generator.make(generator.base)
    [y], [unbiased] = (
        np.array(run_directly(pythons[NEW], path, **feed | own))
        for own in ({}, {"b": 0 * feed["b"]})
    )
    assert np.isin(y, (0, 255)).mean() < 0.2
    assert (y != unbiased).mean() > 0.5
