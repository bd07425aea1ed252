"""What `run` costs for each added runtime: `nox -s bench -- program`.

That cost is the time of a run on three releases less that of a run on one, halved.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from public_models import FOLDER
from tabulate import tabulate
from timing import ORTMATRIX, timed

CALLS = 20_000
TINY = f"""
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("tiny.onnx")
for row in np.random.default_rng(0).standard_normal(({CALLS}, 1, 16), "f"):
    session.run(None, {{"x": row}})
"""
PIPE = f"""
import subprocess, sys
echo = "import os\\nwhile data := os.read(0, 64): os.write(1, data)"
other = subprocess.Popen([sys.executable, "-c", echo], stdin=-1, stdout=-1, bufsize=0)
for _ in range({CALLS}):
    other.stdin.write(bytes(64))
    other.stdout.read(64)
"""
OCR = """
from PIL import Image, ImageDraw, ImageFont
from rapidocr import RapidOCR
page = Image.new("RGB", (1240, 1754), "white")
for line in range(30):
    text = f"Line {line + 1}: the quick brown fox jumps over {line * 37 + 2} lazy dogs."
    ImageDraw.Draw(page).text((100, 100 + 50 * line), text, "black", ImageFont.load_default(28))
print(*RapidOCR()(page).txts, sep="\\n")
"""


def ocr_python():
    """Return a Python with rapidocr, whose models come in its wheel."""
    python = FOLDER / "rapidocr" / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "uv", "venv", "-q", python.parents[1]], check=True)
        packages = ["rapidocr", "onnxruntime", "opencv-python-headless"]
        subprocess.run(
            [sys.executable, "-m", "uv", "pip", "install", "-qp", python, *packages], check=True
        )
    return python


def main(turns="3"):
    with tempfile.TemporaryDirectory() as folder:
        graph = "g (float[1, 16] x) => (float[1, 16] y) { h = MatMul(x, w) y = Tanh(h) }"
        tiny = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> {graph}')
        weights = np.random.default_rng(0).standard_normal((16, 16), "f")
        tiny.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        onnx.save(tiny, Path(folder, "tiny.onnx"))
        rows = []
        for name, words, floor in (
            (f"{CALLS:,} tiny calls", [sys.executable, "-c", TINY], [sys.executable, "-c", PIPE]),
            ("OCR of one page", [ocr_python(), "-c", OCR], None),
        ):
            commands = [words, *filter(None, [floor])]
            commands += [
                [*ORTMATRIX, "run", "--runtime", r, "--", *words]
                for r in ("1.20", "1.20,1.24,1.28")
            ]
            timed(commands[-1], folder)
            rounds = [
                [timed(command, folder).seconds for command in commands] for _ in range(int(turns))
            ]
            *direct, one, three = map(statistics.median, zip(*rounds, strict=True))
            added = (three - one) / 2
            rows.append((name, direct[0], sum(direct[1:]) or None, added, added / sum(direct)))
        print(
            tabulate(
                rows,
                ["work", "directly, s", "bare pipe, s", "each runtime, s", "ratio"],
                floatfmt=".2f",
            )
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
