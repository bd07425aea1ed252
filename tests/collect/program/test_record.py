"""`record`, and scans of what it wrote."""

import json
import shutil
import signal
import time
from pathlib import Path

import onnx
from onnx import numpy_helper

from ortmatrix.collect.program.calls import EvenSelection
from support import MIDDLE, NEW, PAD_THEN_POOL, RELU, finish, save, start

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
    assert relu["measurements"][0]["inputs"]["samples"] == 8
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
