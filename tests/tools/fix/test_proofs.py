"""A copy is right beyond the samples that the user gave. Each is run directly on its target."""

import numpy as np
import pytest

from ortmatrix.tools.fix.rewrites import equivalents
from support import MIDDLE, NEW, OLD, normal, run_directly, save

AFFINE = "g (float[n, 2, 3] t, float[n, 1, h, w] x) => (float[n, h, w, 2] y) { s = Shape(x) y = AffineGrid(t, s) }"
FMOD = "g (int64[n] x, int64[n] d) => (int64[n] y) { y = Mod <fmod = 1> (x, d) }"


@pytest.fixture
def agrees(pythons):
    def compare(target, **feed):
        pairs = ((target, "out.onnx"), (NEW, "model.onnx"))
        return [np.array(run_directly(pythons[release], path, **feed)) for release, path in pairs]

    return compare


@pytest.fixture
def without_rewrite(monkeypatch):
    def remove(op):
        monkeypatch.setattr(
            equivalents, "EQUIVALENTS", [e for e in equivalents.EQUIVALENTS if e[0] != op]
        )

    return remove


def test_given_samples_add_to_generated_ones(fix, agrees, without_rewrite):
    path = save(AFFINE, ir=10, opset=20)
    np.savez("in.npz", t=normal(2, 2, 3), x=normal(2, 1, 8, 8))
    assert fix(path, OLD, "--inputs", "in.npz").code == 0
    np.testing.assert_allclose(*agrees(OLD, t=normal(1, 2, 3), x=normal(1, 1, 3, 5)), atol=1e-5)
    without_rewrite("AffineGrid")
    refused = fix(path, OLD, "--inputs", "in.npz")
    assert refused.code == 1
    assert "our own rewrite is at fault" in refused.json["remaining"][-1]


def test_integers_past_2_to_the_53_are_tried_on_the_target(fix, agrees, monkeypatch):
    path = save(FMOD, ir=10, opset=28)
    assert fix(path, OLD).code == 0
    np.testing.assert_equal(
        *agrees(OLD, x=np.array([2**62 + 3, -(2**61) - 7]), d=np.array([694, 26]))
    )
    unchanged = equivalents.Equivalent(lambda new: new.finish(*new.again(*new.node.input)), "fmod")
    monkeypatch.setattr(equivalents, "EQUIVALENTS", [("Mod", unchanged)])
    assert "past 2^53" in fix(path, OLD).json["remaining"][0]


def test_whatever_feeds_a_narrowed_node_is_moved(fix):
    graph = "g (int32[n] t) => (double[n] y) <double k = {0.0017}> { d = Cast <to = 11> (t) m = Mul(d, k) y = Cos(m) }"
    path = save(graph, ir=10, opset=22)
    assert "--allow-loss" in fix(path, OLD).json["remedy"]
    assert fix(path, OLD, "--allow-loss").code == 0


def test_an_operator_of_a_newer_ml_opset_is_replaced_where_its_kernel_lags(fix, agrees):
    graph = """g (float[n, 1] x) => (float[n, 1] y) {
        y = ai.onnx.ml.TreeEnsemble <n_targets = 1, tree_roots = [0], leaf_targetids = [0, 0], leaf_weights = float[2] {1, 2},
            nodes_featureids = [0], nodes_modes = uint8[1] {0}, nodes_splits = float[1] {0.5}, nodes_trueleafs = [1],
            nodes_truenodeids = [0], nodes_falseleafs = [1], nodes_falsenodeids = [1]> (x)
    }"""
    assert fix(save(graph, ir=10, opset=21, imports='"ai.onnx.ml" : 5'), MIDDLE).code == 0
    np.testing.assert_equal(*agrees(MIDDLE, x=normal(9, 1)))


def test_a_floored_remainder_of_zero_has_the_divisors_sign(fix, agrees):
    assert (
        fix(
            save("g (float[n] x, float[n] d) => (float[n] y) { y = Mod(x, d) }", ir=10, opset=28),
            OLD,
        ).code
        == 0
    )
    ours, _ = agrees(OLD, x=np.array([-4, 4, 4], "f"), d=np.array([2, -2, 2], "f"))
    assert np.signbit(ours).tolist() == [[False, True, False]]


def test_a_float16_deformable_convolution_keeps_its_precision_in_a_wide_image(fix, agrees):
    graph = "g (float16[1, 1, 2, 900] x, float16[1, 2, 2, 900] o) => (float16[1, 1, 2, 900] y) { y = DeformConv(x, w, o) }"
    assert (
        fix(save(graph, ir=9, opset=19, weights={"w": np.ones((1, 1, 1, 1), "e")}), OLD).code == 0
    )
    np.testing.assert_allclose(
        *agrees(OLD, x=normal(1, 1, 2, 900).astype("e"), o=normal(1, 2, 2, 900).astype("e")),
        atol=1e-2,
    )
