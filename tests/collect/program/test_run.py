"""The verdicts on a program."""

import re
import shlex
import signal
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from support import (
    DECODING,
    MIDDLE,
    NEW,
    NEXT_TOKEN,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    RELU,
    finish,
    save,
    start,
    with_mock_package,
)  # fmt: skip

ONE_CALL = "print(ort.InferenceSession('model.onnx').run(None, {'x': np.ones((1, 3), 'f')}))"
POOLING = """
    session = ort.InferenceSession('model.onnx')
    for sign in (-1, -2, 1, -1):
        print(session.run(None, {'x': sign * np.ones((1, 1, 3, 3), 'f')}))
"""
# From the token 2 on, the second score is the larger, by far less than the tolerance.
NUDGING = """
run = Session.run
def nudged(self, names, feed, *more):
    [y] = run(self, names, feed, *more)
    y[-1] *= 1 + 1e-6 * ('token' in feed and feed['token'][0] >= 2)
    return [y]
Session.run = nudged
"""
REPORT = Path("ortmatrix-report/app")


@pytest.mark.seeks_cures
def test_a_wrong_call_is_named_and_explain_finds_its_nodes(ortmatrix, app, pythons):
    save(PAD_THEN_POOL)
    result = ortmatrix("run", "--runtime", f"{MIDDLE},{NEW}", *app(POOLING))
    assert "Output 'y' of model.onnx, call 3" in result.words
    assert "4 calls to model.onnx; outputs must agree" in result.words
    assert "optimization=" in result.words
    assert "onnxruntime>=1.32" in result.words
    printed = {
        name: (REPORT / name / "stdout.txt").read_text() for name in ("baseline", MIDDLE, NEW)
    }
    assert printed["baseline"] == printed[NEW] != printed[MIDDLE]
    command = shlex.split(result.out.splitlines()[-1])[2:]
    assert command[:2] == ["explain", str(REPORT / MIDDLE / "model")]
    assert "pool" in ortmatrix(*command, "--format", "json").json["findings"][0]["nodes"]


def test_the_json_and_the_other_formats(run, ortmatrix, app):
    save(PAD_THEN_POOL)
    result = run(POOLING, f"{MIDDLE},{NEW}")
    assert result.code == 1
    assert result.json["command"] == [sys.executable, "app.py"]
    assert [(one["name"], one["calls"]) for one in result.json["models"]] == [("model.onnx", 4)]
    assert result.json["supported"] == ">=1.32"
    wrong, right = result.json["runtimes"]
    assert wrong["first"] == {"model": "model.onnx", "call": 3, "output": "y", "input": None}
    assert [right[key] for key in ("verdict", "exit_code", "calls", "first")] == ["ok", 0, 4, None]
    again = ("report", REPORT / "matrix.json", "--out", "again", "--format")
    assert ElementTree.fromstring(ortmatrix(*again, "junit").out).get("failures") == "2"
    assert "DIFFERS" in ortmatrix(*again, "markdown").out
    assert ortmatrix(*again, "json", "--target", NEW).code == 0


def test_another_path_differs_though_each_call_is_within_the_tolerance(run, pythons):
    save(NEXT_TOKEN)
    [row] = run(DECODING, with_mock_package(pythons[NEW], NUDGING)).json["runtimes"]
    assert row["verdict"] == "differs"
    assert row["first"] == {"model": "model.onnx", "call": 3, "output": None, "input": "token"}
    assert "is 4, where on the baseline it was 3" in row["reason"]


def test_a_small_difference_is_offered_a_limit_unless_it_changes_the_path(run, pythons):
    save(NEXT_TOKEN)
    python = with_mock_package(pythons[NEW], NUDGING.replace("1e-6", "1e-3"))
    [turned] = run(DECODING, python).json["runtimes"]
    assert re.search("call 2: .* After that, .* call 3", turned["reason"])
    assert "--limit" not in str(turned["findings"])
    straight = DECODING.replace("argmax", "argmin")
    [row] = run(straight, python).json["runtimes"]
    offer = re.search(r"allow it: (.*)\.$", row["findings"][-1]["remedy"])[1]
    assert run(straight, python, *shlex.split(offer)).verdicts == ["ok"]


def test_fewer_calls_are_another_path(run, pythons):
    save(NEXT_TOKEN)
    code = DECODING + "        if token == 4 and step == 1: break\n"
    [row] = run(code, with_mock_package(pythons[NEW], NUDGING)).json["runtimes"]
    assert row["verdict"] == "differs"
    assert "2 calls to model.onnx instead of 4" in row["reason"]


def test_a_program_that_does_not_repeat_itself_is_judged_call_by_call(run):
    save(NEXT_TOKEN)
    [row] = run(DECODING.replace(", 1\n", ", os.getpid()\n"), MIDDLE).json["runtimes"]
    assert row["verdict"] == "ok"
    assert [gap["kind"] for gap in row["gaps"]] == ["not_repeated"]


def test_a_fault_on_inputs_that_the_baseline_never_saw_is_found(run):
    save(PAD_THEN_POOL)
    assert run(
        POOLING.replace("sign *", "sign * np.float32(np.random.rand() + 0.1) *"), MIDDLE
    ).verdicts == ["differs"]


