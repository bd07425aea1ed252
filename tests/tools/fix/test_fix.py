from pathlib import Path

import numpy as np
import onnx
import pytest

from ortmatrix.model.graph import opsets_of, set_opset
from ortmatrix.tools.fix import search
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.tools.fix.rewrites.ir_version import lower_ir_version
from ortmatrix.tools.fix.rewrites.opset import lower_opset
from support import (
    FOREST,
    NEW,
    OLD,
    REGRESSED,
    RELU,
    TWO_LAYERS,
    contents,
    hub_layout,
    model,
    normal,
    run_directly,
    save,
    two_layers,
)

SOFTMAX = "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }"
ATTENTION = """g (float[B, 2, T, 4] x) => (float[B, 2, T, 4] y) <float[4] gain = {1, 2, 3, 4}> {
    a = Attention <is_causal = 1> (x, x, x)
    n = RMSNormalization(a, gain)
    y = Gelu(n)
}"""
SIGNED = """g (float[1, 2, 3, 4] x) => (int32[1, 1, 2, 3] y)
    <int8[1, 2, 2, 2] w = {-128, 127, -3, 4, 5, -6, 7, 0}> {
    q, scale, zero = DynamicQuantizeLinear(x)
    y = ConvInteger(q, w, zero)
}"""
GROUPS = """g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) <float[2] s = {2, 3}, float[2] b = {5, 7}> {
    y = GroupNormalization <num_groups = 1> (x, s, b)
}"""
NESTED = """g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) <bool c = {1}> {
    y = If(c) <then_branch = t () => (float[1, 2, 3, 4] a) { a = lab.Act(x) },
               else_branch = e () => (float[1, 2, 3, 4] b) { b = Gelu(x) }>
}
<domain: "lab", opset_import: ["" : 20]> Act (i) => (o) { o = Gelu(i) }"""
UNUSED = "g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y) { y = Relu(x) }"


@pytest.fixture
def fix(ortmatrix, pythons):
    def run(path, target=OLD, out="out/fixed.onnx"):
        return ortmatrix(
            "fix", path, "--target", target, "-o", out, "--baseline", NEW, "--format", "json"
        )

    return run


@pytest.mark.parametrize(
    ("proto", "step"),
    [
        (model(ATTENTION, ir=11, opset=23), "Expanded 1 Attention node"),
        (model(SIGNED), "Shifted the int8 weights of 1 ConvInteger node"),
        (model(GROUPS, ir=10, opset=21), "Expanded 1 GroupNormalization node"),
        (model(NESTED, ir=10, opset=20, imports='"lab" : 1'), "Expanded 2 Gelu nodes"),
        (model(UNUSED, imports='"ai.onnx.ml" : 5'), "Dropped the unused import of ai.onnx.ml 5"),
    ],
)
def test_a_fixed_model_gives_the_same_answers_on_inputs_that_fix_never_saw(
    fix, pythons, proto, step
):
    result = fix(save(proto))
    assert result.code == 0, result.out
    assert result.json["verified_on"] == [OLD]
    assert step in " ".join(result.json["steps"])
    onnx.checker.check_model("out/fixed.onnx", full_check=True)
    x = normal(1, 2, 3, 4, seed=99)
    expected = run_directly(pythons[NEW], "model.onnx", x=x)
    np.testing.assert_allclose(
        run_directly(pythons[OLD], "out/fixed.onnx", x=x), expected, atol=1e-5
    )


def test_names_axes_metadata_and_external_weights_are_kept(fix):
    proto = two_layers(ir=10, opset=21)
    proto.metadata_props.add(key="licence", value="MIT")
    proto.graph.node[0].metadata_props.add(key="source", value="layer 1")
    path = hub_layout(onnx.ModelProto.FromString(proto.SerializeToString()))
    before = contents("hub")
    assert fix(path).code == 0
    assert sorted(file.name for file in Path("out").iterdir()) == ["fixed.onnx", "fixed.onnx.data"]
    fixed = onnx.load("out/fixed.onnx")
    for tensor in fixed.graph.initializer:
        tensor.ClearField("data_location")
    proto.ir_version, proto.opset_import[0].version = 9, 19
    assert fixed == proto
    assert contents("hub") == before


def test_a_rewrite_that_changes_results_is_refused(fix, monkeypatch):
    def restamp_across_13(proto, domain, *_):
        set_opset(proto, domain, 12)
        return [Step("Restamped.")]

    monkeypatch.setattr(search, "lower_opset", restamp_across_13)
    result = fix(save(SOFTMAX, opset=21))
    assert result.code == 1
    assert result.json["out"] is None
    assert "% off" in result.json["remaining"][0]
    assert not list(Path("out").iterdir())


