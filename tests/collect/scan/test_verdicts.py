"""Each kind of fault, on the releases that really have it."""

import pytest
from packaging.specifiers import SpecifierSet

from support import (
    DIVIDES_BY_ZERO,
    FOREST,
    MIDDLE,
    NEW,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    RELU,
    model,
    normal,
    save,
)

FUSED = model(
    """g (float[2, 3, 4] x) => (float[2, 3, 3] y) <float[3] p = {1, 2, 3}> {
        m = MatMul(x, w)
        y = BatchNormalization(m, p, p, p, p)
    }""",
    opset=15,
    weights={"w": normal(4, 3)},
)
BROADCAST_GAIN = """g (float[1, 3, 2] x) => (float[1, 3, 2] y) <float[1, 3, 1] gain = {1, 2, 3}> {
    y = LayerNormalization <axis = 1> (x, gain)
}"""
EXTRA_WINDOW = """g (float[1, 1, 5] x) => (float[1, 1, M] y) {
    y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)
}"""
OUTER_VALUE = """g (bool c, float[3] x) => (float[3] y) {
    r = Relu(x)
    y = If(c) <then_branch = t () => (float[3] r) {}, else_branch = e () => (float[3] n) { n = Neg(r) }>
}"""


def unary(op, kind="float", **header):
    return model(f"g ({kind}[3, 3] x) => ({kind}[3, 3] y) {{ y = {op}(x) }}", **header)


@pytest.mark.parametrize(
    ("proto", "runtime", "verdict", "causes", "op", "pattern"),
    [
        (model(RELU, ir=10), OLD, "load_failed", ["ir_too_new"], None, "too_old"),
        (model(RELU, opset=21), OLD, "load_failed", ["opset_too_new"], None, "too_old"),
        (model(RELU, imports='"ai.onnx.ml" : 5'), OLD, "load_failed", ["unused_import"], None, "too_old"),
        (unary("Trilu", "bool", opset=14), OLD, "load_failed", ["no_kernel"], "Trilu", "too_old"),
        (unary("Erf", "double"), OLD, "load_failed", ["no_kernel"], "Erf", "everywhere"),
        (unary("Mish"), OLD, "load_failed", ["op_undefined"], "Mish", "everywhere"),
        (unary("my.Op", imports='"my" : 1'), OLD, "load_failed", ["unknown_op"], "Op", "everywhere"),
        (unary("Relu <cap = 1>"), OLD, "load_failed", ["bad_attribute"], "Relu", "everywhere"),
        (model(OUTER_VALUE), MIDDLE, "load_failed", ["invalid_model"], None, "everywhere"),
        (FUSED, MIDDLE, "load_failed", ["optimizer"], None, "too_old"),
        (model(BROADCAST_GAIN, opset=17), MIDDLE, "run_failed", ["run_error"], "LayerNormalization", "too_old"),
        (model(NO_DATA_ZERO_POINT), MIDDLE, "run_failed", ["crash"], None, "too_old"),
        (model(EXTRA_WINDOW), MIDDLE, "differs", ["output_differs"], "MaxPool", "too_old"),
        (model(PAD_THEN_POOL), MIDDLE, "differs", ["output_differs", "optimizer"], None, "too_old"),
    ],
)  # fmt: skip
def test_a_fault_gets_its_verdict_and_cause(scan, proto, runtime, verdict, causes, op, pattern):
    baseline = [] if pattern == "everywhere" else ["--baseline", NEW]
    result = scan(save(proto), f"{runtime},{NEW}", *baseline)
    row = result.rows[runtime]
    assert row["verdict"] == verdict
    assert [finding["cause"] for finding in row["findings"]] == causes
    assert row["findings"][0]["op"] == op
    assert row["findings"][0]["pattern"] == pattern
    assert (NEW in row["findings"][0]["remedy"]) == (pattern == "too_old")
    assert result.code == (pattern == "everywhere")


def test_a_missing_kernel_is_named_with_its_type(scan):
    [finding] = scan(save(unary("Erf", "double")), OLD).rows[OLD]["findings"]
    assert finding["summary"] == "This release has no kernel that runs Erf on DOUBLE."


def test_a_forest_differs_on_one_release_with_no_input_from_the_user(scan):
    result = scan(save(FOREST), f"{OLD},{MIDDLE},{REGRESSED},{NEW}")
    assert result.verdicts == ["ok", "ok", "differs", "ok"]
    assert [row["output_group"] for row in result.json["runtimes"]] == [0, 0, 1, 0]
    admitted = SpecifierSet(result.json["supported"]).filter(
        [OLD, "1.17.3", MIDDLE, REGRESSED, "1.27.0", NEW]
    )
    assert list(admitted) == [OLD, MIDDLE, NEW]
    assert result.rows[NEW]["load"] == {"status": "ok", "error_type": None, "message": ""}
    [finding] = result.rows[REGRESSED]["findings"]
    assert finding["pattern"] == "regression"
    assert MIDDLE in finding["remedy"]


def test_an_optimiser_fault_gives_the_line_that_avoids_it(scan):
    row = scan(save(FUSED), MIDDLE).rows[MIDDLE]
    assert "GraphOptimizationLevel.ORT_DISABLE_ALL" in row["findings"][0]["remedy"]
    assert "MatMulBnFusion_Gemm" in row["load"]["message"]


def test_a_crash_costs_one_cell(scan):
    row = scan(save(DIVIDES_BY_ZERO), OLD, "--no-run", sweep=True).rows[OLD]
    assert row["load"]["status"] == "crash"
    assert row["load"]["error_type"] == "Crash"
    statuses = {refusal["opset"]: refusal["status"] for refusal in row["scan"]["refusals"]}
    assert statuses[13] == "crash"
    assert statuses[19] == "crash"
    assert statuses[20] == "error"


def test_a_missing_locale_is_the_hosts_fault_and_is_not_cached(scan):
    graph = """g (string[2] x) => (string[N] y) {
        y = StringNormalizer <case_change_action = "LOWER", locale = "xx_XX.UTF-8"> (x)
    }"""
    for _ in range(2):
        result = scan(save(graph), NEW, "--target", NEW)
        row = result.rows[NEW]
        assert result.code == 3
        assert row["verdict"] == "unavailable"
        assert row["findings"][0]["cause"] == "host"
        assert row["cached"] is False


def test_variables_that_change_verdicts_are_scrubbed(scan, monkeypatch):
    monkeypatch.setenv("ALLOW_RELEASED_ONNX_OPSET_ONLY", "0")
    assert scan(save(RELU, opset=20), OLD).verdicts == ["load_failed"]
