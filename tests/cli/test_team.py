"""A team's own session, accepted results, and several models."""

import json
import os
import sys
import xml.etree.ElementTree as ElementTree
import zipfile
from pathlib import Path

import pytest

import ortmatrix as package
from support import (
    FOREST,
    MIDDLE,
    NEW,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    RELU,
    pip_download,
    save,
    two_layers,
    with_mock,
)

JSON = ("--format", "json", "--no-sweep")
ACCEPTED = f"""
[tool.ortmatrix]
models = ["models"]
targets = ["{REGRESSED}"]
strict = true

[tool.ortmatrix.model."models/pool.onnx"]
targets = ["{MIDDLE}"]
session = {{ optimization = "off", session.use_env_allocators = 0 }}

[[tool.ortmatrix.accept]]
runtime = "1.26"
cause = "output_differs"
reason = "Nobody reads it."
"""


@pytest.mark.parametrize("option", ["optimization=off", "disabled_optimizers=Pad_Fusion"])
def test_a_remedy_that_is_recorded_turns_the_gate_green(ortmatrix, pythons, option):
    command = ("scan", save(PAD_THEN_POOL), "--target", MIDDLE, *JSON)
    before, after = ortmatrix(*command), ortmatrix(*command, "--session", option)
    remedy = before.rows[MIDDLE]["findings"][-1]["remedy"]
    assert ("ORT_ENABLE" in remedy or "ORT_DISABLE_ALL" in remedy) is True
    assert "--session optimization=" in remedy
    assert before.code == 1
    assert after.code == 0
    assert after.rows[MIDDLE]["session"] == dict([option.split("=")])


def test_only_an_option_that_is_surely_unknown_is_said_to_be(scan):
    result = scan(save(RELU), "1.18.1", "--session", "session.strict_shape_type_inference=1")
    assert result.rows["1.18.1"]["reason"] == ""
    misspelt = scan("model.onnx", NEW, "--session", "disabled_optimizers=PadFusion")
    assert "Did you mean 'Pad_Fusion'?" in misspelt.json["measurements"][0]["notes"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="the wheel's library is tried on Linux")
def test_custom_operators_work_with_their_library(scan):
    pip_download("--no-deps", "onnxruntime-extensions")
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        library = wheel.extract(next(name for name in wheel.namelist() if name.endswith(".so")))
    graph = "g (string[2] x) => (string[2] y) { y = ai.onnx.contrib.StringUpper(x) }"
    path, runtimes = save(graph, imports='"ai.onnx.contrib" : 1'), f"{OLD},{MIDDLE},{NEW}"
    assert "custom_ops=PATH" in scan(path, NEW).rows[NEW]["findings"][0]["remedy"]
    assert scan(path, runtimes, "--session", f"custom_ops={library}").verdicts == ["ok"] * 3
    was = os.stat(library)
    Path(library).write_bytes(b"\x7fELF".ljust(was.st_size, b"\0"))
    os.utime(library, ns=(was.st_atime_ns, was.st_mtime_ns))
    assert scan(path, NEW, "--session", f"custom_ops={library}").verdicts == ["unavailable"]


def test_a_project_passes_with_one_accepted_difference_and_with_no_other(ortmatrix, pythons):
    Path("pyproject.toml").write_text(ACCEPTED)
    save(FOREST, "models/forest.onnx")
    save(PAD_THEN_POOL, "models/pool.onnx")
    result = ortmatrix("scan", *JSON)
    forest, pool = (json.loads(line)["runtimes"][0] for line in result.out.splitlines())
    assert result.code == 0
    assert forest["verdict"] == "differs"
    assert forest["accepted"] == "Nobody reads it."
    assert pool["id"] == MIDDLE
    assert pool["session"]["session.use_env_allocators"] == "0"
    assert ortmatrix("report", "ortmatrix-report/forest/matrix.json", "--out", "again").code == 0

    save(RELU, "models/new.onnx", opset=28)
    assert ortmatrix("scan", *JSON).code == 1

    Path("models/new.onnx").unlink()
    save(RELU, "models/forest.onnx")
    idle = ortmatrix("scan", "--no-sweep")
    assert idle.code == 1
    assert "excuses nothing" in idle.words