def test_softmax_is_never_just_restamped_across_13(pythons):
    proto, x = model(SOFTMAX), normal(2, 3, 4)
    expected = run_directly(pythons[NEW], save(proto), x=x)
    lower_opset(proto, "", 12)
    assert opsets_of(proto) == {"": 12}
    np.testing.assert_allclose(run_directly(pythons[NEW], save(proto), x=x), expected, atol=1e-6)


def test_axes_and_split_sizes_are_converted_for_opset_17(pythons):
    graph = """g (float[2, 5] x) => (float[1, 3] y, float[2, 2] b) <int64[1] axes = {0}> {
        a, b = Split <axis = 1, num_outputs = 2> (x)
        y = ReduceMean(a, axes)
    }"""
    proto, x = model(graph, opset=18), normal(2, 5)
    expected = run_directly(pythons[NEW], save(proto), x=x)
    assert "converted 2 nodes" in lower_opset(proto, "", 17)[-1].text
    assert run_directly(pythons[NEW], save(proto), x=x) == expected


def test_the_ir_version_stays_when_a_type_needs_it():
    proto = model("g (int4[2] x) => (int4[2] y) { y = Identity(x) }", ir=10, opset=21)
    with pytest.raises(CannotRewriteError, match="INT4, which needs IR 10"):
        lower_ir_version(proto, 9)


def test_a_noisy_model_is_fixed_only_with_the_proof_named(fix):
    graph = """g (float[1, 1, 3, 3] x) => (float[1, 1, 3, 3] y) <float big = {1e8}> {
        e = Erf(x) s = Softmax(e) t = Tanh(s) r = Softplus(t) m = Mul(r, big) w = Sin(m)
        z = RandomNormalLike(x) y = Add(w, z) }"""
    answer = fix(save(graph, ir=10)).json
    assert answer["out"]
    assert "no node or weight changed" in answer["notes"][-1]


def test_what_no_rewrite_cures_is_reported_and_nothing_is_written(fix):
    Path("kept.onnx").write_text("earlier")
    result = fix(save(FOREST), REGRESSED, "kept.onnx")
    assert result.code == 1
    assert "labels differ" in result.json["remaining"][0]
    assert Path("kept.onnx").read_text() == "earlier"


def test_a_model_that_works_is_left_alone(fix):
    result = fix(save(RELU))
    assert result.code == 0
    assert result.json["out"] is None
    assert result.json["steps"] == []
    assert not Path("out").exists()


@pytest.mark.parametrize("out", ["model.onnx", "model.onnx.data", "link.onnx"])
def test_it_never_overwrites_the_model_or_its_weights(fix, out):
    path = save(two_layers(ir=10), external=True)
    Path("link.onnx").symlink_to(path)
    before = contents(".")
    assert fix(path, out=out).code == 2
    assert contents(".") == before


def test_a_rewrite_of_an_output_that_expect_leaves_out_is_verified_on_the_baseline(
    ortmatrix, pythons
):
    path = save("g (float[1] x) => (float[1] y, float[1] z) { y = Gelu(x) z = Relu(x) }", opset=20)
    Path("in.json").write_text('{"x": [1]}')
    Path("z.json").write_text('{"z": [1]}')
    command = ("fix", path, "--target", OLD, "--inputs", "in.json")
    result = ortmatrix(*command, "--expect", "z.json", "-o", "out.onnx")
    assert result.code == 0
    assert "each rewrite of Gelu is within" in result.words
    assert ortmatrix(*command, "-o", "in.json").code == 2


def test_a_model_that_opens_nowhere_is_verified_against_expected_outputs(ortmatrix, pythons):
    path = save(RELU, ir=onnx.IR_VERSION + 9, opset=onnx.defs.onnx_opset_version())
    command = ("fix", path, "--target", OLD, "-o", "out.onnx")
    assert ortmatrix(*command).code == 1
    assert not Path("out.onnx").exists()
    Path("in.json").write_text("[[-1, 0, 2]]")
    Path("out.json").write_text("[[0, 0, 2]]")
    assert ortmatrix(*command, "--inputs", "in.json", "--expect", "out.json").code == 0


def test_it_replaces_only_the_weights_that_the_old_copy_used(fix):
    save(two_layers(ir=9), "out/fixed.onnx", external=True).rename("out/renamed.onnx")
    before = contents("out")
    path = save(model(TWO_LAYERS, ir=10, weights={"w1": normal(32, 32, seed=5), "w2": normal(32, 32)}), external=True)  # fmt: skip
    for _ in range(2):
        assert fix(path).code == 0
        assert before.items() <= contents("out").items()
        assert len(contents("out")) == 4
    assert (
        onnx.load("out/fixed.onnx").graph.initializer[0].raw_data
        == normal(32, 32, seed=5).tobytes()
    )
