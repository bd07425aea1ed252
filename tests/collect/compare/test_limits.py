"""Limits, figures and drift."""

from pathlib import Path

import numpy as np
import pytest

from ortmatrix import scan_model
from ortmatrix.reports.outline.problems import verdict_spans
from ortmatrix.reports.outline.series import series_in
from support import (
    FOREST,
    MIDDLE,
    NEW,
    PAD_THEN_POOL,
    REGRESSED,
    RELU,
    normal,
    quantised_gemm,
    run_directly,
    save,
)
from tables import A, B, C, matrix_of, row

COARSE = """g (float[N, 3] x) => (float[N, 3] y) <float step = {0.02}, uint8 mid = {128}> {
    q = QuantizeLinear(x, step, mid) y = DequantizeLinear(q, step, mid)
}"""
DATA = ("--inputs", "in.npz", "--expect", "out.npz", "--target", NEW, "--no-sweep")


@pytest.fixture
def classes_change(pythons):
    """Within the tolerance, one row in four changes its class."""
    scores = np.array([[1, 0.96, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]], "f")
    np.savez("in.npz", x=scores)
    np.savez("out.npz", y=np.vstack([[0.96, 1, 0], scores[1:]]))
    return save(COARSE)


def test_a_pass_never_stands_alone_above_bad_figures(ortmatrix, classes_change):
    result = ortmatrix("scan", classes_change, *DATA)
    assert result.code == 0
    assert "y has top1 0.75" in result.words
    assert "Release it" not in result.words
    assert "<td>0.75</td>" in Path("ortmatrix-report/model/matrix.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--limit", "top1=0.95"], 1),
        (["--limit", "top1=0.7", "--tolerance", "1e-6"], 0),
        (["--limit", "top1=0.95", "--limit", "y:top1=0.7"], 0),
        (["--limit", "top1=0.7", "--limit", "abs=0.01"], 1),
        (["--limit", "y:cosine=0.99"], 0),
        (["--limit", "l2=0.001"], 1),
    ],
)
def test_limits_judge_in_place_of_the_tolerance(ortmatrix, classes_change, flags, code):
    result = ortmatrix("scan", classes_change, *DATA, *flags, "--format", "json")
    assert result.code == code
    assert result.rows[NEW]["metrics"]["y"]["top1"] == 0.75
    assert (
        ortmatrix("report", "ortmatrix-report/model/matrix.json", "--target", "1.32").code == code
    )


def test_a_model_that_breaks_a_limit_everywhere_blames_no_release(ortmatrix, classes_change):
    words = ortmatrix("scan", classes_change, *DATA, "--limit", "top1=0.95").words
    assert "(top1) is 0.75, below the limit of 0.95" in words
    assert "check that the expected values belong to these inputs" in words


def test_a_limit_lets_no_nan_through(scan, classes_change):
    np.savez("out.npz", y=np.where(np.eye(4, 3), np.nan, 0))
    assert scan(classes_change, NEW, *DATA[:4], "--limit", "top1=0").verdicts == ["differs"]


def test_releases_that_both_pass_a_limit_can_be_in_different_groups(scan):
    path = save(PAD_THEN_POOL)
    assert scan(path, NEW).rows[NEW]["metrics"] == {}
    result = scan(path, f"{MIDDLE},{NEW}", "--limit", "abs=2")
    assert result.verdicts == ["ok", "ok"]
    assert [one["output_group"] for one in result.json["runtimes"]] == [1, 0]


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("top=0.9", "l2, abs, cosine, top1"),
        ("top1", "l2, abs, cosine, top1"),
        ("top1=98", "from 0 to 1"),
        ("l2=nan", "of 0 or more"),
        ("q:l2=0.1", "Those are: label, p"),
        ("label:cosine=0.9", "'p' is FLOAT [N, 2], and takes l2, abs, cosine, top1"),
    ],
)
def test_a_limit_that_makes_no_sense_names_the_choices(scan, limit, words):
    result = scan(save(FOREST), NEW, "--limit", limit)
    assert result.code == 2
    assert words in result.words


