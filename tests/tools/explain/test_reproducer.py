"""The script and the report that go to onnxruntime's maintainers."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import (
    FOREST,
    HOSTILE,
    MIDDLE,
    NEW,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    RELU,
    model,
    normal,
    save,
)


@pytest.fixture
def reproduce(ortmatrix, pythons):
    def run(path, runtime, *flags):
        flags += ("--reproducer", "bug.onnx", "--format", "json")
        return ortmatrix("explain", path, "--runtime", runtime, *flags).json

    return run


def passes(python, script="bug.py"):
    command = [python, "-I", Path(script).absolute()]
    return subprocess.run(command, cwd="/", capture_output=True).returncode == 0


@pytest.mark.seeks_releases
@pytest.mark.parametrize(
    ("graph", "header", "release", "expected"),
    [
        (FOREST, {"ir": 10}, REGRESSED, ["1.25.1", "1.26.0", "1.28.0"]),
        (NO_DATA_ZERO_POINT, {}, MIDDLE, [None, "1.15.0", "1.22.0"]),
        (RELU, {"ir": 10}, OLD, [None, "1.15.0", "1.18.0"]),
    ],
)
def test_the_script_fails_on_the_faulty_release_alone(
    reproduce, pythons, graph, header, release, expected
):
    answer = reproduce(save(graph, **header), release)
    assert (passes(pythons[release]), passes(pythons[NEW])) == (False, True)
    assert [answer[key] for key in ("last_good", "first_bad", "fixed_in")] == expected
    assert answer["reproducer"]["holds_weights"] == (graph == FOREST)
    report = Path("bug.md").read_text()
    assert Path("bug.py").read_text() in report
    assert f"onnxruntime {release}" in report
    assert str(Path.home()) not in report


def test_weights_and_data_are_replaced_where_the_fault_does_not_need_them(reproduce):
    graph = """g (float[1, 3, 2] x) => (float[1, 3, 2] y) { y = LayerNormalization <axis = 1> (x, gain) }"""
    gain, secret = normal(1, 3, 1), np.full((1, 3, 2), 123.25, np.float32)
    np.savez("in.npz", x=secret)
    path = save(model(graph, opset=17, weights={"gain": gain}))
    made = reproduce(path, MIDDLE, "--inputs", "in.npz")["reproducer"]
    assert (made["holds_weights"], made["holds_data"]) == (False, False)
    assert gain.tobytes() not in Path("bug.onnx").read_bytes()
    assert not (np.load(made["inputs"])["x"] == secret).any()


def test_the_users_files_are_kept_and_a_models_names_stay_text(reproduce, pythons):
    proto = model(PAD_THEN_POOL)
    proto.graph.node[-2].output[0] = proto.graph.node[-1].input[0] = HOSTILE.replace("/", "")
    for name in ("bug.py", "bug.md"):
        Path(name).write_text("mine")
    made = reproduce(save(proto), MIDDLE)["reproducer"]
    assert [Path(name).read_text() for name in ("bug.py", "bug.md")] == ["mine"] * 2
    assert [passes(pythons[one], made["script"]) for one in (MIDDLE, NEW)] == [False, True]
    assert "\x1b" not in Path(made["report"]).read_text()
