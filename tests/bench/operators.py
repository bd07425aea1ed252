"""`fix --target 1.16` over ONNX's own operator tests: `nox -s bench -- operators [all]`.

A test counts if it passes on 1.32 and does not load on 1.16. Without `all`, each operator's first
is taken. Every copy is then run directly on 1.16, against the test's own expected outputs.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from timing import ORTMATRIX, prepared

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select
from ortmatrix.workspace.machine import usable_cores

OLD, NEW = "1.16.3", "1.32.0"


def stored(value):
    """Raises TypeError for a type that onnxruntime cannot take from NumPy."""
    if value is None or isinstance(value, list):
        return value and [stored(item) for item in value]
    array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    array = np.asarray(array)
    if array.dtype.isbuiltin != 1:
        raise TypeError(array.dtype)
    return array.reshape(-1).tolist(), array.dtype.str, array.shape


def write_case(case, folder):
    inputs, outputs = map(list, case.data_sets[0])
    data = pickle.dumps(stored([inputs, outputs]), protocol=4)
    (folder / "test_data_set_0").mkdir(parents=True)
    (folder / "data.pickle").write_bytes(data)
    onnx.save(case.model, folder / "model.onnx")
    for number, (value, port) in enumerate(zip(inputs, case.model.graph.input, strict=True)):
        writers = {"sequence_type": "from_list", "optional_type": "from_optional"}
        writer = getattr(
            onnx.numpy_helper, writers.get(port.type.WhichOneof("value"), "from_array")
        )
        proto = value if isinstance(value, onnx.TensorProto) else writer(value, port.name)
        (folder / f"test_data_set_0/input_{number}.pb").write_bytes(proto.SerializeToString())


def cases_in(top):
    """Each test's folder, with its operator."""
    with warnings.catch_warnings(action="ignore"):
        cases = sorted(collect_testcases(None), key=lambda case: case.name)
    for case in cases:
        if len(case.model.graph.node) == 1 and "_expanded" not in case.name:
            try:
                write_case(case, top / case.name)
            except TypeError:
                continue
            yield top / case.name, case.model.graph.node[0].op_type


def run_directly(python, name, folders):
    """A crash costs the one case."""
    script, found = Path(__file__).with_name("run_cases.py"), []
    while len(found) < len(folders):
        ended = subprocess.run(
            [python, "-I", script, name, *folders[len(found) :]], capture_output=True, text=True
        )
        found += ended.stdout.split() + (["crashed"] if ended.returncode else [])
    return dict(zip(folders, found, strict=False))


def fix(folder):
    flags = ["--target", OLD, "-o", "fixed.onnx", "--inputs", "test_data_set_0", "--format", "json"]
    ended = subprocess.run(
        [*ORTMATRIX, "fix", "model.onnx", *flags], cwd=folder, capture_output=True, text=True
    )
    return json.loads(ended.stdout) if ended.stdout else {"out": None, "remaining": [ended.stderr]}


def main(which="first"):
    with open_environments() as environments:
        ready = prepared(environments, select(f"{OLD},{NEW}", environments.catalogue))
    old, new = (environment.launcher.command[0] for environment in ready)
    with tempfile.TemporaryDirectory() as top, ThreadPoolExecutor(usable_cores()) as pool:
        operators = dict(cases_in(Path(top)))
        on_old, on_new = (
            run_directly(python, "model.onnx", list(operators)) for python in (old, new)
        )
        folders = [f for f in operators if (on_old[f], on_new[f]) == ("refused", "right")]
        if which == "first":
            folders = sorted({operators[folder]: folder for folder in reversed(folders)}.values())
        answers = dict(zip(folders, pool.map(fix, folders), strict=True))
        outcomes = run_directly(old, "fixed.onnx", [f for f in folders if answers[f]["out"]])
    for folder in (folder for folder in folders if outcomes.get(folder) != "right"):
        print(folder.name, outcomes.get(folder, "not fixed:"), *answers[folder]["remaining"])
    tally = Counter(outcomes.values())
    wrong = len(outcomes) - tally["right"]
    print(
        f"{tally['right']} of {len(folders)} fixed ({tally['right'] / len(folders):.0%}); {wrong} wrong"
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
