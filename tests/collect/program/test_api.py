"""What real libraries use gives a program the same answers on another runtime."""

import os
from pathlib import Path

import pytest

from support import FOREST, FOREVER, MIDDLE, NEW, OLD, RELU, model, save, two_layers

REPORT = Path("ortmatrix-report/app")
ENGINE = "triton:24.10"
ZIPPED = """g (map(string, float) features, string[N] words, seq(float[2]) parts) => (seq(map(int64, float)) scores, string[N] same, seq(float[2]) more) {
    row = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b"]> (features)
    scores = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 7]> (row)
    same = Identity(words)
    first = ConcatFromSequence <axis = 0> (parts)
    more = SequenceInsert(parts, first)
}"""
EVERYTHING = """
    import multiprocessing, subprocess, threading
    x = np.arange(6, dtype='f').reshape(2, 3) - 2

    class Mine(ort.InferenceSession):
        def twice(self):
            return self.run(['y'], {'x': x.tolist()})[0] * 2

    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.enable_cpu_mem_arena, options.log_severity_level = False, 3
    options.add_session_config_entry('session.disable_prepacking', '1')
    s = Mine(open('relu.onnx', 'rb').read(), options, providers=['CPUExecutionProvider'])
    print(s.twice(), isinstance(s, ort.InferenceSession), s.get_providers())
    print([(v.name, v.type, v.shape) for v in s.get_inputs() + s.get_outputs()], s.get_modelmeta().custom_metadata_map)
    stop = ort.RunOptions()
    stop.add_run_config_entry('memory.enable_memory_arena_shrinkage', '')
    s.run(None, {'x': x}, stop)[0][0] = 9
    stop.terminate = True
    try: s.run(None, {'x': x}, stop)
    except Exception as error: print(type(error).__name__)

    value = ort.OrtValue.ortvalue_from_numpy(x)
    print(s.run(None, {'x': value}), s.run_with_ort_values(None, {'x': value})[0].numpy())
    binding, out = s.io_binding(), np.zeros((2, 3), 'f')
    binding.bind_cpu_input('x', x)
    binding.bind_output('y')
    s.run_with_iobinding(binding)
    print(binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy())
    binding.bind_input('x', 'cpu', 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output('y', 'cpu', 0, np.float32, out.shape, out.ctypes.data)
    x += 1
    s.run_with_iobinding(binding)
    own = ort.OrtValue.ortvalue_from_shape_and_type((2, 3), np.float32)
    binding.bind_ortvalue_input('x', value)
    binding.bind_ortvalue_output('y', own)
    s.run_with_iobinding(binding)
    print(out, own.numpy())

    feed = {'features': {'a': 0.5, 'b': 2.0}, 'words': ['né', '모델'], 'parts': [np.ones(2, 'f')]}
    print(ort.InferenceSession('zipped.onnx').run(None, feed))
    print(ort.InferenceSession('layers.onnx').run(None, {'x': np.ones((1, 32), 'f')})[0].round(2))
    print(isinstance(s.get_inputs()[0], ort.NodeArg))
    square = np.arange(9, dtype='f').reshape(3, 3)
    binding = s.io_binding()
    binding.bind_cpu_input('x', square.T)
    binding.bind_output('y')
    square[:] = 7
    s.run_with_iobinding(binding)
    print(binding.copy_outputs_to_cpu())
    options.intra_op_num_threads = -1
    print(ort.InferenceSession('zipped.onnx', options).run(['same'], feed | {'words': np.array([b'a'], object)}))
    drawn = []
    for seed in (1, 2):
        ort.set_seed(seed)
        drawn.append(ort.InferenceSession('random.onnx').run(None, {'x': x})[0])
    assert (drawn[0] != drawn[1]).any()
    save = open('relu.onnx', 'rb').read()
    with open('temporary.onnx', 'wb') as file: file.write(save)
    gone = ort.InferenceSession('temporary.onnx')
    os.remove('temporary.onnx')
    print(gone.run(None, {'x': x}), sys.mine, flush=True)

    workers = [kind(target=s.twice) for kind in (multiprocessing.get_context('fork').Process, threading.Thread) for _ in range(2)]
    for worker in workers: worker.start()
    for worker in workers: worker.join()
    child = "import onnxruntime; print(onnxruntime.InferenceSession('relu.onnx').run(None, {'x': [[1, -2, 3]]}))"
    subprocess.run([sys.executable, '-c', child], check=True)
"""


