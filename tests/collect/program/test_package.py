"""A program imports the release itself, and the hook only watches."""

import sys
from pathlib import Path

import pytest

from support import MIDDLE, NEW, OLD, PAD_THEN_POOL, RELU, hub_layout, save, two_layers

RELU_CALL = "ort.InferenceSession('model.onnx', providers=['CPUExecutionProvider']).run(None, {'x': np.ones((1, 3), 'f')})\n"
POOL_CALL = "ort.InferenceSession('pool.onnx').run(None, {'x': np.ones((1, 1, 3, 3), 'f')})[0]"
IS_OLDER = "ort.__version__ < '1.3'"
ENGINE = "triton:24.10"


@pytest.fixture(autouse=True)
def _models():
    save(RELU)
    save(PAD_THEN_POOL, "pool.onnx")


def test_the_api_and_the_metadata_are_the_releases_and_the_environment_stays(run, pythons):
    site = Path(pythons[MIDDLE]).parents[1]
    before = {path: path.stat().st_mtime_ns for path in site.rglob("*")}
    code = f"""
        from importlib.metadata import version
        assert version('onnxruntime') == ort.__version__
        if ort.__version__ != {MIDDLE!r}: ort.preload_dlls()
        {RELU_CALL}"""
    result = run(code, f"{OLD},{NEW}", python=pythons[MIDDLE])
    assert [(row["mode"], row["verdict"]) for row in result.rows.values()] == [("package", "run_failed"), ("package", "ok")]  # fmt: skip
    assert "AttributeError" in result.rows[OLD]["reason"]
    assert {path: path.stat().st_mtime_ns for path in site.rglob("*")} == before


def test_a_program_that_needs_numpy_2_does_not_work_where_that_is_replaced(run, pythons):
    [row] = run(f"{RELU_CALL}np.vecdot", OLD, python=pythons[NEW]).json["runtimes"]
    assert (row["verdict"], "numpy" in row["replaced"]) == ("run_failed", True)
    assert "this release needs numpy 1." in row["reason"]


def test_an_engine_row_keeps_the_programs_version_and_enters_no_pin(run):
    result = run(f"{RELU_CALL}assert ort.__version__ == {NEW!r}", ENGINE)
    [row] = result.json["runtimes"]
    assert (result.code, row["mode"], row["verdict"], result.json["supported"]) == (0, "engine", "ok", None)  # fmt: skip


def test_a_release_with_no_wheel_for_the_programs_python_is_engine_only(run, monkeypatch):
    monkeypatch.setattr("ortmatrix.runtimes.layers.tags_of", lambda _: set())
    [row] = run(RELU_CALL, MIDDLE).json["runtimes"]
    assert (row["verdict"], [gap["kind"] for gap in row["gaps"]]) == ("unverified", ["engine_only"])


def test_what_a_program_does_by_version_is_no_fault(run):
    option = f"""
        options = ort.SessionOptions()
        if {IS_OLDER}: options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        {POOL_CALL.replace("'pool.onnx'", "'pool.onnx', options")}"""
    assert run(option, MIDDLE).verdicts == ["ok"]
    skipped = run(f"{RELU_CALL}if not {IS_OLDER}: {POOL_CALL}", MIDDLE)
    assert (skipped.code, skipped.verdicts) == (0, ["unverified"])
    assert "pool.onnx" in skipped.rows[MIDDLE]["reason"]


@pytest.mark.parametrize(
    "code",
    [
        f"if not os.path.exists('index.npy'): np.save('index.npy', {POOL_CALL})",
        "import subprocess; subprocess.run([sys.executable, '-c', 'pass'], env=os.environ | {'PYTHONPATH': 'src'})",
    ],
)
def test_a_call_that_the_release_may_never_have_got_is_no_pass(run, code):
    result = run(RELU_CALL + code, MIDDLE)
    assert (result.code, result.verdicts, result.json["supported"]) == (3, ["unverified"], None)


def test_a_program_that_cannot_run_twice_blames_no_release(run):
    result = run(f"{RELU_CALL}os.mkdir('results')", MIDDLE)
    assert (result.code, result.verdicts) == (3, ["unavailable"])
    assert "cannot run twice" in result.rows[MIDDLE]["reason"]


def test_the_files_that_are_left_are_the_baselines_and_the_first_other_line_is_shown(
    ortmatrix, app, pythons
):
    code = f"y = {POOL_CALL}\nprint(os.getpid())\nprint(y.max())\nopen('by', 'w').write(ort.__version__)"
    result = ortmatrix("run", "--target", MIDDLE, *app(code))
    assert Path("by").read_text() == NEW
    assert '"0.0" on the baseline, and "-0.76' in result.words


