"""The answer comes first, in plain words, and fits a screen."""

from pathlib import Path

import pytest

from ortmatrix.evidence.measurement import BaselineFacts
from ortmatrix.evidence.model_facts import ModelFacts, ValueInfo
from ortmatrix.evidence.rules import Rule, Rules, Traits
from ortmatrix.reports.formats.layout import wrapped
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.matrix import MeasurementResult
from ortmatrix.reports.outline import extent
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.pins import pin_lines
from ortmatrix.wording import percent, statement
from support import FOREST, KNOWN, MIDDLE, NEW, OLD, REGRESSED, RELU, SCORER, model, normal, save
from tables import A, B, matrix_of, row


def test_a_healthy_model_fits_one_screen_and_verbose_has_the_sweep(ortmatrix, pythons):
    command = ("scan", save(RELU), "--target", f"{OLD},{NEW}")
    brief = ortmatrix(*command)
    assert len(brief.out.splitlines()) <= 8
    assert brief.out.startswith(f"Passed for {OLD},{NEW}: model.onnx works on {OLD}, {NEW}.")
    whole = ortmatrix(*command, "--verbose").words
    for text in ("compares onnxruntime with itself", "Yes, as opset 6-", "results are cached"):
        assert text in whole
        assert text not in brief.words


def test_a_healthy_folder_is_one_table_and_its_pages_link_back(ortmatrix, pythons):
    for number in range(8):
        save(RELU.replace("3", str(number + 1)), f"models/m{number}.onnx")
    result = ortmatrix("scan", "models", "--runtime", NEW, "--no-sweep")
    assert len(result.out.splitlines()) <= 20
    assert "All 8 models work." in result.out
    assert 'href="../index.html"' in Path("ortmatrix-report/m0/matrix.html").read_text("utf-8")


def test_verbose_is_offered_only_where_it_would_print_more(ortmatrix, pythons):
    save(RELU, "models/plain.onnx")
    save(model(SCORER, weights={"w": normal(8)}), "models/scorer.onnx")
    command = ("scan", "models", "--runtime", OLD, "--no-sweep")
    brief = ortmatrix(*command).words
    assert "--verbose prints them here." in brief
    assert "scorer.onnx works" not in brief
    for flag in ("--verbose", "--strict"):
        whole = ortmatrix(*command, flag).words
        assert "--verbose" not in whole
        assert "scorer.onnx works" in whole


def test_a_caution_that_all_releases_share_names_the_axis_and_no_release(ortmatrix, pythons):
    path = save(model(SCORER, weights={"w": normal(8)}))
    result = ortmatrix("scan", path, "--runtime", f"{OLD},{MIDDLE}", "--no-sweep")
    assert (
        "On every runtime tested, it fails when axis 0 of x (candidates) is empty" in result.words
    )
    explained = ortmatrix("explain", path, "--runtime", OLD)
    assert "When axis 0 of x (candidates) is empty" in explained.words


def test_a_rejected_sample_names_the_axis_by_its_input():
    tokens = ValueInfo(name="tokens", elem_type="INT64", dims=("batch", "unk__67"))
    facts = ModelFacts(name="m.onnx", sha256="0", ir_version=8, inputs=(tokens,))
    measurement = MeasurementResult(left_out=("Rejected where unk__67 is 0, batch is 2.",))
    assert extent.left_out_lines(matrix_of([], model=facts, measurements=(measurement,))) == [
        "Rejected where axis 1 of tokens (unk__67) is empty, axis 0 of tokens (batch) has size 2."
    ]


def test_what_differs_and_what_was_not_measured_are_in_the_first_words():
    matrix = gated_again(matrix_of([row(A, "differs"), row(B, "unavailable")]), KNOWN)
    assert headline(matrix) == [
        f"m.onnx gives different answers on {A}.",
        "1 more could not be tested here.",
    ]
    assert pin_lines(matrix) == [("", "None: no release that was tested works.")]


def test_a_sweep_that_had_to_lower_the_ir_version_says_so(ortmatrix, pythons):
    result = ortmatrix("scan", save(RELU, ir=10), "--runtime", OLD, "--verbose")
    assert "(as IR 9)" in result.words


def test_a_command_is_never_broken():
    command = "`ortmatrix explain 'a folder/my model.onnx' --runtime 1.20.1`"
    assert command in wrapped(f"Find the nodes at fault with {command}", 30)


def test_a_quantised_output_explains_only_its_own_tolerance():
    wide = Rule(tolerance=0.15, traits=Traits(is_quantised=True))
    measurement = MeasurementResult(
        baseline=BaselineFacts(name="1.20.1", version="1.20.1"),
        tolerances={"y": 1e-4, "z": 0.15},
        rules=Rules(wide, {"z": wide}),
    )
    matrix = matrix_of([row("1.20.1")], command=("python", "app.py"), measurements=(measurement,))
    assert extent.tested_lines(matrix)[0].endswith(
        "within 0.01% (or 15%, for an output that is quantised)."
    )


def test_two_problems_fit_a_screen(ortmatrix, pythons):
    forest = save(FOREST, "forest.onnx", ir=10)
    lines = ortmatrix("scan", forest, "--runtime", f"{OLD},{REGRESSED},{NEW}").out.splitlines()
    assert len(lines) <= 22
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("text", ["cnn_int8.onnx: no", "onnx.reference agrees", "t5 fails"])
def test_a_name_that_opens_a_sentence_keeps_its_spelling(text):
    assert statement(text) == f"{text}."
    assert statement(f"won't load {text}") == f"Won't load {text}."


def test_a_large_share_keeps_its_digits():
    assert [percent(share) for share in (1.05, 0.174, 0.0001)] == ["105%", "17%", "0.01%"]
