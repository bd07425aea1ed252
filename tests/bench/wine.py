"""The commands as a Windows user types them, under Wine: `nox -s wine [-- TRIAL ...]`.

It needs Linux x86-64 with wine, micromamba and GNU ld, and keeps all else in the user's cache.
A pass says little about what Wine does its own way, such as consoles, locks and process trees.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import onnx
import onnx.parser
import platformdirs

CHECKOUT = Path(__file__).resolve().parents[2]
FOLDER = platformdirs.user_cache_path("ortmatrix-bench") / "wine"
PREFIX, PYTHON, VENV = FOLDER / "prefix", FOLDER / "python", FOLDER / "venv"
PROJECT = FOLDER / "my pröject"
SECONDS = 600
GELU = """
<ir_version: 9, opset_import: ["" : 20]>
gelu (float[N, 4] x) => (float[N, 4] y) { y = Gelu(x) }
"""
APP = """
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("gelu.onnx")
for value in range(3):
    (y,) = session.run(None, {"x": np.full((2, 4), value, "f")})
assert abs(y - 1.9545).max() < 1e-3
print(onnxruntime.__version__)
"""


def on_windows(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def wine(*words: str | Path, code: int = 0) -> str:
    """Run a command as in an activated environment, and return its answer or its error."""
    variables = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    variables |= {
        "ORT_DISABLE_TELEMETRY": "1",
        "ORTMATRIX_CACHE": r"C:\ortmatrix",
        "WINEPREFIX": str(PREFIX),
        "WINEPATH": on_windows(VENV / "Scripts"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase=n,b",
    }
    # Pipes, since under Wine Python does not start with a Linux file as its output.
    ended = subprocess.run(
        ["wine", *words],
        cwd=PROJECT,
        env=variables,
        timeout=SECONDS,
        input=b"",
        capture_output=True,
    )
    said, errors = (text.decode("cp1252", "replace") for text in (ended.stdout, ended.stderr))
    assert ended.returncode == code, f"{words}: {ended.returncode}\n{said}\n{errors}"
    return errors if code == 2 else said


def fill_gaps_of_wine() -> None:
    """Give Wine 8 two things that every Windows 10 has."""
    system = PREFIX / "drive_c" / "windows" / "system32"
    # NumPy 2 calls crealf, which Wine's C runtime lacks. Microsoft's comes with Python.
    shutil.copyfile(PYTHON / "ucrtbase.dll", system / "ucrtbase.dll")
    # uv imports ProcessPrng. This library only forwards that name to RtlGenRandom.
    if not (library := system / "bcryptprimitives.dll").exists():
        exports = FOLDER / "bcryptprimitives.def"
        exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
        link = ["ld", "-m", "i386pep", "--shared", "-e", "0", "-o", library, exports]
        subprocess.run(link, check=True)


def set_up() -> None:
    if missing := [name for name in ("wine", "micromamba", "ld") if not shutil.which(name)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir(parents=True)
    if not (VENV / "Scripts" / "uv.exe").exists():
        shutil.rmtree(PYTHON, ignore_errors=True)
        # Releases up to 1.16 have no wheel for a later Python.
        create = ["micromamba", "create", "-y", "-q", "--platform", "win-64", "-p", PYTHON]
        subprocess.run(
            [*create, "--override-channels", "-c", "conda-forge", "python=3.11"], check=True
        )
        # pip is put in lib, which Wine would confuse with Lib.
        shutil.rmtree(PYTHON / "lib", ignore_errors=True)
        wine("winecfg", "-v", "win10")
        fill_gaps_of_wine()
        wine(PYTHON / "python.exe", "-m", "venv", on_windows(VENV))
        wine("python", "-m", "pip", "install", "uv")
    python = on_windows(VENV / "Scripts" / "python.exe")
    install = ["pip", "install", "--python", python, "--reinstall-package", "ortmatrix"]
    wine("uv", *install, on_windows(CHECKOUT))
    onnx.save(onnx.parser.parse_model(GELU), PROJECT / "gelu.onnx")
    (PROJECT / "app.py").write_text(APP)


def modelmeta() -> None:
    def ask(*words: str) -> dict:
        return json.loads(wine("modelmeta", *words))

    info = ask("info", "gelu.onnx")
    assert (info["nodes"], info["runtime_inputs"]) == (["Gelu"], ["x"]), info
    assert ask("check", "gelu.onnx")["full_check"] == "ok"
    assert ask("load", "gelu.onnx")["load"] == "ok"
    assert ask("stamp", "gelu.onnx", "19", "9", "stamped.onnx")["opset"] == 19
    assert ask("load", "stamped.onnx")["load"] == "error"
    assert ask("scan", "gelu.onnx")["min_ok"] == 20
    assert ask("report", "gelu.onnx", "--out", "hand-over")["min_ok_opset"] == 20
    assert (PROJECT / "hand-over" / "export_report.md").read_text("utf-8")


def scan() -> None:
    said = wine("ortmatrix", "scan", "gelu.onnx", "--runtime", "1.20,1.24")
    print(said)
    assert "works on both runtimes" in said


def fix() -> None:
    print(wine("ortmatrix", "scan", "gelu.onnx", "--target", "1.16", code=1))
    print(wine("ortmatrix", "fix", "gelu.onnx", "--target", "1.16", "-o", "fixed.onnx"))
    assert onnx.load(PROJECT / "fixed.onnx").opset_import[0].version < 20
    wine("ortmatrix", "scan", "fixed.onnx", "--target", "1.16")


def run() -> None:
    print(wine("ortmatrix", "run", "--runtime", "1.20", "--", "python", "app.py"))
    printed = [log.read_text().strip() for log in PROJECT.rglob("stdout.txt")]
    assert "1.20.1" in printed, printed
    (PROJECT / "fails.cmd").write_text('@python -c "import os, sys; sys.exit(os.getcwd())"\r\n')
    said = wine("ortmatrix", "run", "--runtime", "1.20", "--", "fails", code=2)
    assert PROJECT.name in said, said


TRIALS = {trial.__name__: trial for trial in (modelmeta, scan, fix, run)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TRIALS):
        sys.exit(f"No trial is named {', '.join(unknown)}. There are: {', '.join(TRIALS)}.")
    set_up()
    for name in sys.argv[1:] or TRIALS:
        started = time.monotonic()
        TRIALS[name]()
        print(f"{name}: passed in {time.monotonic() - started:.0f} s", flush=True)