def test_no_shared_report_holds_the_programs_arguments_or_text(ortmatrix, app, pythons):
    code = f"{RELU_CALL}if {IS_OLDER}: raise ValueError(sys.argv[1] + '-printed')"
    result = ortmatrix("run", "--target", MIDDLE, *app(code), "hunter2")
    assert "hunter2-printed" in result.words
    junit = ortmatrix("report", "ortmatrix-report/app/matrix.json", "--format", "junit").out
    for text in (
        junit,
        *(Path(f"ortmatrix-report/app/matrix.{kind}").read_text() for kind in ("md", "html")),
    ):
        assert "hunter2" not in text
        assert "ValueError" in text


def test_the_hook_needs_no_socket_no_short_path_and_no_name_of_the_programs(run, monkeypatch):
    Path("value_files.py").write_text("MINE = 1")
    (long := Path("t" * 120).absolute()).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    code = f"import socket, value_files\nsocket.socket = None\nassert value_files.MINE\n{RELU_CALL}"
    assert run(code, MIDDLE, "--target", ENGINE).verdicts == ["ok", "ok"]


def test_a_model_behind_links_that_the_program_deletes_is_measured(run):
    hub_layout(two_layers())
    code = """
        import shutil, tempfile
        with tempfile.TemporaryDirectory() as folder:
            shutil.copytree('hub', f'{folder}/hub', symlinks=True)
            os.symlink(f'{folder}/hub/snapshots/abc', f'{folder}/link')
            ort.InferenceSession(f'{folder}/link/../abc/model.onnx').run(None, {'x': np.ones((1, 32), 'f')})
    """
    assert run(code, f"{MIDDLE},1.24.1").verdicts == ["ok", "load_failed"]


@pytest.mark.parametrize("times", [1, 2])
def test_a_model_that_the_program_makes_anew_is_compared_and_named(run, times):
    once = f"""
        import onnx, uuid
        model = onnx.load('model.onnx')
        model.doc_string = str(uuid.uuid4())
        onnx.save(model, 'model.onnx')
        {RELU_CALL}
    """
    code = once * times
    [row] = run(code, MIDDLE).json["runtimes"]
    assert row["verdict"] == "ok"
    assert "makes model.onnx itself" in row["gaps"][0]["what"]


def test_a_session_option_is_a_trial_on_both_sides_and_only_as_a_flag(run):
    Path("pyproject.toml").write_text("[tool.ortmatrix]\nsession = {optimization = 'off'}")
    assert run(POOL_CALL, MIDDLE).code == 1
    result = run(POOL_CALL, MIDDLE, "--session", "optimization=off")
    assert result.code == 0
    assert "You must still set" in str(result.json["measurements"][0]["notes"])


@pytest.mark.parametrize("installed", [MIDDLE, NEW])
def test_an_upgrade_gets_one_verdict_whichever_release_is_installed(
    ortmatrix, app, pythons, installed
):
    Path("old.txt").write_text(f"onnxruntime=={MIDDLE}")
    Path("requirements.txt").write_text(f"onnxruntime=={NEW}")
    words = app(f"{RELU_CALL}assert {IS_OLDER}", pythons[installed])
    result = ortmatrix("run", "--baseline", "old.txt", "--target", "requirements.txt", "--format", "json", *words)  # fmt: skip
    assert (result.code, result.verdicts) == (1, ["run_failed"])


def test_an_upgrade_shows_the_old_cost_beside_the_new(ortmatrix, app, pythons):
    flags = "--baseline", MIDDLE, "--target", NEW, "--bench", "--format", "markdown"
    lines = ortmatrix("run", *flags, *app(RELU_CALL)).out.splitlines()
    releases = [line.split("|")[2].strip() for line in lines if line.startswith("| model.onnx")]
    assert releases == [f"{MIDDLE} (baseline)", NEW]


@pytest.mark.parametrize(("tool", "advice"), [("tox", "pass_env"), ("node", "only Python")])
def test_a_command_that_hides_its_sessions_gets_its_own_advice(ortmatrix, tool, advice):
    Path(tool).write_text("#!/bin/sh\n")
    Path(tool).chmod(0o755)
    result = ortmatrix("run", "--runtime", NEW, "--", f"./{tool}")
    assert result.code == 2
    assert advice in result.words


def test_a_call_past_the_memory_limit_is_unavailable_in_both_modes(run):
    code = RELU_CALL.replace("(1, 3)", "(25_000_000, 3)")
    result = run(code, MIDDLE, "--target", ENGINE, "--max-memory", "200MB")
    assert result.verdicts == ["unavailable", "unavailable"]


def test_a_python_without_the_projects_packages_is_told_so(ortmatrix):
    flags = "--baseline", MIDDLE, "--target", NEW
    result = ortmatrix("run", *flags, "--", sys.executable, "-c", "import no_such_package")
    assert result.code == 2
    assert "before it imports onnxruntime" in result.words
    assert "environment is active" in result.words


def test_tests_that_fail_on_wrong_outputs_are_not_called_a_crash(ortmatrix, app, pythons):
    result = ortmatrix("run", "--target", MIDDLE, *app(f"assert {POOL_CALL}.flat[0] == 0"))
    assert result.code == 1
    assert f"gives different answers and fails on {MIDDLE}" in result.words