def test_a_small_fault_in_a_quantised_model_is_drift_and_can_be_accepted_up_to_a_size(scan):
    large = scan(save(quantised_gemm()), f"{REGRESSED},{NEW}", "--no-edges")
    assert large.verdicts == ["differs", "ok"]
    assert 0.05 < large.rows[REGRESSED]["differences"][0]["size"] < 0.15
    result = scan(save(quantised_gemm(bias=225)), f"{REGRESSED},{NEW}", "--no-edges")
    assert result.verdicts == ["ok", "ok"]
    [drift] = result.rows[REGRESSED]["cautions"]
    assert drift["kind"] == "drift"
    assert result.rows[NEW]["cautions"] == []
    for factor, code in ((2, 0), (0.5, 1)):
        entry = f'{{runtime = "1.26", cause = "drift", up_to = {factor * drift["size"]}, reason = "Small."}}'
        Path("pyproject.toml").write_text(f"[tool.ortmatrix]\naccept = [{entry}]")
        assert scan("model.onnx", REGRESSED, "--strict", "--no-edges").code == code


def test_noisy_releases_that_differ_from_each_other_get_rows_of_their_own():
    rows = [row(r, "unverified", output_group=group) for r, group in ((A, 1), (B, 2), (C, 2))]
    [series] = series_in(matrix_of(rows))
    assert [span.releases for span, _ in verdict_spans(series, [])] == [A, f"{B} - {C}"]


@pytest.mark.parametrize(
    ("new", "flags", "code"),
    [
        (RELU, [], 0),
        (RELU.replace("Relu", "Elu"), [], 1),
        (RELU.replace("Relu", "Elu"), ["--limit", "abs=1"], 0),
        (RELU.replace("x", "image"), [], 3),
        (RELU.replace("y", "z"), [], 3),
    ],
)
def test_diff_can_gate_on_the_outputs(ortmatrix, pythons, new, flags, code):
    command = ("diff", save(RELU, "old.onnx"), save(new), "--runtime", NEW, *flags)
    assert ortmatrix(*command).code == 0
    assert ortmatrix(*command, "--same-outputs").code == code


@pytest.mark.parametrize(
    ("graph", "wrong", "limit", "verdict"),
    [
        # A number for each row is no row.
        ("(float[N, 3] y, float[N] z) { y = Relu(x) z = ReduceMax <axes = [1], keepdims = 0> (x) }", 1000, "top1", "differs"),
        ("(float[N, 3] y, uint8[N, 3] z) { y = Relu(x) z = Cast <to = 2> (y) }", 2, "top1", "differs"),
        ("(float[N, 3] y, float[N, 3] z) <float[3] m = {0, 0, -1e9}> { y = Relu(x) z = Add(x, m) }", [-1, -1, 1], "cosine", "differs"),
        ("(float[N, 3] y, float[N, 3] z) <float tiny = {1e-9}> { y = Relu(x) z = Mul(x, tiny) }", 0, "cosine", "differs"),
    ],
)  # fmt: skip
def test_a_limit_is_not_misled_by_columns_bytes_masks_or_zeros(
    pythons, graph, wrong, limit, verdict
):
    path, x = save(f"g (float[N, 3] x) => {graph}"), 5 * normal(8, 3)
    y, z = run_directly(pythons[NEW], path, x=x)
    options = {"inputs": x, "expect": (y, np.array(z) * wrong), "limits": {limit: 0.9}}
    assert scan_model(path, runtimes=NEW, sweep=False, **options).runtimes[0].verdict == verdict


def test_a_stored_limit_for_other_models_does_not_stop_a_scan_of_one(scan):
    Path("pyproject.toml").write_text(
        '[tool.ortmatrix]\nmodels = "*.onnx"\nlimits = { "p:top1" = 1 }'
    )
    assert scan(save(RELU), NEW).code == 0
