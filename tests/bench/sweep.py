"""Scans beside the plain loop and the floor, as ratios in one run.

nox -s bench                          MiniLM, Kokoro and piper, from Hugging Face
nox -s bench -- piper model.onnx      some of those, or files of your own
"""

import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from floor import sweep_seconds
from huggingface_hub import hf_hub_download
from tabulate import tabulate
from timing import ORTMATRIX, prepared, timed

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select

ALL = ">=1.15"
SIX = "1.17,1.20,1.23,1.26,1.29,latest"
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MODELS = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", ALL),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", SIX),
    "piper": ("rhasspy/piper-voices", PIPER, SIX),
}
# The plain loop stops here; the scan goes on to the newest opset that onnx knows.
LAST_OPSET = 27
ROUNDS = 5


def equal_cells(matrix, loop):
    cells = 0
    for row, opened in zip(matrix["runtimes"], loop, strict=True):
        # Where a runtime refuses the IR version, the scan stamps a lower one and the loop does not.
        if row["scan"]["ir_version"] == matrix["model"]["ir_version"]:
            cells += LAST_OPSET
            if [opset for opset in row["scan"]["ok"] if opset <= LAST_OPSET] != opened:
                raise SystemExit(f"On {row['id']}, {row['scan']['ok']} is not {opened}")
    return cells


def compare(name, path, selector, out, environments):
    ready = prepared(
        environments, select(selector, environments.catalogue, all_patches=selector == ALL)
    )
    environments.pool.empty()
    loop = [sys.executable, str(Path(__file__).with_name("plain_loop.py")), path, str(LAST_OPSET)]
    plain = timed([*loop, *(environment.launcher.command[0] for environment in ready)])
    ids = ",".join(environment.deployment.id for environment in ready)
    scan = [*ORTMATRIX, "scan", path, "--runtime", ids, "--format", "json", "--out", out]
    works = {
        "the floor": lambda: sweep_seconds(path, ready, environments.workspace),
        "scan --no-run": lambda: checked(timed([*scan, "--no-run", "--no-cache"])),
        "scan": lambda: checked(timed([*scan, "--no-cache"])),
        "scan, cached": lambda: checked(timed(scan)),
    }

    def checked(result):
        if not equal_cells(json.loads(result.stdout), json.loads(plain.stdout)):
            print(f"{name}: no cell could be compared with the plain loop", file=sys.stderr)
        return result.seconds

    rounds = [[work() for work in works.values()] for _ in range(ROUNDS)]
    seconds = dict(zip(works, map(median, zip(*rounds, strict=True)), strict=True))
    for work, taken in {"plain loop": plain.seconds, **seconds}.items():
        yield [name, len(ready), work, taken, plain.seconds / taken, taken / seconds["the floor"]]


def main(*names):
    rows = []
    with tempfile.TemporaryDirectory() as out, open_environments(quiet=True) as environments:
        for name in names or MODELS:
            path = hf_hub_download(*MODELS[name][:2]) if name in MODELS else name
            rows += compare(
                name, path, MODELS[name][2] if name in MODELS else SIX, out, environments
            )
    headers = ["model", "runtimes", "work", "seconds", "x faster than plain", "x the floor"]
    print(tabulate(rows, headers, floatfmt=".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