@pytest.mark.parametrize(("own", "other"), [(NEW, ENGINE), (OLD, ENGINE), (NEW, MIDDLE)])
def test_a_program_prints_the_same_through_another_runtime(run, pythons, monkeypatch, own, other):
    relu = model(RELU)
    relu.metadata_props.add(key="labels", value="a\nb")
    save(relu, "relu.onnx")
    save(RELU.replace("Relu", "RandomNormalLike"), "random.onnx")
    save(ZIPPED, "zipped.onnx")
    save(two_layers(), "layers.onnx", external=True)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.mine = 'mine'")
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("site"))
    result = run(EVERYTHING, other, python=pythons[own])
    [(release, row)] = result.rows.items()
    assert (row["verdict"], row["calls"]) == ("ok", 19), row["reason"]
    assert result.json["models"][0]["session"] == {
        "optimization": "basic", "cpu_mem_arena": False, "session.disable_prepacking": "1",
    }  # fmt: skip
    theirs, ours = (
        (REPORT / name / "stdout.txt").read_text("utf-8") for name in ("baseline", release)
    )
    assert ours == theirs
    assert "mine" in ours


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("options.add_free_dimension_override_by_name('N', 1)\ns = new()", "SessionOptions.add_free_dimension_override_by_name"),
        ("options.optimized_model_filepath = 'optimised.onnx'\ns = new()", "SessionOptions.optimized_model_filepath"),
        ("s = new()\ntry: s.end_profiling()\nexcept Exception: pass", "InferenceSession.end_profiling"),
    ],
)  # fmt: skip
def test_what_cannot_be_passed_on_is_unavailable_by_name(run, code, name):
    save(RELU)
    start = "options = ort.SessionOptions()\nnew = lambda: ort.InferenceSession('model.onnx', options)\n"
    result = run(start + code + "\ns.run(None, {'x': [[1, 2, 3]]})", ENGINE)
    assert (result.code, result.verdicts) == (3, ["unavailable"])
    assert name in result.json["runtimes"][0]["reason"]


def test_a_program_runs_on_webassembly(run):
    save(FOREST)
    code = """
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        s = ort.InferenceSession('model.onnx', options)
        print(s.get_inputs()[0].type, s.run(['label'], {'x': np.arange(50000, dtype='f').reshape(-1, 1)})[0].sum())
    """
    assert run(code, "web:1.22").verdicts == ["ok"]
    assert (REPORT / "web-1.22.0/stdout.txt").read_text() == (
        REPORT / "baseline/stdout.txt"
    ).read_text()


def test_a_call_that_the_program_cancels_is_no_failure(run):
    save(FOREVER.replace("Neg(v)", "Identity(v)"))
    save(RELU, "relu.onnx")
    code = """
        import threading
        endless, options = ort.InferenceSession('model.onnx'), ort.RunOptions()
        threading.Timer(0.3, setattr, (options, 'terminate', True)).start()
        try: endless.run(None, {'x': np.ones(2, 'f')}, options)
        except Exception: ort.InferenceSession('relu.onnx').run(None, {'x': [[1, 2, 3]]})
    """
    on_engine, on_package = run(code, MIDDLE, "--target", ENGINE).json["runtimes"]
    assert on_package["verdict"] == "ok"
    assert on_engine["verdict"] == "ok" or "RunOptions.terminate" in on_engine["reason"]
