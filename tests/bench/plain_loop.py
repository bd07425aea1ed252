"""The sweep with no tricks: whole stamped copies, written once, on one runtime after another.

    python plain_loop.py MODEL LAST_OPSET PYTHON [PYTHON ...]

Prints, for each interpreter, the opsets that open.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

CHILD = """
import json, sys, onnxruntime
opened = []
for opset in range(1, int(sys.argv[2]) + 1):
    try:
        path = f"{sys.argv[1]}/{opset}.onnx"
        onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        opened.append(opset)
    except Exception:
        pass
print(json.dumps(opened))
"""


def main(path, last, *pythons):
    model = onnx.load(path)
    imports = [entry for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    imports = imports or [model.opset_import.add()]
    with tempfile.TemporaryDirectory() as folder:
        for opset in range(1, int(last) + 1):
            for entry in imports:
                entry.version = opset
            Path(folder, f"{opset}.onnx").write_bytes(model.SerializeToString())
        commands = ([python, "-I", "-c", CHILD, folder, last] for python in pythons)
        printed = [subprocess.check_output(c, stderr=subprocess.DEVNULL) for c in commands]
    print(json.dumps([json.loads(text.splitlines()[-1]) for text in printed]))


if __name__ == "__main__":
    main(*sys.argv[1:])
