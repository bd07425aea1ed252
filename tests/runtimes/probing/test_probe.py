import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.probing.process import KilledError
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.runtimes.selectors import select_one
from support import DIVIDES_BY_ZERO, NEW, OLD, ROOT, contents, save, two_layers


def alone(python, *arguments):
    shutil.copy(ROOT / "probes" / "probe.py", "probe.py")
    return json.loads(subprocess.check_output([python, "-I", "probe.py", *map(str, arguments)]))


def test_copied_alone_it_scans_a_model_with_external_weights(pythons):
    path = save(two_layers(), "folder/model.onnx", external=True)
    before = contents("folder")
    assert alone(pythons[OLD], "scan", path)["ok"] == list(range(6, 20))
    assert contents("folder") == before


def test_copied_alone_it_survives_a_crash(pythons):
    path = save(DIVIDES_BY_ZERO)
    assert alone(pythons[OLD], "load", path)["error_type"] == "Crash"
    assert alone(pythons[NEW], "load", path)["error_type"] != "Crash"


@pytest.mark.parametrize(
    "name", ["FLOAT", "BOOL", "INT64", "FLOAT16", "BFLOAT16", "FLOAT8E5M2", "INT4", "COMPLEX64"]
)
@pytest.mark.parametrize("shape", [(), (0, 2), (3,)])
def test_values_come_back_from_their_file_as_they_went_in(name, shape):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name))
    array = np.ones(shape, np.float32).astype(dtype)
    sample = Values.write(Path("b"), {"x": array, "list": [array, {"k": 1.5}], "none": None})
    assert sample["x"].dtype == dtype
    assert sample["x"].shape == shape
    assert sample["x"].tolist() == sample["list"][0].tolist() == array.tolist()
    assert sample["list"][1] == {"k": 1.5}
    assert sample["none"] is None


def test_a_large_call_to_a_dead_probe_does_not_hang(pythons):
    with open_environments(quiet=True) as environments:
        environment = environments.prepare(select_one(NEW, environments.catalogue))
        probe = environments.pool.start(environment.launcher)
        probe.ask("describe", 60)
        os.kill(probe._process.pid, signal.SIGKILL)
        with pytest.raises(KilledError):
            probe.exchange(b"{}\n", bytes(1 << 22), 60)
