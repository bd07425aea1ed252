"""Copies for runtimes that refuse a type, or that compute wrongly."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import onnxruntime
import pytest

from ortmatrix.tools.fix.rewrites.unsigned_weights import shift_weights
from ortmatrix.workspace.files import folder_beside
from support import (
    DIVIDES_BY_ZERO,
    FOREST,
    MIDDLE,
    NEW,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    SHARED_AXIS,
    SIGNED_PRODUCTS,
    finish,
    model,
    normal,
    run_directly,
    save,
    start,
    two_layers,
)

MASKS = """g (bool[3, 3] x) => (bool[3, 1] y) <int64[1] axes = {1}> {
    lower = Trilu <upper = 0> (x)
    y = ReduceMax(lower, axes)
}"""
THREE_POOLS = """g (float[1, 1, 3, 3] x) => (float[1, 1, 3, 3] y) <int64[8] pads = {0,0,1,1,0,0,0,0}> {
    a = Pad(x, pads) b = MaxPool <kernel_shape = [2, 2]> (a) c = Sub(b, x) d = Neg(c)
    e = Pad(d, pads) f = MaxPool <kernel_shape = [2, 2]> (e) g = Sub(f, x) h = Neg(g)
    i = Pad(h, pads) j = MaxPool <kernel_shape = [2, 2]> (i) y = Sum(b, f, j)
}"""
ZIPPED = """g (float[N, 2] x) => (seq(map(string, float)) scores) {
    p = Softmax(x)
    scores = ai.onnx.ml.ZipMap <classlabels_strings = ["yes", "no"]> (p)
}"""
CUMULATIVE = "g (float[N, T] x) => (float[N, T] y) <int64 a = {1}> { y = CumProd(x, a) }"
CEILING = """g (float[1, 1, N] x) => (float[1, 1, M] y) {
    y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)
}"""
ATTENTION = "g (float[B, 2, T, 4] x) => (float[B, 2, T, 4] y) { y = Attention(x, x, x) }"


def unoptimised(path, **feed):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = False
    return onnxruntime.InferenceSession(str(path), options).run(None, feed)


@pytest.mark.parametrize(
    ("proto", "releases", "step", "feed"),
    [
        (model(MASKS, opset=20), [OLD], "for want of a kernel for bool; that is exact", {"x": np.eye(3, k=1, dtype=bool)[::-1]}),
        (model(PAD_THEN_POOL, ir=10), [OLD, MIDDLE, REGRESSED], "joining Pad with MaxPool, in 1 place", {"x": abs(normal(1, 1, 3, 3))}),
        (model(THREE_POOLS), [MIDDLE], "in 2 more places", {"x": -abs(normal(1, 1, 3, 3))}),
        (model(DIVIDES_BY_ZERO), [MIDDLE, NEW], "joining Sub with Div", {"x": np.array([3, 4]), "c": np.array(False)}),
        (model(NO_DATA_ZERO_POINT), [OLD], "Spelled out the zero point", {"x": np.arange(9, dtype=np.uint8).reshape(1, 1, 3, 3)}),
        (model(CUMULATIVE, ir=13, opset=26), [OLD], "Rewrote 1 CumProd node", {"x": normal(2, 5)}),
        (model(CEILING), [OLD], "start in the padding", {"x": normal(1, 1, 5)}),
        (model(SHARED_AXIS), [MIDDLE], "Renamed the axis 'len' of 'present'", {"x": normal(2, 1, 8), "past": normal(2, 5, 8)}),
    ],
)  # fmt: skip
def test_one_copy_is_right_with_default_options_on_every_target(
    fix, pythons, proto, releases, step, feed
):
    result = fix(save(proto), ",".join(releases))
    assert result.code == 0, result.out
    assert result.json["verified_on"] == releases
    assert step in " ".join(result.json["steps"])
    onnx.checker.check_model("out.onnx")
    for release in {*releases, NEW}:
        given = run_directly(pythons[release], "out.onnx", **feed)
        np.testing.assert_allclose(given, unoptimised("model.onnx", **feed), atol=1e-6)


def test_a_copy_makes_the_runtime_print_no_warning(fix, pythons):
    assert fix(save(model(ATTENTION, ir=11, opset=23, weights={"idle": normal(2)})), OLD).code == 0
    script = "import onnxruntime as o; o.InferenceSession('out.onnx', providers=['CPUExecutionProvider'])"
    assert subprocess.run([pythons[OLD], "-I", "-c", script], capture_output=True).stderr == b""


@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_the_web_gets_a_tensor_for_a_zip_map_with_the_same_values(fix):
    answer = fix(save(ZIPPED), "web:1.22").json
    assert "changes that output's type" in answer["steps"][0]
    assert "for yes, no" in answer["steps"][0]
    x = normal(3, 2)
    rows = [[row["yes"], row["no"]] for row in unoptimised("model.onnx", x=x)[0]]
    np.testing.assert_array_equal(unoptimised("out.onnx", x=x)[0], np.float32(rows))


def test_unsigned_weights_give_the_exact_products_on_any_cpu():
    weights = np.random.default_rng(0).integers(-128, 128, (64, 16)).astype(np.int8)
    proto, x = model(SIGNED_PRODUCTS, weights={"w": weights}), normal(5, 64)
    [exact] = onnx.reference.ReferenceEvaluator(proto).run(None, {"x": x})
    assert [step.text for step in shift_weights(proto)] == [
        "Shifted the int8 weights of 1 MatMulInteger node to uint8, exactly."
    ]
    np.testing.assert_allclose(unoptimised(save(proto), x=x)[0], exact, rtol=1e-5)


def test_a_rejected_copy_is_kept_apart_and_replaces_nothing(fix):
    Path("best.onnx").write_text("earlier")
    result = fix(save(FOREST, ir=14), REGRESSED, "--keep-rejected", "best.onnx")
    answer = result.json
    assert result.code == 1
    assert answer["out"] is None
    assert answer["rejected"] == "best-2.onnx"
    assert "kernel for TreeEnsembleClassifier goes wrong" in answer["remaining"][-1]
    assert onnx.load("best-2.onnx").ir_version == 13
    assert Path("best.onnx").read_text() == "earlier"
    assert not Path("out.onnx").exists()
    assert [
        fix("model.onnx", OLD, "--keep-rejected", name).code for name in ("out.onnx", "model.onnx")
    ] == [2, 2]


def test_a_limit_on_file_size_is_named_with_out(pythons):
    proto = two_layers(ir=10)
    proto.graph.initializer.append(onnx.numpy_helper.from_array(normal(1 << 20), "big"))
    proto.graph.node.append(onnx.helper.make_node("ReduceMax", ["big"], ["top"]))
    proto.graph.output.append(onnx.helper.make_tensor_value_info("top", 1, [1]))
    command = ("fix", save(proto, external=True), "--target", OLD, "-o", "copy.onnx")
    result = finish(
        start(
            *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21,) * 2)
        )
    )
    assert result.code == 2
    assert "(copy.onnx) is larger than this system allows" in result.words
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "model.onnx.data"]


def test_what_a_killed_run_left_is_removed_by_the_next_and_a_live_runs_is_not(fix, pythons):
    script = "import os, pathlib, ortmatrix.workspace.files as f\nwith f.folder_beside(pathlib.Path('o')): os._exit(0)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(list(Path().glob(".*.part"))) == 1
    with folder_beside(Path("other.onnx")) as live:
        subprocess.run([sys.executable, "-c", script], check=True)
        assert fix(save(two_layers(ir=10)), OLD).code == 0
        assert list(Path().glob(".*.part")) == [live]
