"""The gate, [tool.ortmatrix], a user's own noxfile and the Python API."""

import inspect
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ortmatrix as package
from ortmatrix.collect.options.table import OPTIONS, Options
from ortmatrix.reports.making import gated_again
from support import FOREST, KNOWN, MIDDLE, NEW, OLD, REGRESSED, RELU, save

ONE_MODEL = "models = 'm.onnx'\n"

# Stored by users of the first release: every later one has to read it.
CONFIG = f"""
[tool.ortmatrix]
models = ["models/**/*.onnx"]
runtimes = ["{NEW}"]
tolerance = 1e-3

[tool.ortmatrix.targets]
server = "triton:24.01"
clients = ["deploy/requirements.txt", "{NEW}"]

[tool.ortmatrix.model."models/b/*.onnx"]
inputs = "data/in.npz"
expect = "data/out.npz"
tolerance = 0.5
dims = {{ N = 4 }}
"""


@pytest.fixture
def project(pythons):
    Path("pyproject.toml").write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    save(RELU, "models/a.onnx")
    save(RELU, "models/b/b.onnx", ir=10)
    for folder in ("data", "deploy"):
        Path(folder).mkdir()
    np.savez("data/in.npz", x=np.ones((1, 3), np.float32))
    np.savez("data/out.npz", y=np.full((1, 3), 1.1, np.float32))
    Path("deploy/requirements.txt").write_text(f"onnxruntime=={MIDDLE}")


def test_a_bare_scan_is_the_whole_release_check_from_any_subfolder(ortmatrix, project, monkeypatch):
    monkeypatch.chdir("data")
    result = ortmatrix("scan", "--format", "json", "--no-sweep")
    a, b = map(json.loads, result.out.splitlines())
    assert result.code == 1
    assert [(t["name"], t["met"]) for t in a["targets"]] == [("server", True), ("clients", True)]
    assert [(t["name"], t["met"]) for t in b["targets"]] == [("server", False), ("clients", True)]
    assert [m["measurements"][0]["tolerance"] for m in (a, b)] == [1e-3, 0.5]


def test_flags_win(ortmatrix, project):
    flags = ("scan", "models/b/b.onnx", "--target", "clients", "--no-sweep", "--format", "json")
    assert ortmatrix(*flags).code == 0
    assert ortmatrix(*flags, "--tolerance", "1e-3").code == 1


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('modles = ["a"]', "Did you mean 'models'?"),
        ('model."m.onnx".tolerence = 1', "Did you mean 'tolerance'?"),
        ('models = "m.onnx"\ntargets = ["debain-12"]', "Did you mean 'debian-12'?"),
        ("runtimes = [1.20]", "wrong type"),
        ('models = ["none/*.onnx"]', "No file matches"),
        ('targets = ["1.20"]', "names targets but no models"),
        ('models = "m.onnx"\nmodel."n.onnx".tolerance = 1', "Did you mean 'm.onnx'?"),
        (ONE_MODEL + "session.optimisation = 'off'", "Did you mean 'optimization'?"),
        (ONE_MODEL + "session.threads = 'many'", "threads cannot be 'many'"),
        (ONE_MODEL + "session.custom_ops = 'gone.so'", "gone.so does not exist"),
        (ONE_MODEL + "accept = [{runtime = '1.26'}]", "has no reason"),
        (
            ONE_MODEL + "accept = [{runtime = '1.26', reason = 'x', ouput = 'y'}]",
            "Did you mean 'output'?",
        ),
        (
            ONE_MODEL + "accept = [{runtime = '1.26', reason = 'x', cause = 'differs'}]",
            "Did you mean 'output_differs'?",
        ),
        (
            ONE_MODEL + "accept = [{runtime = '1.99', reason = 'x'}]",
            "No release of onnxruntime matches",
        ),
        (
            ONE_MODEL + "accept = [{runtime = '1.26', reason = 'x', model = 'n.onnx'}]",
            "Did you mean 'm.onnx'?",
        ),
        (ONE_MODEL + "cpu = 'cortex-a27'", "Unknown CPU"),
    ],
)
def test_a_mistake_in_the_configuration_stops_the_check(ortmatrix, lines, words):
    save(RELU, "m.onnx")
    Path("pyproject.toml").write_text(f"[tool.ortmatrix]\n{lines}")
    result = ortmatrix("scan", "--offline")
    assert result.code == 2
    assert words in result.words