def test_the_python_api_takes_a_session_and_accepted_results(pythons):
    accept = [{"runtime": "1.26", "reason": "Known."}]
    options = {"session": {"threads": 1}, "accept": accept, "strict": True, "edges": False}
    matrix = package.scan_model(
        save(FOREST), targets=REGRESSED, sweep=False, shapes={"x": (9, 1)}, **options
    )
    assert matrix.exit_code == 0
    assert matrix.runtimes[0].accepted == "Known."
    assert matrix.runtimes[0].session == {"threads": 1}


def test_a_folder_gives_every_models_result_and_the_pin_that_suits_all(ortmatrix, pythons):
    save(two_layers(ir=10), "export/encoder/model.onnx", external=True)
    save(FOREST, "export/head.ONNX")
    save(RELU, "export/.cache/old.onnx")
    Path("export/config.json").write_text("{}")
    Path("export/broken.onnx").write_text("<html>")
    command = ("scan", "export", "--runtime", f"{OLD},{REGRESSED},{NEW}", "--no-sweep")
    result = ortmatrix(*command)
    assert result.code == 2
    assert "broken.onnx is a saved web page" in result.err
    assert "Pin onnxruntime>=1.32 For the 2 models that could be read" in result.words
    index = Path("ortmatrix-report/index.html").read_text("utf-8")
    assert 'href="model/matrix.html"' in index
    assert 'href="head/matrix.html"' in index
    suites = ElementTree.fromstring(ortmatrix(*command, "--format", "junit").out)
    assert len(suites) == 3
    assert suites.get("errors") == "1"


def test_models_of_one_name_are_offered_copies_of_different_names(ortmatrix, pythons):
    paths = [save(RELU, f"{folder}/model.onnx", ir=10) for folder in "ab"]
    words = ortmatrix("scan", *paths, "--target", OLD, "--no-sweep").words
    assert "-o a-model-fixed.onnx" in words
    assert "-o b-model-fixed.onnx" in words


def test_a_pin_names_its_models_and_a_sites_own_index_is_kept(ortmatrix, pythons):
    Path("pyproject.toml").write_text(
        f'[tool.ortmatrix]\nmodels = "*.onnx"\ntargets = "{NEW}"\nmodel."a.onnx".targets = "web:1.22"'
    )
    save(RELU, "a.onnx"), save(RELU, "b.onnx")
    Path("index.html").write_text("mine")
    words = ortmatrix("scan", "--no-sweep", "--out", ".").words
    assert "For b only" in words
    assert "both models" not in words
    assert Path("index.html").read_text() == "mine"
    assert Path("ortmatrix-index.html").exists()


def test_report_judges_stored_targets_by_todays_session_and_accepted_results(ortmatrix, pythons):
    head = "[tool.ortmatrix]\nstrict = false\ntolerance = 1e-4\n"
    Path("pyproject.toml").write_text(head + 'accept = [{runtime = "1.26", reason = "Known."}]')
    assert ortmatrix("scan", save(FOREST), "--target", REGRESSED, "--no-sweep").code == 0
    report = ("report", "ortmatrix-report/model/matrix.json")
    assert ortmatrix(*report, "--session", "threads=1").code == 3
    Path("pyproject.toml").write_text(head)
    assert ortmatrix(*report).code == 1


def test_every_option_of_a_program_can_be_written_down(scan, pythons):
    check = """
start = Session.__init__
def checked(self, source, options, **more):
    wanted = (False, 3, "ORT_PARALLEL")
    has_them = (options.enable_cpu_mem_arena, options.inter_op_num_threads, options.execution_mode.name) == wanted
    start(self, b"" if "own" in str(source) and not has_them else source, options, **more)
Session.__init__ = checked
"""
    python, path = with_mock(pythons[NEW], check), save(RELU, "own.onnx")
    settings = ("cpu_mem_arena=false", "inter_op_threads=3", "execution_mode=parallel")
    assert scan(path, python).verdicts == ["load_failed"]
    assert scan(path, python, *(f"--session={one}" for one in settings)).verdicts == ["ok"]
