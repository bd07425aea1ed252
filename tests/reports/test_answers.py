"""What a stranger reads first: does it work, how far was that tested, and what now?"""

from dataclasses import replace
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ortmatrix.reports.formats.plots import difference_plots
from ortmatrix.reports.formats.terminal import render_terminal
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.matrix import TargetResult
from ortmatrix.reports.matrix.row import GapResult
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.overview import Entry
from ortmatrix.reports.outline.pins import pin_lines
from ortmatrix.reports.outline.problems import problems_in
from ortmatrix.reports.outline.series import series_in
from ortmatrix.reports.sentences.ranges import releases_of
from support import KNOWN, RELU, save
from tables import MACHINES, A, B, C, matrix_of, row


def scanned(rows, *targets, **fields):
    named = tuple(
        TargetResult(name=name, needs=(need,), closed=closed) for name, need, closed in targets
    )
    return gated_again(matrix_of(rows, targets=named, **fields), KNOWN)


def words(matrix):
    return " ".join(render_terminal(matrix).split())


@pytest.mark.parametrize(
    ("doubtful", "first", "action"),
    [
        (
            row(C, gaps=(GapResult(kind="unreached", what="No sample ran it."),)),
            "not tested",
            "--inputs",
        ),
        (row(C, caution="edge_input"), "a caution", "ortmatrix explain"),
        (row(C, caution="frozen_axis"), "a caution", "Caution"),
        (row(C, "unverified"), "Not verified", "--expect"),
    ],
)
def test_a_gap_or_a_caution_is_in_the_headline(doubtful, first, action):
    matrix = scanned([doubtful], ("server", C, False))
    assert matrix.exit_code == 0
    assert first in " ".join(headline(matrix))
    assert action in words(matrix)
    assert "Ready" not in words(matrix)


def test_one_cause_is_said_once_and_each_target_keeps_its_remedy():
    rows = [row(A, "load_failed"), row(B, "load_failed"), row(B, "load_failed", cpu="cortex-a72")]
    matrix = scanned([*rows, row(C)], ("server", A, True), ("app", B, False))
    [problem] = problems_in(matrix)
    assert problem.targets == ["server", "app"]
    shared = scanned([rows[0], row(C)], ("server", A, True), ("app", A, False))
    assert [text[:8] for text in problems_in(shared)[0].remedies] == ["For serv", "For app:"]
    assert words(matrix).count("IR 9 is too new") == 1
    server, app, _ = problem.remedies
    assert server.startswith("For server: No release tested for the target works")
    assert app.startswith(f"For app: Use {C}")


def test_a_folder_tells_wrong_answers_from_refusals_and_calls_neither_a_pass():
    wrong, refused = (
        Entry(Path("m.onnx"), Path("m/matrix.html"), scanned([row(A, verdict), row(C)]))
        for verdict in ("differs", "load_failed")
    )
    assert wrong.exit_code == refused.exit_code == 0
    assert (wrong.gate, refused.gate) == ("DIFFERS on some", "fails on some")
    assert wrong.where.startswith(f"Gives different answers on {A}")
    assert refused.where.startswith(f"Won't load on {A}")


def test_the_webgpu_build_that_works_is_offered_first_and_its_pin_names_it():
    rows = [row("jsep:1.24.3", "differs"), row("webgpu:1.24.3", adapter="swiftshader")]
    matrix = scanned(rows)
    assert problems_in(matrix)[0].remedies[0].startswith("Import 'onnxruntime-web/webgpu'")
    assert "'onnxruntime-web', does not work on 1.24.3" in pin_lines(matrix)[0][1]
    assert "'swiftshader'. That is software: no real GPU was used." in words(matrix)


def test_a_pin_admits_every_target_that_is_met_and_says_what_it_leaves_out():
    [(pin, words)] = pin_lines(scanned([row("1.18.1"), row("1.24.4")]))
    assert [v for v in KNOWN["onnxruntime"] if v in Requirement(pin).specifier] == [
        "1.18.1",
        "1.24.4",
    ]
    assert "est more releases for a wider pin" in words


def test_no_range_spans_a_patch_that_fails():
    matrix = scanned([row("1.23.2"), row("1.24.1", "load_failed"), row("1.24.2"), row("1.24.3")])
    assert "1.23.2 or 1.24.2" in matrix.runtimes[1].findings[0].remedy
    assert (
        releases_of([r for r in matrix.runtimes if r.works], matrix.runtimes)
        == "1.23.2, 1.24.2 - 1.24.3"
    )


def test_a_chart_shows_the_figure_that_decided_beside_its_limit():
    how = replace(MACHINES[0], tolerances={"y": 0.15}, limits={"y": {"top1": 0.98}})
    rows = [replace(row(A, "differs", output_group=1), metrics={"y": {"l2": 0.01, "top1": 0.9}})]
    matrix = matrix_of(rows, measurements=(how,))
    [plot] = difference_plots(series_in(matrix)[0], matrix)
    [line] = plot.lines
    assert "at least 0.98" in plot.title
    assert (line.text, line.tone) == ("0.9", "differs")
    assert line.at < line.limit


def test_a_picture_is_refused_as_what_it_is(ortmatrix):
    Path("photo.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    result = ortmatrix("scan", save(RELU), "--inputs", "photo.png")
    assert result.code == 2
    assert "a model takes tensors" in result.words
