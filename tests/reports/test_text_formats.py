import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ortmatrix import read_matrix
from ortmatrix.reports.formats.junit import render_junit
from ortmatrix.reports.formats.markdown import render_markdown
from ortmatrix.reports.formats.terminal import render_terminal
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.row import Finding
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.problems import verdict_spans
from ortmatrix.reports.outline.series import series_in
from ortmatrix.wording import quoted_for_windows
from support import HOSTILE, KNOWN, STORED, finish, hostile_matrix, start
from tables import A, matrix_of, row


@pytest.mark.parametrize("render", [render_terminal, render_markdown])
def test_text_ends_with_the_next_step(render):
    text = render(read_matrix(STORED))
    assert "ortmatrix explain forest.onnx --runtime 1.26.0" in "".join(text.splitlines()[-2:])


def test_the_terminal_fits_80_columns_and_markdown_breaks_no_sentence():
    matrix = read_matrix(STORED)
    lines = render_terminal(matrix).splitlines()
    assert max(len(line) for line in lines if "onnxruntime>=" not in line) <= 80
    bullets = [line for line in render_markdown(matrix).splitlines() if line.startswith("- ")]
    assert max(map(len, bullets)) > 80
    assert all(line.endswith((".", "`")) for line in bullets)


@pytest.mark.parametrize("render", [render_terminal, render_markdown])
def test_the_answer_comes_first(render):
    matrix = read_matrix(STORED)
    lines = [line for line in render(matrix).splitlines() if line and not line.startswith("#")]
    assert lines[0].startswith(headline(matrix)[0])
    assert "opset number" not in render(matrix)


def test_neighbours_fold_but_never_across_an_unmeasured_minor():
    matrix = read_matrix(STORED)
    versions = ["1.18.1", "1.19.2", "1.20.1", "1.25.1"]
    rows = tuple(replace(matrix.runtimes[-1], id=v, version=v) for v in versions)
    [series] = series_in(gated_again(replace(matrix, runtimes=rows), KNOWN))
    assert [span.releases for span, _ in verdict_spans(series, [])] == ["1.18.1 - 1.20.1, 1.25.1"]


def test_a_models_text_cannot_drive_the_terminal():
    text = render_terminal(hostile_matrix())
    assert all(character.isprintable() for character in text.replace("\n", ""))


@pytest.mark.parametrize("render", [render_terminal, render_markdown])
def test_a_models_text_gives_github_actions_no_command(render):
    for padding in range(0, 80, 4):
        summary = f"{'x' * padding} ::error::forged ##[error]forged"
        failed = replace(
            row(A, "load_failed"), findings=(Finding(cause="unknown", summary=summary),)
        )
        text = render(gated_again(matrix_of([failed]), KNOWN))
        assert "forged" in text
        assert not re.search(r"^\s*::|##\[", text, re.MULTILINE)


def test_a_models_text_stays_text_in_markdown():
    html = MarkdownIt("commonmark").enable("table").render(render_markdown(hostile_matrix()))
    ours = {
        "h2",
        "h3",
        "ul",
        "li",
        "strong",
        "code",
        "p",
        "pre",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert set(re.findall(r"<(\w+)", html)) <= ours
    assert "&lt;script&gt;" in html


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_models_name_stays_one_word_in_the_command_that_is_shown():
    shown = render_terminal(hostile_matrix()).splitlines()[-1].removeprefix("Next")
    script = 'ortmatrix() { printf %s "$2"; };' + shown
    assert subprocess.check_output(["bash", "-c", script]).decode() == HOSTILE


def test_junit_is_well_formed_and_fails_only_what_a_target_needs():
    root = ElementTree.fromstring(render_junit([hostile_matrix()], {}))
    failed = [
        case.get("name") for case in root.iter("testcase") if case.find("failure") is not None
    ]
    assert failed == ["1.26.0", "1.26"]
    assert root.get("failures") == "2"
    assert (root.get("skipped"), root[0].get("skipped")) == (None, "1")


def test_a_console_that_is_not_utf_8_gets_the_report():
    Path("m.json").write_text(to_json(hostile_matrix()))
    result = finish(start("report", "m.json", env=os.environ | {"PYTHONIOENCODING": "ascii"}))
    assert result.code == 1
    assert "\\ubaa8" in result.out


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_is_for_a_terminal_and_respects_no_color(monkeypatch, no_color, is_coloured):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b" not in render_terminal(read_matrix(STORED))
    leader, follower = os.openpty()
    with open(leader), open(follower, "w") as terminal:
        monkeypatch.setattr("sys.stdout", terminal)
        text = render_terminal(read_matrix(STORED))
        monkeypatch.undo()
    assert ("\x1b[1;35mDIFFERS" in text) == is_coloured
    assert ("\x1b[1;31mwon't load" in text) == is_coloured


def test_piped_markdown_is_utf_8_whatever_the_console():
    Path("m.json").write_text(to_json(hostile_matrix()))
    variables = os.environ | {"PYTHONIOENCODING": "cp1252"}
    process = start("report", "m.json", "--format", "markdown", env=variables, encoding="utf-8")
    assert "모델" in finish(process).out


@pytest.mark.parametrize(
    ("word", "typed"), [(">=1.18", '">=1.18"'), ("a b", '"a b"'), ("m.onnx", "m.onnx")]
)
def test_a_word_for_windows_is_quoted_where_a_shell_would_act_on_it(word, typed):
    assert quoted_for_windows(word) == typed
