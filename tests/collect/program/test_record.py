"""`record`, and scans of what it wrote."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
from onnx import numpy_helper

from ortmatrix.collect.program.calls import EvenSelection
from support import MIDDLE, NEW, PAD_THEN_POOL, RELU, contents, finish, save, start, two_layers

TWO_MODELS = """
    options = ort.SessionOptions()
    options.inter_op_num_threads = 1
    pool = ort.InferenceSession('models/pool.onnx', options)
    relu = ort.InferenceSession(open('models/relu.onnx', 'rb').read())
    print(pool.run(None, {'x': np.ones((1, 1, 3, 3), 'f')})[0].sum().round(2))
    for step in range(1000):
        relu.run(None, {'x': np.full((7 if step == 501 else 1, 3), step, 'f')})
    sys.exit(5)
"""


def test_a_recording_is_scanned_after_a_move_with_no_further_flag(ortmatrix, app, pythons, fix):
    save(PAD_THEN_POOL, "models/pool.onnx")
    save(RELU, "models/relu.onnx")
    result = ortmatrix("record", "-o", "calls", "--samples", 8, *app(TWO_MODELS))
    assert (result.code, result.out) == (5, "-3.05\n")
    assert "holds your data" in result.err
    assert [path.name for path in Path("calls").rglob("*.onnx")] == ["model-from-bytes.onnx"]
    files = sorted(Path("calls/model-from-bytes").glob("*/input_0.pb"))
    steps = [numpy_helper.to_array(onnx.load_tensor(file))[0, 0] for file in files]
    assert len(steps) == 8
    assert steps[:2] == [0, 501]
    assert max(steps) > 800
    shutil.move("calls", "a/moved")
    lines = ortmatrix("scan", "a/moved", "--runtime", MIDDLE, "--no-sweep", "--format", "json").out
    relu, pool = (json.loads(line) for line in lines.splitlines())
    assert [one["runtimes"][0]["verdict"] for one in (relu, pool)] == ["ok", "differs"]
    assert pool["runtimes"][0]["session"] == {"inter_op_threads": 1}
    assert relu["measurements"][0]["inputs"]["recorded"] == 8
    assert fix("a/moved/pool", MIDDLE).code == 0
    assert "Name one of" in ortmatrix("explain", "a/moved", "--runtime", NEW).words
    Path("models/pool.onnx").unlink()
    assert "which is not there" in ortmatrix("explain", "a/moved/pool", "--runtime", NEW).words


def test_a_server_that_is_ended_by_ctrl_c_is_recorded(app):
    save(RELU)
    code = """
        import time
        ort.InferenceSession('model.onnx').run(None, {'x': [[1, 2, 3]]})
        try: open('ready', 'w'), time.sleep(600)
        except KeyboardInterrupt: print('bye')
    """
    Path("calls/model").mkdir(parents=True)
    Path("calls/model/notes.txt").write_text("mine")
    process = start("record", "-o", "calls", *app(code))
    while not Path("ready").exists():
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert (result.code, result.out) == (0, "bye\n")
    assert Path("calls/model-2/test_data_set_0/input_0.pb").is_file()
    assert [path.name for path in Path("calls/model").iterdir()] == ["notes.txt"]


def test_a_spread_stays_within_its_number_and_its_bytes():
    by_number, by_bytes = EvenSelection(8, 10**9), EvenSelection(8, 300)
    for item in range(100_000):
        for spread in (by_number, by_bytes):
            spread.offer(item.__int__, 100)
    assert by_number.take() == list(range(0, 100_000, 16384))
    assert by_bytes.take() == [0, 65536]


def call_to(path, values="np.ones((1, 3), 'f')"):
    return f"ort.InferenceSession({path!r}).run(None, {{'x': {values}}})\n"


def test_no_recording_replaces_another_models_samples_or_any_with_none(ortmatrix, app):
    save(RELU, "a/model.onnx")
    save(RELU.replace("Relu", "Neg"), "b/model.onnx")
    ortmatrix("record", "-o", "calls", *app(call_to("a/model.onnx")))
    first = contents("calls/model")
    ortmatrix("record", "-o", "calls", *app(call_to("b/model.onnx")))
    ortmatrix("record", "-o", "calls", *app("ort.InferenceSession('a/model.onnx')"))
    assert contents("calls/model") == first
    assert Path("calls/model-2/test_data_set_0").is_dir()


def test_a_call_that_raised_is_kept_first_unless_its_inputs_do_not_fit(ortmatrix, app, scan):
    save("g (int64[1] x) => (float[1, 1] y) <float[1, 2] w = {1, 2}> { y = ai.onnx.ml.ArrayFeatureExtractor(w, x) }")  # fmt: skip
    wrong = f"try: {call_to('model.onnx', 'np.ones((2, 2), int)')}except Exception: pass\n"
    code = wrong + call_to("model.onnx", "[0]") + call_to("model.onnx", "[-1]")
    ortmatrix("record", "-o", "calls", "--samples", 1, *app(code))
    assert scan("calls", NEW).verdicts == ["run_failed"]


def test_a_scan_adds_generated_samples_to_the_recorded_ones(ortmatrix, app, pythons):
    save(PAD_THEN_POOL)
    ortmatrix(
        "record", "-o", "calls", *app(3 * call_to("model.onnx", "-np.ones((1, 1, 3, 3), 'f')"))
    )
    result = ortmatrix("scan", "calls", "--target", MIDDLE, "--no-sweep")
    assert result.code == 1
    assert "1 of the program's 3 calls" in result.words


def test_a_fallback_to_the_cpu_and_a_deleted_model_with_weights_are_recorded(ortmatrix, app, scan):
    save(two_layers(), "gone/model.onnx", external=True)
    code = """
        import shutil
        session = ort.InferenceSession('gone/model.onnx', providers=['ROCMExecutionProvider', 'CPUExecutionProvider'])
        shutil.rmtree('gone')
        session.run(None, {'x': np.ones((1, 32), 'f')})
    """
    ortmatrix("record", "-o", "calls", *app(code))
    assert scan("calls", MIDDLE).verdicts == ["ok"]


def test_the_program_keeps_the_terminal(app):
    save(RELU)
    words = app(f"open('/dev/tty').close()\n{call_to('model.onnx')}")
    spawn = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)"
    command = [sys.executable, "-c", spawn, sys.executable, "-m", "ortmatrix", "record", "-o", "calls", *words]  # fmt: skip
    assert subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
