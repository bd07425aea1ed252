"""The web build, Node and execution providers, each installed for real."""

import platform
import shutil
import sys
from pathlib import Path

import pytest

from support import FOREST, NEW, RELU, hub_layout, save, two_layers

needs_node = pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
needs_openvino = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no wheel for this platform"
)
ZIPMAP = """g (float[N, 2] x) => (seq(map(int64, float)) y) {
    y = ai.onnx.ml.ZipMap <classlabels_int64s = [0, 1]> (x)
}"""


@needs_node
def test_the_web_build_loads_sweeps_and_agrees_with_external_weights(scan):
    result = scan(hub_layout(two_layers()), f"{NEW},web:1.22.0", sweep=True)
    assert result.verdicts == ["ok", "ok"]
    assert result.rows["web:1.22.0"]["scan"]["ok"] == list(range(6, 23))
    pins = [pin["requirement"] for pin in result.json["pins"]]
    assert pins == ["onnxruntime>=1.32", '"onnxruntime-web": "1.22.0"']


@needs_node
def test_zipmap_runs_in_python_and_fails_in_javascript(scan):
    result = scan(save(ZIPMAP), f"{NEW},web:1.22.0,node:1.14.0")
    assert result.verdicts == ["ok", "run_failed", "run_failed"]
    assert result.rows["web:1.22.0"]["findings"][0]["op"] == "ZipMap"
    assert result.json["supported"] == ">=1.32"


@needs_node
def test_a_bare_number_still_gives_a_cause(scan):
    [row] = scan(save(RELU, ir=10), "web:1.16.3").json["runtimes"]
    assert row["findings"][0]["cause"] == "ir_too_new"


@needs_node
def test_a_model_is_fixed_for_transformers_js(ortmatrix, pythons):
    path = save(two_layers(ir=10, opset=20), external=True)
    target = ("--target", "transformers.js:2.17.2")
    before = ortmatrix("scan", path, *target, "--no-sweep")
    assert before.code == 1
    assert "IR 10 is too new" in before.words
    fixed = ortmatrix("fix", path, *target, "-o", "out/web.onnx", "--format", "json")
    assert fixed.json["verified_on"] == ["web:1.14.0", "node:1.14.0"]
    assert [file.name for file in Path("out").iterdir()] == ["web.onnx"]


def test_without_node_the_npm_packages_are_unavailable(ortmatrix, own_cache, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = ortmatrix("scan", save(RELU), "--target", "web:1.22")
    assert result.code == 3
    assert "Install Node.js" in result.words


@needs_openvino
def test_openvino_reports_the_nodes_that_it_took(scan):
    graph = "g (float[4] x) => (float[4] y) { r = Relu(x) y = ai.onnx.ml.Binarizer(r) }"
    [row] = scan(save(graph), "openvino:1.24.1").json["runtimes"]
    assert row["verdict"] == "ok"
    assert row["placement"] == {"taken": 1, "total": 2, "fell_back": ["Binarizer"]}


@needs_openvino
def test_a_provider_that_takes_no_node_does_not_work(scan):
    result = scan(save(FOREST), "openvino:1.24.1")
    assert result.code == 1
    assert result.json["runtimes"][0]["findings"][0]["cause"] == "provider"


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="this machine has a GPU")
@pytest.mark.parametrize(
    "flags", [("--provider", "cuda", "--target", NEW), ("--target", "gpu:1.32")]
)
def test_cuda_without_a_gpu_is_unavailable(ortmatrix, pythons, flags):
    result = ortmatrix("scan", save(RELU), *flags, "--format", "json")
    assert result.code == 3
    assert result.verdicts == ["unavailable"]
    assert result.json["runtimes"][0]["provider"] == "CUDAExecutionProvider"
    assert ("Downloading gpu:" in result.err) == ("gpu:1.32" in flags)


def test_a_misspelt_provider_gets_a_suggestion(ortmatrix):
    result = ortmatrix("scan", save(RELU), "--provider", "CUDDAExecutionProvider")
    assert result.code == 2
    assert "Did you mean 'CUDAExecutionProvider'?" in result.words


@needs_node
def test_an_option_that_a_package_cannot_take_is_said_so(scan):
    [row] = scan(save(RELU), "web:1.22.0", "--session", "mem_reuse=false").json["runtimes"]
    assert row["verdict"] == "unavailable"
    assert "no option for mem_reuse" in row["reason"]


@needs_node
def test_float16_inputs_reach_a_build_that_wants_float16array(scan, monkeypatch):
    """Node 24 has that type. Where this Node lacks it, a stand-in of the same width serves."""
    Path("bin").mkdir()
    Path("stand-in.cjs").write_text("globalThis.Float16Array ??= class extends Int16Array {};")
    preloaded = f'exec "{shutil.which("node")}" --require "{Path("stand-in.cjs").absolute()}" "$@"'
    Path("bin/node").write_text(f"#!/bin/sh\n{preloaded}")
    Path("bin/node").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    graph = "g (float16[4] x) => (float[4] y) { y = Cast <to = 1> (x) }"
    assert scan(save(graph), "web:1.18.0", "--no-edges").verdicts == ["ok"]
