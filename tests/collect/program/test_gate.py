"""A program goes through the same gate as a model."""

from pathlib import Path

from support import MIDDLE, NEW, OLD, PAD_THEN_POOL, RELU, save

POOL = "ort.InferenceSession('pool.onnx').run(None, {'x': np.ones((1, 1, 3, 3), 'f')})\n"
RELU_CALL = "ort.InferenceSession('relu.onnx').run(None, {'x': np.ones((1, 3), 'f')})\n"
# Older releases pad an input that is too short with whatever lies beside it in memory.
REFLECT = """g (float[n, 2, t] x) => (float[n, 2, ?] y) <int64[6] p = {0, 0, 4, 0, 0, 4}> {
    a = Neg(x) y = Pad <mode = "reflect"> (a, p)
}"""


def configure(text):
    Path("pyproject.toml").write_text(f"[tool.ortmatrix]\n{text}")


def test_a_models_own_targets_are_the_programs(ortmatrix, app, pythons):
    save(PAD_THEN_POOL, "pool.onnx")
    configure(f"model.'pool.onnx'.targets = ['{MIDDLE}']")
    result = ortmatrix("run", "--format", "json", *app(POOL))
    assert (result.code, list(result.rows)) == (1, [MIDDLE])


def test_an_accepted_refusal_does_not_hide_the_exit_code(run):
    save(RELU, "relu.onnx", ir=10)
    configure("accept = [{runtime = '1.16', model = 'relu.onnx', reason = 'It falls back.'}]")
    catching = f"try: {RELU_CALL}except Exception: sys.exit(%d)"
    assert [run(catching % code, OLD).code for code in (0, 1)] == [0, 1]


def test_a_call_that_the_baseline_refuses_gets_the_caution_of_a_scan(run):
    save(REFLECT)
    code = """
        session = ort.InferenceSession('model.onnx')
        for length in (20, 30, 1):
            try: session.run(None, {'x': np.arange(2 * length, dtype='f').reshape(1, 2, -1) + length})
            except Exception: pass
    """
    [caution] = run(code, f"{OLD},{MIDDLE}").rows[MIDDLE]["cautions"]
    assert caution["kind"] == "edge_input"
    assert "the baseline refuses such inputs" in caution["summary"].lower()


def test_the_results_of_two_programs_are_not_merged(ortmatrix, app, pythons):
    save(RELU, "relu.onnx")
    for argument in "ab":
        ortmatrix("run", "--runtime", NEW, "--out", argument, *app(RELU_CALL), argument)
    result = ortmatrix("report", "a/app/matrix.json", "b/app/matrix.json")
    assert result.code == 2
    assert "different programs" in result.words
