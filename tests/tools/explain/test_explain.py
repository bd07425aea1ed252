from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    DIVIDES_BY_ZERO,
    MIDDLE,
    NEW,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    RELU,
    SCORER,
    normal,
    save,
)


@pytest.fixture
def explain(ortmatrix, pythons):
    def run(path, runtime, *flags):
        result = ortmatrix("explain", path, "--runtime", runtime, "--format", "json", *flags)
        assert result.code == 0, result.err
        return result.json

    return run


def named(answer):
    return [(f["cause"], f["op"], f["nodes"]) for f in answer["findings"]]


def test_every_blocker_is_listed_at_once_in_subgraphs_and_functions_too(explain):
    graph = """g (bool c, float[3] x, bool[3, 3] m) => (float[3] y, bool[3, 3] t) {
        t = lab.Mask(m)
        y = If(c) <then_branch = a () => (float[3] p) { [act] p = Gelu(x) },
                   else_branch = b () => (float[3] q) { q = Neg(x) }>
    }
    <domain: "lab", opset_import: ["" : 20]> Mask (i) => (o) { [upper] o = Trilu(i) }"""
    answer = explain(save(graph, ir=10, opset=20, imports='"lab" : 1, "ai.onnx.ml" : 4'), OLD)
    assert named(answer) == [
        ("ir_too_new", None, []),
        ("opset_too_new", None, []),
        ("unused_import", None, []),
        ("no_kernel", "Trilu", ["upper"]),
        ("op_undefined", "Gelu", ["act"]),
    ]
    assert "(BOOL)" in answer["findings"][3]["summary"]


def test_a_model_that_declares_too_low_an_opset_is_told_which_it_needs(explain):
    graph = "g (float[4] x) => (float[2] a, float[2] b) { a, b = Split <num_outputs = 2> (x) }"
    [finding] = explain(save(graph, opset=17), NEW)["findings"]
    assert finding["cause"] == "bad_attribute"
    assert "needs 18" in finding["summary"]


def test_a_crash_at_run_time_is_traced_to_its_node(explain):
    answer = explain(save(NO_DATA_ZERO_POINT), MIDDLE, "--baseline", NEW)
    assert named(answer) == [("crash", "ConvInteger", ["conv"])]


def test_a_crash_inside_a_branch_is_traced_to_its_node_and_optimiser(explain):
    answer = explain(save(DIVIDES_BY_ZERO), MIDDLE)
    assert named(answer)[0] == ("crash", "Div", ["zero", "divide"])
    assert "ConstantFolding" in answer["findings"][1]["remedy"]


def test_a_fusion_is_named_by_the_users_nodes_and_its_reproducer_fails_alike(explain, scan):
    answer = explain(save(PAD_THEN_POOL), MIDDLE, "--reproducer", "bug.onnx")
    assert named(answer)[0] == ("output_differs", "MaxPool", ["pad", "pool"])
    assert "Switching off Pad_Fusion" in answer["findings"][1]["summary"]
    onnx.checker.check_model("bug.onnx", full_check=True)
    assert [node.op_type for node in onnx.load("bug.onnx").graph.node] == ["Pad", "MaxPool"]
    again = scan("bug.onnx", f"{OLD},{MIDDLE}", "--inputs", answer["reproducer"]["inputs"])
    assert again.verdicts == ["ok", "differs"]


def test_experiments_grow_with_the_logarithm_of_the_nodes(explain):
    before = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(256))
    after = " ".join(f"w{i + 1} = Neg(w{i})" for i in range(256))
    graph = f"""g (float[1, 3, 2] v0) => (float[1, 3, 2] w256) <float[1, 3, 1] gain = {{1, 2, 3}}> {{
        {before} [norm] w0 = LayerNormalization <axis = 1> (v256, gain) {after} }}"""
    answer = explain(save(graph, opset=17), MIDDLE, "--baseline", NEW)
    assert named(answer) == [("run_error", "LayerNormalization", ["norm"])]
    assert answer["experiments"] <= 15


def test_a_model_that_works_has_no_findings_and_no_reproducer(explain):
    answer = explain(save(RELU), OLD, "--reproducer", "bug.onnx")
    assert answer["runtime"] == OLD
    assert answer["verdict"] == "ok"
    assert answer["findings"] == []
    assert not Path("bug.onnx").exists()


def test_a_reproducer_never_overwrites_the_model(ortmatrix):
    path = save(RELU, ir=10)
    assert ortmatrix("explain", path, "--runtime", OLD, "--reproducer", path).code == 2


def test_a_divergence_that_later_nodes_erase_is_not_blamed(explain):
    graph = """g (float[1, 1, 3, 3] x) => (float[1, 1, 3, 3] y) <int64[8] pads = {0,0,1,1,0,0,0,0}> {
        [pad1] p1 = Pad(x, pads)
        [pool1] m1 = MaxPool <kernel_shape = [2, 2]> (p1)
        r = Relu(m1)
        n = Neg(r)
        [pad2] p2 = Pad(n, pads)
        [pool2] y = MaxPool <kernel_shape = [2, 2]> (p2)
    }"""
    assert named(explain(save(graph), MIDDLE))[0] == (
        "output_differs",
        "MaxPool",
        ["pad2", "pool2"],
    )


def test_a_branch_that_never_ran_is_not_blamed(explain):
    graph = """g (bool c, float[3] x, int64 i, int64 j) => (float y) {
        y = If(c) <then_branch = t () => (float a) { [idle] a = Gather(x, i) },
                   else_branch = e () => (float b) { [busy] b = Gather(x, j) }>
    }"""
    Path("in.json").write_text('{"c": false, "x": [1, 2, 3], "i": 7, "j": 9}')
    [finding] = explain(save(graph), MIDDLE, "--inputs", "in.json")["findings"]
    assert finding["nodes"] in (["busy"], ["y"])


@pytest.mark.parametrize(
    ("runtime", "baseline", "side"), [(MIDDLE, NEW, "baseline"), (NEW, MIDDLE, "runtime")]
)
def test_onnx_reference_says_which_side_it_takes(explain, runtime, baseline, side):
    answer = explain(save(PAD_THEN_POOL), runtime, "--baseline", baseline)
    assert answer["reference_agrees_with"] == side


def test_a_caution_is_traced_to_its_node_and_reproduced(explain):
    answer = explain(save(SCORER, weights={"w": normal(8)}), MIDDLE, "--reproducer", "bug.onnx")
    assert answer["verdict"] == "ok"
    assert answer["findings"] == []
    assert "MatMul 'score' alone shows it" in answer["cautions"][0]["summary"]
    assert np.load(answer["reproducer"]["inputs"])["h"].shape == (0, 8)
