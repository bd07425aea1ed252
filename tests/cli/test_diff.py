"""What a new export loses."""

from dataclasses import replace
from pathlib import Path

import pytest

from ortmatrix.evidence.measurement import InputFacts
from ortmatrix.judge.gate.losses import row_changes
from support import (
    FOREST,
    HOSTILE,
    MIDDLE,
    NEW,
    OLD,
    REGRESSED,
    RELU,
    SCORER,
    STORED,
    model,
    normal,
    save,
)
from tables import MACHINES, A, matrix_of, row

GELU = "g (float[N, 3] x) => (float[N, 3] y) { y = Gelu(x) }"
OWN_INPUTS = InputFacts(source="a.npz", samples=1, seed=0, sha256="a", generated=False)


@pytest.fixture
def diff(ortmatrix, pythons):
    return lambda old, new, *flags: ortmatrix("diff", old, new, "--format", "json", *flags)


def test_a_newer_opset_loses_a_runtime_and_its_target_and_says_why(diff, ortmatrix):
    old, new = save(RELU, "old.onnx"), save(GELU, "new.onnx", opset=20)
    result = diff(old, new, "--target", OLD, "--runtime", NEW)
    found = result.json
    assert result.code == 1
    assert found["lost"] == [OLD]
    assert found["lost_targets"] == [OLD]
    assert found["reasons"][OLD].startswith("now uses Gelu, from opset 20")
    assert "The opset of ai.onnx goes from 13 to 20." in found["changes"]
    assert [difference["output"] for difference in found["outputs"]] == ["y"]
    back = diff(new, old, "--runtime", f"{OLD},{NEW}")
    assert back.code == 0
    assert back.json["gained"] == [OLD]
    assert back.json["lost"] == []
    comment = ortmatrix("diff", old, new, "--runtime", OLD, "--format", "markdown").out
    assert "It loses 1 runtime" in comment
    assert "| LOST" in comment


def test_outputs_are_compared_only_between_models_that_take_the_same_inputs(diff):
    old, twin = save(RELU, "old.onnx"), save(RELU, "twin.onnx", opset=14)
    assert diff(old, twin, "--runtime", NEW).json["outputs"] == []
    other = diff(old, save(RELU.replace("x", "image")), "--runtime", NEW).json
    assert other["outputs"] is None
    assert "The input 'x' is gone." in other["changes"]


def test_a_stored_report_lends_its_runtimes_and_stays_as_it_is(diff, ortmatrix):
    ortmatrix("scan", save(RELU), "--runtime", f"{MIDDLE},{REGRESSED}", "--no-sweep")
    stored = Path("ortmatrix-report/model/matrix.json")
    before = stored.read_bytes()
    save(FOREST)
    for old in (stored, stored.parent, stored.parents[1]):
        found = diff(old, "model.onnx").json
        assert found["lost"] == [REGRESSED]
        assert found["unchanged"] == [MIDDLE]
        assert found["outputs"] is None
    unlike = diff(stored, "model.onnx", "--session", "optimization=off")
    assert unlike.code == 3
    assert unlike.json["not_compared"] == [MIDDLE, REGRESSED]
    assert stored.read_bytes() == before


def test_a_file_of_the_first_release_can_be_a_side(diff):
    result = diff(STORED, STORED)
    assert result.code == 0
    assert result.json["changes"] == []
    assert len(result.json["unchanged"]) == 4


def test_a_models_text_stays_text_in_a_comment(ortmatrix, pythons):
    proto = model(RELU)
    proto.graph.output[0].name = proto.graph.node[0].output[0] = HOSTILE
    words = ortmatrix(
        "diff", save(RELU), save(proto, "new.onnx"), "--runtime", NEW, "--format", "markdown"
    ).out
    assert "<script>" not in words
    assert "\x1b" not in words
    assert "&lt;script&gt;" in words


@pytest.mark.parametrize(
    ("was", "now", "terms", "kind"),
    [
        ("ok", "differs", {}, "lost"),
        ("ok", "unavailable", {}, "not_compared"),
        ("ok", "never_ran", {}, "not_compared"),
        ("unavailable", "load_failed", {}, "not_compared"),
        ("load_failed", "never_ran", {}, "not_compared"),
        ("load_failed", "differs", {}, "kept"),
        ("differs", "ok", {}, "gained"),
        ("differs", "ok", {"run_asked": False}, "not_compared"),
        ("ok", "differs", {"run_flags": ("--tolerance", "1e-9")}, "not_compared"),
        ("ok", "differs", {"inputs": OWN_INPUTS}, "not_compared"),
        ("ok", "load_failed", {"inputs": OWN_INPUTS}, "lost"),
        ("ok", "load_failed", {"host": MACHINES[1].host}, "not_compared"),
    ],
)
def test_only_like_terms_count(was, now, terms, kind):
    new = matrix_of([row(A, now)], measurements=(replace(MACHINES[0], **terms),))
    assert [shift.kind for shift in row_changes(matrix_of([row(A, was)]), new)] == [kind]


def test_strict_loses_at_least_as_much():
    old = matrix_of([row(A, caution="edge_input")], strict="met")
    assert [s.kind for s in row_changes(old, matrix_of([row(A, "differs")], strict="met"))] == [
        "lost"
    ]


def test_an_export_that_no_longer_runs_is_lost(diff):
    broken = "g (float[N, 3] x) => (float[1] y) { s = Shape(x) t = Add(s, s) y = Reshape(x, t) }"
    result = diff(
        save(RELU, "old.onnx"), save(broken.replace("float[1]", "float[A, B]")), "--target", NEW
    )
    assert result.code == 1
    assert result.json["lost_targets"] == [NEW]


def test_an_edge_that_the_old_report_never_tried_is_no_loss(diff, ortmatrix):
    path = save(SCORER, weights={"w": normal(8)})
    ortmatrix("scan", path, "--runtime", MIDDLE, "--no-sweep", "--no-edges")
    result = diff("ortmatrix-report/model/matrix.json", path, "--strict")
    assert result.code == 0
    assert result.json["unchanged"] == [MIDDLE]


def test_a_model_is_measured_under_a_stored_sides_settings(diff, ortmatrix):
    ortmatrix("scan", save(RELU), "--target", REGRESSED, "--no-sweep", "--samples", 5)
    result = diff("ortmatrix-report/model/matrix.json", save(FOREST))
    assert result.code == 1
    assert result.json["lost_targets"] == [REGRESSED]


def test_a_runtime_that_could_not_be_measured_leaves_the_answer_open(ortmatrix, own_cache):
    command = ("diff", save(RELU, "old.onnx"), save(RELU), "--target", "1.17.1", "--offline")
    result = ortmatrix(*command, "--runtime", "primary")
    assert result.code == 3
    assert "1.17.1 could not be measured" in result.words
