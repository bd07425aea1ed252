"""A folder of small models beside its floor: `nox -s bench -- folder`.

The floor is one process for each release, which loads every model and runs the samples that the
scan saved, spread over the cores. It runs no edge sample, repeats none and compares nothing.
A second floor makes every load and run that the scan itself makes, in one process for each release.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from floor import own_work, replayed_seconds
from public_models import WAKE, from_wheel, path_of
from timing import ORTMATRIX, prepared, timed

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.probing.pool import QUICK_LOADS
from ortmatrix.runtimes.probing.process import probe_variables
from ortmatrix.runtimes.selectors import default_runtimes
from ortmatrix.workspace.machine import usable_cores

SMALL = [
    "OCR direction", "Silero VAD", "wake word", "speech embedding", "mel spectrogram",
    "random forest", "gradient boosting", "extra trees",
]  # fmt: skip
WAKE_WORDS = ["hey_mycroft_v0.1.onnx", "weather_v0.1.onnx"]
DIRECT = """
import sys, numpy, onnxruntime
for model, inputs in zip(sys.argv[1::2], sys.argv[2::2]):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, samples = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]), {}
    for key, value in numpy.load(inputs).items():
        sample, _, name = key.partition("/")
        samples.setdefault(sample, {})[name] = value
    for feed in samples.values():
        session.run(None, feed)
"""


def floor_seconds(pythons, pairs):
    def run(python):
        command = [python, "-I", "-c", DIRECT, *pairs]
        subprocess.run(command, env=probe_variables(QUICK_LOADS), capture_output=True, check=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(run, pythons))
    return time.perf_counter() - start


def main(rounds="3"):
    with tempfile.TemporaryDirectory() as top, open_environments(quiet=True) as environments:
        ready = prepared(environments, default_runtimes(environments.catalogue))
        pythons = [environment.launcher.command[0] for environment in ready]
        contents = [Path(path_of(name)).read_bytes() for name in SMALL]
        contents += [from_wheel(WAKE, name) for name in WAKE_WORDS]
        models = [f"{top}/m{number}.onnx" for number in range(len(contents))]
        for model, content in zip(models, contents, strict=True):
            Path(model).write_bytes(content)
        pairs = [p for m in models for p in (m, f"{top}/out/{Path(m).stem}/inputs.npz")]
        scan = [*ORTMATRIX, "scan", *models, "--no-sweep", "--no-cache", "--out", f"{top}/out"]
        scripts = own_work(models, environments)
        times = [
            (
                timed(scan).seconds,
                floor_seconds(pythons, pairs),
                replayed_seconds(scripts, environments.workspace),
            )
            for _ in range(int(rounds))
        ]
    ours, floor, own = map(median, zip(*times, strict=True))
    made = Counter(line["command"] for lines in scripts.values() for line in lines)
    print(f"scan {ours:.1f} s, floor {floor:.1f} s, {ours / floor:.2f} times")
    print(
        f"its own {made['open']} loads and {made['run']} runs {own:.1f} s, {ours / own:.2f} times"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
