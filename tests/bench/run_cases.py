"""Runs ONNX's test cases with onnxruntime and NumPy alone, in any release's own environment.

    python run_cases.py MODEL_NAME FOLDER [FOLDER ...]

Prints a line for each folder: right, wrong, refused (to load), failed (to run), or host (which
lacks a locale).
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime


def restored(value):
    """Arrays are stored as lists, which NumPy 1 and 2 both read."""
    if isinstance(value, tuple):
        items, dtype, shape = value
        return np.array(items, dtype).reshape(shape)
    return [restored(item) for item in value] if isinstance(value, list) else value


def is_right(given, expected):
    if isinstance(expected, list):
        return len(given) == len(expected) and all(map(is_right, given, expected))
    if expected is None or given is None:
        return given is expected
    if (given.shape, given.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(given, expected)
    rtol, atol = (1e-2, 1e-3) if expected.dtype == np.float16 else (1e-3, 1e-5)
    return np.allclose(given, expected, rtol=rtol, atol=atol, equal_nan=True)


def outcome(model):
    inputs, outputs = restored(pickle.loads((model.parent / "data.pickle").read_bytes()))
    try:
        session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    except Exception as error:
        return "host" if "locale" in str(error) else "refused"
    feed = dict(zip((port.name for port in session.get_inputs()), inputs, strict=False))
    try:
        runs = [session.run(None, feed) for _ in range(3)]
    except Exception:
        return "failed"
    return "right" if all(is_right(run, outputs) for run in runs) else "wrong"


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    for folder in sys.argv[2:]:
        print(outcome(Path(folder, sys.argv[1])), flush=True)
