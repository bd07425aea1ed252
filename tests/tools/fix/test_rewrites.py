"""Every registered rewrite computes what its node does, and a step that does not is refused."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx.reference
import pytest

from ortmatrix.tools.fix.rewrites import equivalents
from ortmatrix.tools.fix.rewrites.equivalents import Equivalent, equivalent
from rewrite_cases import OPERATORS, outcomes
from support import MIDDLE, NEW, OLD, model, normal, run_directly, save

CUMULATIVE = """g (float[N, 8] x) => (int64[N] y) <int64 axis = {1}> {
    running = CumProd(x, axis)
    y = ArgMax <axis = 1, keepdims = 0> (running)
}"""
ATTENTION = """g (float[B, 4, 16] x, int32[B] lengths) => (float[B, 4, 16] y) <int32 total = {{4}}> {{
    y, k, v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 2, causal = {}>
        (x, x, x, "", "", lengths, total)
}}"""
TIMESTAMPS = "g (double[N] t) => (double[N] y) { y = Cos(t) }"


def with_faulty_cum_prod(monkeypatch, spoil):
    def rewrite(new):
        right = equivalents.sequences.cum_prod(new)
        last = right.proto.graph.node[-1]
        name, last.output[0] = last.output[0], "right"
        right.proto.graph.node.extend(onnx.parser.parse_graph(f"g () => () {{ {spoil} }}").node)
        right.proto.graph.node[-1].output[0] = name
        return replace(right, step="Spoilt {}.")

    monkeypatch.setattr(equivalents, "EQUIVALENTS", [("CumProd", Equivalent(rewrite))])


def test_no_rewrite_changes_what_its_node_computes():
    found = {op: list(outcomes(op, 10).values()) for op in OPERATORS}
    assert {op: one for op, own in found.items() for one in own if "WRONG" in one} == {}
    assert [op for op, own in found.items() if "right" not in own] == []


def test_an_attribute_that_a_rewrite_does_not_know_stops_it():
    graph = "g (float[4] x, int64 a) => (float[4] y) {{ y = CumProd <{} = 1> (x, a) }}"
    assert equivalent(model(graph.format("reverse"), opset=26), 19)
    assert equivalent(model(graph.format("cyclic"), opset=26), 19) is None


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("k = Constant <value_float = 1.001> () y = Mul(right, k)", "on sample 0"),
        ("z = Constant <value_ints = [0, -1]> () y = Reshape(right, z)", "when N is 0"),
    ],
)
def test_a_wrong_step_is_refused_though_an_argmax_hides_it(fix, monkeypatch, spoil, words):
    with_faulty_cum_prod(monkeypatch, spoil)
    result = fix(save(CUMULATIVE, opset=26), MIDDLE)
    assert result.code == 1
    assert not Path("out.onnx").exists()
    assert "Spoilt 1 CumProd node" in result.json["remaining"][0]
    assert words in result.json["remaining"][0]


@pytest.mark.parametrize(("causal", "code"), [(0, 1), (1, 0)])
def test_an_attribute_is_dropped_only_at_its_default(fix, causal, code):
    np.savez("x.npz", x=normal(1, 4, 16), lengths=np.array([3], np.int32))
    path = save(ATTENTION.format(causal), imports='"com.microsoft" : 1', opset=17)
    assert fix(path, "1.26", "--inputs", "x.npz").code == code


def test_a_narrower_type_that_shows_its_loss_needs_allow_loss(fix):
    np.savez("small.npz", t=np.arange(3.0))
    refused = fix(save(TIMESTAMPS), OLD, "--inputs", "small.npz")
    assert refused.code == 1
    assert "--allow-loss" in refused.json["remedy"]
    allowed = fix("model.onnx", OLD, "--allow-loss")
    assert allowed.code == 0
    assert "moves by up to" in allowed.json["steps"][0]


@pytest.mark.parametrize(
    ("line", "weights", "cause"),
    [
        ("y = GRU <hidden_size = 2, layout = 1> (x, w, r)", {"w": normal(1, 6, 5), "r": normal(1, 6, 2)}, "bad_attribute"),
        ('y = Conv <auto_pad = "SAME_LOWER", dilations = [3], strides = [2]> (x, w)', {"w": normal(2, 3, 2)}, "bad_attribute"),
        ("y = Reshape(x, s)", {"s": np.array([-1, 5])}, "external_constant"),
    ],
)  # fmt: skip
def test_a_model_that_no_release_runs_is_fixed(fix, scan, pythons, line, weights, cause):
    proto, x = (
        model(f"g (float[N, 3, 5] x) => (float[] y) {{ {line} }}", opset=17, weights=weights),
        normal(2, 3, 5),
    )
    [expected] = onnx.reference.ReferenceEvaluator(proto).run(None, {"x": x})
    onnx.save(proto, "model.onnx", save_as_external_data=True, size_threshold=0)
    [finding] = scan("model.onnx", NEW).rows[NEW]["findings"]
    assert finding["cause"] == cause
    assert "ortmatrix fix" in finding["remedy"]
    assert fix("model.onnx", MIDDLE).code == 0
    np.testing.assert_allclose(
        run_directly(pythons[MIDDLE], "out.onnx", x=x)[0], expected, atol=1e-5
    )


def test_a_missing_locale_is_replaced_by_the_built_in_one(fix, pythons):
    graph = """g (string[N] x) => (string[N] y) {
        y = StringNormalizer <case_change_action = "LOWER", locale = "en_ZZ.UTF-8"> (x)
    }"""
    assert fix(save(graph), MIDDLE).code == 0
    assert run_directly(pythons[MIDDLE], "out.onnx", x=np.array(["CAFÉ"])) == [["café"]]


def test_out_may_not_have_the_suffix_of_the_other_format(ortmatrix):
    result = ortmatrix("fix", save(TIMESTAMPS), "--target", OLD, "-o", "new.ort")
    assert result.code == 2
    assert "new.onnx" in result.err