def test_a_foreign_platform_is_named_as_not_measured_in_every_report(ortmatrix, pythons):
    path, caveat = save(RELU), "not on Linux arm64"
    for output_format in ("table", "json", "markdown", "junit"):
        flags = (
            "--target",
            "manylinux_2_17_aarch64:3.11",
            "--format",
            output_format,
            "--no-emulate",
        )
        result = ortmatrix("scan", path, *flags, "--no-sweep")
        assert result.code == 0
        assert caveat in result.words
    assert caveat in Path("ortmatrix-report/model/matrix.html").read_text(encoding="utf-8")


def test_a_platform_whose_newest_release_fails_gets_the_pin_that_works(pythons):
    matrix = package.scan_model(save(FOREST), runtimes=[MIDDLE, REGRESSED], sweep=False)
    target = package.TargetResult(name="box", needs=(REGRESSED,), fallbacks=(MIDDLE,))
    [judged] = gated_again(replace(matrix, targets=(target,)), KNOWN).targets
    assert judged.met is False
    assert judged.pin == "onnxruntime>=1.20.1,<1.21"


@pytest.mark.parametrize(
    ("arguments", "code"), [([], 1), (["--", "models/a.onnx"], 0), (["--", "gone.onnx"], 2)]
)
def test_a_users_own_noxfile(project, arguments, code):
    Path("noxfile.py").write_text("from ortmatrix.sessions import scan\n")
    command = [sys.executable, "-m", "nox", "-s", "scan", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code
    assert set(re.findall(r"(?m)^([\w.]+) > ", done.stderr)) == {"nox"}


def test_the_python_api(pythons, capfd):
    matrix = package.scan_model(save(RELU, ir=10), targets=OLD, runtimes=NEW, sweep=False)
    assert matrix.supported == ">=1.32"
    assert matrix.exit_code == 1
    assert matrix.targets[0].met is False
    assert [row.works for row in matrix.runtimes] == [False, True]
    assert capfd.readouterr() == ("", "")
    with pytest.raises(package.OrtmatrixError, match="does not exist"):
        package.scan_model("missing.onnx")


def test_a_fault_of_our_own_never_reads_as_a_verdict(ortmatrix, monkeypatch):
    monkeypatch.setattr("ortmatrix.cli.commands.scan.options_for", lambda *_, **__: 1 / 0)
    result = ortmatrix("scan")
    assert result.code == 3
    assert "ZeroDivisionError" in result.err


def test_every_option_is_an_argument_with_the_same_default():
    parameters = inspect.signature(package.scan_model).parameters
    assert set(parameters) == {*OPTIONS, "model", "accept"}
    assert Options.checked({name: p.default for name, p in parameters.items()}) == Options()


def test_a_key_means_what_its_flag_does(scan):
    flags = ("--samples", "4", "--seed", "3", "--timeout", "50.0", "--no-edges")
    typed = scan(save(RELU), NEW, *flags).json["measurements"][0]
    keys = "samples = 4\nseed = 3\ntimeout = 50\nedges = false"
    Path("pyproject.toml").write_text(f"[tool.ortmatrix]\n{keys}")
    stored = scan("model.onnx", NEW).json["measurements"][0]
    assert typed["run_flags"] == stored["run_flags"] == list(flags)
    assert typed["inputs"] == stored["inputs"]


def test_no_page_of_a_failing_folder_speaks_of_a_pass(ortmatrix, pythons):
    save(RELU, "models/old.onnx", ir=10)
    save(RELU, "models/future.onnx", ir=99)
    result = ortmatrix("scan", "models", "--runtime", f"{OLD},{NEW}", "--no-sweep", "--out", "r")
    pages = " ".join(page.read_text() for page in Path("r").rglob("*.html"))
    assert result.code == 1
    assert "exit code is 0" not in pages