def test_a_random_model_is_no_false_alarm(run):
    save("g (float[N, 3] x) => (float[N, 3] y) { y = RandomNormalLike(x) }")
    assert run(ONE_CALL, MIDDLE).verdicts == ["ok"]


def test_an_output_that_is_always_nan_is_unverified(run):
    save("g (float[N, 3] x) => (float[N, 3] y, float[N, 3] z) { z = Neg(x) y = Sqrt(z) }")
    [row] = run(ONE_CALL, MIDDLE).json["runtimes"]
    assert (row["verdict"], row["gaps"][0]["kind"]) == ("unverified", "not_compared")


def test_a_refusal_counts_even_if_the_program_catches_it(run):
    save(RELU, ir=10)
    code = (
        f"try: {ONE_CALL}\nexcept ort.capi.onnxruntime_pybind11_state.Fail as error: print(error)"
    )
    [row] = run(code, OLD).json["runtimes"]
    assert (row["verdict"], row["exit_code"], row["first"]["call"]) == ("load_failed", 0, None)
    assert "Unsupported model IR version" in (REPORT / OLD / "stdout.txt").read_text()


def test_what_the_baseline_refuses_too_is_no_failure(run):
    save(RELU)
    code = f"""
        for wrong in ({ONE_CALL.replace("(1, 3)", "(1, 4)")!r}, "ort.InferenceSession('app.py')", "ort.InferenceSession('gone')"):
            try: exec(wrong)
            except Exception as error: print(type(error).__name__)
        {ONE_CALL}"""
    assert run(code, MIDDLE).verdicts == ["ok"]
    assert (
        (REPORT / MIDDLE / "stdout.txt")
        .read_text()
        .startswith("InvalidArgument\nInvalidProtobuf\nNoSuchFile")
    )


def test_a_crash_fails_its_row_alone(run):
    save(NO_DATA_ZERO_POINT)
    result = run(
        "ort.InferenceSession('model.onnx').run(None, {'x': np.ones((1, 1, 3, 3), 'B')})",
        f"{MIDDLE},{NEW}",
    )
    assert result.verdicts == ["run_failed", "ok"]
    assert result.rows[MIDDLE]["run"]["status"] == "crash"


def test_a_call_that_hangs_ends_its_row(run, pythons):
    save(RELU)
    hanging = "run = Session.run\nSession.run = lambda self, *given: time.sleep(600) if 'N' in self.inputs_meta[0].shape else run(self, *given)"
    [row] = run(ONE_CALL, with_mock_package(pythons[NEW], hanging), "--timeout", 2).json["runtimes"]
    assert (row["verdict"], row["run"]["status"]) == ("run_failed", "timeout")


def test_another_exit_code_fails(run):
    save(RELU)
    [row] = run(f"{ONE_CALL}\nsys.exit(7 * (ort.__version__ == {MIDDLE!r}))", MIDDLE).json[
        "runtimes"
    ]
    assert (row["verdict"], row["exit_code"]) == ("run_failed", 7)


@pytest.mark.parametrize(
    ("code", "flag", "words"),
    [
        ("1 / 0", "-B", "ZeroDivisionError"),
        ("pass", "-B", "no onnxruntime session"),
        (ONE_CALL, "-I", "-I or -E"),
    ],
)
def test_a_command_that_fails_or_shows_no_session_is_no_pass(ortmatrix, app, code, flag, words):
    save(RELU)
    dashes, python, script = app(code)
    result = ortmatrix("run", "--runtime", "primary", dashes, python, flag, script)
    assert result.code == 2
    assert words in result.words


def test_the_configuration_gives_the_command_limits_and_accepted_results(ortmatrix, app, pythons):
    save(PAD_THEN_POOL)
    save(RELU, "other.onnx")
    start = f"[tool.ortmatrix]\ncommand = {list(app(POOLING)[1:])!r}\ntargets = ['{MIDDLE}']\ninputs = 'none.npz'\n"
    for more, code in (
        ("", 1),
        ("accept = [{runtime = '1.20', model = 'model.onnx', reason = 'Known.'}]", 0),
        ("accept = [{runtime = '1.20', model = 'other.onnx', reason = 'Known.'}]", 1),
        ("model.'model.onnx'.limits = {abs = 1}", 0),
    ):
        Path("pyproject.toml").write_text(start + more)
        assert ortmatrix("run").code == code


def test_a_limit_counts_every_call_and_not_only_those_kept(run, pythons):
    save(NEXT_TOKEN)
    code = "s = ort.InferenceSession('model.onnx')\nfor n in range(200): s.run(None, {'token': [2 if n % 20 == 3 else 1]})"
    mock = with_mock_package(pythons[NEW], NUDGING)
    [row] = run(code, mock, "--limit", "top1=0.96").json["runtimes"]
    assert row["verdict"] == "differs"
    assert row["metrics"]["y of model.onnx"]["top1"] == 0.95


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_harness(app, pythons, number):
    save(RELU)
    code = f"s = ort.InferenceSession('model.onnx')\nif ort.__version__ == {MIDDLE!r}:\n    open('ready', 'w')\n    os.system('sleep 600')"
    process = start("run", "--runtime", MIDDLE, *app(code))
    while not Path("ready").exists():
        assert process.poll() is None
        time.sleep(0.05)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    finish(process)
    alive = psutil.wait_procs(family, timeout=1)[1]
    assert [one for one in alive if one.status() != psutil.STATUS_ZOMBIE] == []
