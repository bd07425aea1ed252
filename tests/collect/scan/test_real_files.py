import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import (
    FOREST,
    MIDDLE,
    NEW,
    OLD,
    RELU,
    ROOT,
    contents,
    hub_layout,
    model,
    normal,
    save,
    two_layers,
)

FUNCTION = """g (float[3] x) => (float[3] y) { y = lab.Twice(x) }
<domain: "lab", opset_import: ["" : 13]> Twice (a) => (b) { b = Add(a, a) }"""
BRANCHES = """g (bool c, float[N, 32] x) => (float[N, 32] y) {
    y = If(c) <then_branch = t () => (float[N, 32] a) { a = MatMul(x, w) },
               else_branch = e () => (float[N, 32] b) { b = Neg(x) }>
}"""
OLD_STYLE = "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"


def weights_in_a_branch():
    proto = model(BRANCHES)
    weight = onnx.numpy_helper.from_array(np.eye(32, dtype=np.float32), "w")
    proto.graph.node[0].attribute[0].g.initializer.append(weight)
    return proto


def convolution():
    """Some releases can reorder external weights only for a model that has a path."""
    conv = """g (float[1, 16, 4, 4] x) => (float[1, 16, 2, 2] y) { y = Conv(x, w) }"""
    return model(conv, weights={"w": normal(16, 16, 3, 3)})


def long_split():
    """Its sizes are a large tensor, and a runtime reads them as it infers shapes."""
    outputs = ", ".join(f"p{index}" for index in range(130))
    graph = f"g (float[130] x) => (float[1] y) {{ {outputs} = Split(x, sizes) y = Relu(p0) }}"
    return model(graph, weights={"sizes": np.ones(130, np.int64)})


@pytest.mark.parametrize(
    "make",
    [
        lambda: save(two_layers(), "모델 폴더/my model.onnx"),
        lambda: save(two_layers(), "모델 폴더/my model.onnx", external=True),
        lambda: save(weights_in_a_branch(), "m/model.onnx"),
        lambda: save(convolution(), "m/model.onnx", external=True),
        lambda: save(long_split(), "m/model.onnx"),
        lambda: save(FUNCTION, "m/model.onnx", imports='"lab" : 1'),
        lambda: save(RELU, "m/model.onnx", opset=None, imports='"ai.onnx" : 13'),
        lambda: save(FOREST, "m/model.onnx", opset=None),
        lambda: save(OLD_STYLE, "m/model.onnx", ir=3, opset=7),
    ],
)
def test_the_sweep_equals_the_plain_loop_and_leaves_the_folder_alone(scan, pythons, make):
    path = make()
    before = contents(path.parent)
    result = scan(path, f"{OLD},{MIDDLE},{NEW}", sweep=True)
    assert result.verdicts == ["ok", "ok", "ok"]
    loop = [sys.executable, ROOT / "tests/bench/plain_loop.py", path, "27"]
    plain = json.loads(
        subprocess.check_output([*loop, pythons[OLD], pythons[MIDDLE], pythons[NEW]])
    )
    assert [[n for n in row["scan"]["ok"] if n <= 27] for row in result.json["runtimes"]] == plain
    assert contents(path.parent) == before


def test_a_hugging_face_cache_works_and_the_sweep_lowers_a_refused_ir(scan):
    result = scan(hub_layout(two_layers(ir=10)), f"{OLD},{NEW}", sweep=True)
    assert result.verdicts == ["load_failed", "ok"]
    sweeps = [(row["scan"]["ir_version"], row["scan"]["min_ok"]) for row in result.json["runtimes"]]
    assert sweeps == [(9, 6), (10, 6)]
    assert [file["location"] for file in result.json["model"]["weights"]] == ["model.onnx.data"]


def test_an_ort_file_loads_and_runs_with_no_sweep(scan, pythons):
    script = (
        "import onnxruntime as ort; o = ort.SessionOptions(); o.optimized_model_filepath = 'm.ort';"
        "ort.InferenceSession('model.onnx', o, providers=['CPUExecutionProvider'])"
    )
    save("g (float[4] x) => (uint8[4] y) { y, s, z = DynamicQuantizeLinear(x) }")
    subprocess.run([pythons[OLD], "-c", script], check=True)
    result = scan("m.ort", OLD, sweep=True)
    assert result.verdicts == ["ok"]
    assert result.rows[OLD]["scan"] is None
    assert result.json["measurements"][0]["tolerance"] == 0.15


def test_two_models_of_one_name_get_a_folder_each(ortmatrix, pythons):
    paths = save(RELU, "a/model.onnx"), save(RELU, "b/model.onnx", ir=10)
    result = ortmatrix("scan", *paths, "--runtime", OLD, "--format", "json")
    assert result.code == 1
    assert [json.loads(line)["supported"] for line in result.out.splitlines()] == [
        ">=1.16.3,<1.17",
        None,
    ]
    for folder in ("a-model", "b-model"):
        assert sorted(file.name for file in Path("ortmatrix-report", folder).iterdir()) == [
            "export_report.json", "export_report.md", "inputs.npz", "matrix.html", "matrix.json",
            "matrix.md", "opset_range.json",
        ]  # fmt: skip
