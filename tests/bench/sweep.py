"""`ortmatrix scan --no-run --no-cache` beside the plain loop, in one run.

nox -s bench                          MiniLM, Kokoro and piper, from Hugging Face
nox -s bench -- piper model.onnx      some of those, or files of your own
"""

import json
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from tabulate import tabulate
from timing import timed

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select

SIX = "1.17,1.20,1.23,1.26,1.29,latest"
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
MODELS = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", ">=1.15"),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx", SIX),
    "piper": ("rhasspy/piper-voices", PIPER, SIX),
}
# The plain loop stops here; the scan goes on to the newest opset that onnx knows.
LAST_OPSET = 27


def pythons_for(selector):
    with open_environments() as environments:
        runtimes = select(selector, environments.catalogue)
        environments.prepare_all(runtimes, None)
        return [environments.prepare(runtime).launcher.command[0] for runtime in runtimes]


def compare(name, path, selector, out):
    loop = [sys.executable, str(Path(__file__).with_name("plain_loop.py")), path, str(LAST_OPSET)]
    plain = timed([*loop, *pythons_for(selector)])
    scan = [sys.executable, "-m", "ortmatrix", "scan", path, "--runtime", selector, "--no-run"]
    scan += ["--format", "json", "--out", out]
    ours = sorted((timed([*scan, "--no-cache"]) for _ in range(3)), key=lambda t: t.seconds)[1]
    again = timed(scan)
    matrix, cells = json.loads(ours.stdout), 0
    for row, opened in zip(matrix["runtimes"], json.loads(plain.stdout), strict=True):
        # Where a runtime refuses the IR version, the scan stamps a lower one and the loop does not.
        if row["scan"]["ir_version"] == matrix["model"]["ir_version"]:
            cells += LAST_OPSET
            if [opset for opset in row["scan"]["ok"] if opset <= LAST_OPSET] != opened:
                raise SystemExit(f"{name} on {row['id']}: {row['scan']['ok']} is not {opened}")
    times = [plain.seconds, ours.seconds, plain.seconds / ours.seconds, again.seconds]
    return [name, len(matrix["runtimes"]), cells, *times, plain.largest_mb, ours.largest_mb]


def main(names):
    rows = []
    with tempfile.TemporaryDirectory() as out:
        for name in names or MODELS:
            path = hf_hub_download(*MODELS[name][:2]) if name in MODELS else name
            rows.append(compare(name, path, MODELS[name][2] if name in MODELS else SIX, out))
    headers = ["model", "runtimes", "equal cells", "plain s", "scan s", "ratio", "cached s"]
    print(tabulate(rows, [*headers, "plain peak MB", "scan peak MB"], floatfmt=".1f"))


if __name__ == "__main__":
    main(sys.argv[1:])
