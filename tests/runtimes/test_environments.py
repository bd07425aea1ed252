"""An environment holds the release that it is named for, whatever surrounds it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import MIDDLE, OLD, RELU, ROOT, save

# With no run, no baseline is built.
JSON = ("--format", "json", "--no-sweep", "--no-run")


def test_the_pins_of_a_project_that_holds_ortmatrix_reach_no_build(pythons, own_cache):
    Path("pyproject.toml").write_text(
        f'[tool.uv]\noverride-dependencies = ["onnxruntime=={MIDDLE}"]'
    )
    for folder in ("harness", "probes", "matrix"):
        shutil.copytree(ROOT / folder, Path(".venv", folder))
    command = [sys.executable, "-m", "ortmatrix", "scan", save(RELU, ir=10), "--runtime", OLD]
    variables = os.environ | {"PYTHONPATH": str(Path(".venv/harness").absolute())}
    ended = subprocess.run([*command, *JSON], env=variables, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "IR 10 is too new" in ended.stdout


@pytest.mark.parametrize(
    "pin",
    [
        f'override-dependencies = ["onnxruntime=={MIDDLE}"]',
        f'constraint-dependencies = ["onnxruntime>={MIDDLE}"]',
    ],
)
def test_nor_do_those_of_the_users_own_settings(ortmatrix, pythons, own_cache, monkeypatch, pin):
    Path("uv.toml").write_text(pin)
    monkeypatch.setenv("UV_CONFIG_FILE", str(Path("uv.toml").absolute()))
    result = ortmatrix("scan", save(RELU, ir=10), "--runtime", OLD, *JSON)
    assert result.code == 1
    assert result.verdicts == ["load_failed"]


def test_a_stored_environment_that_holds_another_release_is_not_used(ortmatrix, pythons, own_cache):
    ortmatrix("scan", save(RELU, ir=10), "--runtime", MIDDLE, *JSON)
    [folder] = own_cache.glob(f"*/environments/*{MIDDLE}*")
    folder.rename(str(folder).replace(MIDDLE, OLD))
    assert ortmatrix("scan", "model.onnx", "--runtime", OLD, *JSON).verdicts == ["load_failed"]
