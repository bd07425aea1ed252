"""A scan of a slow model, beside one direct load and run on each release: `nox -s bench -- slow`."""

import sys
import tempfile

from huggingface_hub import hf_hub_download
from timing import ORTMATRIX, prepared, timed

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select

FOUR = "1.23,1.25,1.26,1.32"
DIRECT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
saved = numpy.load(sys.argv[2])
first = {}
for key in saved.files:
    first.setdefault(key.rpartition("/")[2], saved[key])
session.run(None, first)
"""


def main():
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx")
    with open_environments() as environments:
        ready = prepared(environments, select(FOUR, environments.catalogue))
    with tempfile.TemporaryDirectory() as out:
        flags = ["--runtime", FOUR, "--no-sweep", "--no-cache", "--out", out]
        scan = timed([*ORTMATRIX, "scan", path, *flags])
        inputs = f"{out}/model_quantized/inputs.npz"
        pythons = (environment.launcher.command[0] for environment in ready)
        direct = sum(
            timed([python, "-I", "-c", DIRECT, path, inputs]).seconds for python in pythons
        )
    ratio = scan.seconds / direct
    print(
        f"int8 Kokoro on {FOUR}: scan {scan.seconds:.1f} s, direct {direct:.1f} s, {ratio:.1f} times"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
