"""onnxruntime's own aarch64 wheels, under a real emulator."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest

from support import NEW, RELU, save

CAST = "g (float[3] x) => (uint8[3] y) { y = Cast <to = 2> (x) }"
needs_emulation = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)


@needs_emulation
def test_an_arm_target_is_measured_on_its_own_cores(ortmatrix, pythons):
    """1.21.0 dies as it is imported on a core without float16 arithmetic."""
    result = ortmatrix("scan", save(RELU), "--target", "android:1.21.0", "--format", "json")
    newer, older = (result.rows[f"1.21.0@{cpu}"] for cpu in ("cortex-a76", "cortex-a72"))
    assert result.code == 1
    assert result.rows["1.21.0"]["verdict"] == "ok"
    assert newer["verdict"] == "ok"
    assert newer["cpu"] == "cortex-a76"
    assert newer["emulated"] is True
    assert newer["scan"] is None
    assert older["verdict"] == "load_failed"
    assert "SIGILL" in older["reason"]
    for name in ("matrix.md", "matrix.html"):
        text = " ".join(Path("ortmatrix-report/model", name).read_text("utf-8").split())
        assert "emulated" in text
        assert "Tested with the Python package" in text
        # This machine's own pin must not pass for the target's.
        assert "This pin is only for Linux x86" in text

    np.savez("in.npz", x=np.array([-1, 2, 3], "f"))
    command = ("explain", save(CAST), "--runtime", "1.21.0@cortex-a76", "--inputs", "in.npz")
    answer = ortmatrix(*command, "--format", "json").json
    assert answer["verdict"] == "differs"
    assert answer["findings"][0]["op"] == "Cast"


@needs_emulation
def test_with_no_emulator_a_target_gets_its_caveat_and_a_selector_is_unavailable(
    ortmatrix, own_cache, monkeypatch
):
    monkeypatch.setenv("ORTMATRIX_CONDA_CHANNEL", Path("no-channel").absolute().as_uri())
    flags = ("--target", f"android:{NEW}", "--runtime", f"{NEW}@neoverse-n1", "--format", "json")
    result = ortmatrix("scan", save(RELU), *flags, "--no-sweep")
    assert result.code == 0
    assert result.verdicts == ["ok", "unavailable"]
    assert "tested on Linux x86_64" in result.json["targets"][0]["caveat"]
    assert "No emulator could be had" in result.rows[f"{NEW}@neoverse-n1"]["reason"]


def test_only_the_cpu_wheel_is_emulated(ortmatrix):
    result = ortmatrix("scan", save(RELU), "--runtime", "web:1.22@cortex-a72", "--format", "json")
    assert result.code == 3
    assert result.verdicts == ["unavailable"]
