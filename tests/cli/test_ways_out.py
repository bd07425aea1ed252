"""From a failure to its end: the nearest releases, and each command under Next."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortmatrix.collect.nearest import nearest
from support import (
    FOREST,
    MIDDLE,
    NEW,
    NO_DATA_ZERO_POINT,
    OLD,
    PAD_THEN_POOL,
    REGRESSED,
    RELU,
    SCORER,
    TWO_LAYERS,
    model,
    normal,
    save,
    two_layers,
)

pytestmark = pytest.mark.seeks_cures
ERF = "g (double[2] x) => (double[2] y) { y = Erf(x) }"
TRILU = "g (bool[3, 3] x) => (bool[3, 3] y) { y = Trilu(x) }"
FAULTS = {
    "header": (lambda: save(RELU, ir=10), OLD, "fix"),
    "kernel": (lambda: save(TRILU, opset=14), OLD, "fix"),
    "no kernel anywhere": (lambda: save(ERF), NEW, "explain"),
    "optimiser": (lambda: save(PAD_THEN_POOL), MIDDLE, "fix"),
    "values": (lambda: save(FOREST), REGRESSED, "explain"),
    "crash": (lambda: save(NO_DATA_ZERO_POINT), MIDDLE, "fix"),
}
ANY_MODEL = """
    session = ort.InferenceSession('model.onnx', providers=['CPUExecutionProvider'])
    [x] = session.get_inputs()
    kind = {'tensor(float)': 'float32', 'tensor(bool)': 'bool', 'tensor(uint8)': 'uint8'}[x.type]
    session.run(None, {x.name: np.ones([n if isinstance(n, int) else 2 for n in x.shape], kind)})
"""


def followed(ortmatrix, result):
    """Run each Next as it is printed, and return the commands."""
    commands = []
    while found := re.search(r"(?m)^Next +ortmatrix (.*)", result.out):
        assert found[1] not in commands
        commands.append(found[1])
        result = ortmatrix(*shlex.split(found[1]))
        assert result.code == 0, result.out + result.err
        assert not re.search("No fault was found|nothing was written", result.words)
    return [command.split()[0] for command in commands]


@pytest.mark.parametrize("kind", FAULTS)
def test_next_leads_from_a_failing_scan_to_an_end(ortmatrix, pythons, kind):
    make, release, last = FAULTS[kind]
    result = ortmatrix("scan", make(), "--runtime", release, "--no-sweep")
    assert result.code == 1
    assert followed(ortmatrix, result)[-1] == last


@pytest.mark.parametrize("kind", ["header", "optimiser", "values", "crash"])
def test_next_leads_from_a_failing_run_to_an_end(ortmatrix, app, pythons, kind):
    make, release, last = FAULTS[kind]
    make()
    result = ortmatrix("run", "--runtime", release, *app(ANY_MODEL))
    assert result.code == 1
    assert followed(ortmatrix, result)[-1] == last


def test_next_traces_a_caution_and_a_healthy_model_has_none(ortmatrix, pythons):
    scan = ("--runtime", MIDDLE, "--no-sweep")
    path = save(model(SCORER, weights={"w": normal(8)}))
    assert followed(ortmatrix, ortmatrix("scan", path, *scan)) == ["explain"]
    assert followed(ortmatrix, ortmatrix("scan", save(RELU), *scan)) == []


@pytest.mark.seeks_releases
def test_the_nearest_release_on_each_side_is_measured_and_gets_no_row(ortmatrix, pythons):
    result = ortmatrix("scan", save(FOREST), "--target", REGRESSED, "--format", "json")
    [row] = result.json["runtimes"]
    assert (result.code, row["works_on"]) == (1, ["1.25.1", "1.28.0"])
    assert "1.25.1 or 1.28.0" in row["findings"][0]["remedy"]


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_search_finds_the_end_of_a_fault_in_few_steps(faulty, free):
    asked = []
    found = nearest(range(faulty + free), lambda n: asked.append(n) or n >= faulty)
    assert found == (faulty if free else None)
    assert len(set(asked)) == len(asked) <= 12


def test_a_copy_of_an_earlier_result_keeps_its_weights(fix):
    save(two_layers(ir=10), external=True)
    fix("model.onnx", OLD)
    fix("model.onnx", OLD)
    before = Path("out.onnx.data").read_bytes()
    assert sorted(map(str, Path().glob("out.*"))) == ["out.onnx", "out.onnx.data"]
    weights = {"w1": normal(32, 32, seed=5), "w2": normal(32, 32, seed=6)}
    other = save(model(TWO_LAYERS, ir=10, weights=weights), "b.onnx", external=True)
    assert fix(other, OLD).code == 0
    assert Path("out.onnx.data").read_bytes() == before
    assert Path("out.onnx.1.data").read_bytes() == Path("b.onnx.data").read_bytes()


@pytest.mark.parametrize("name", ["./libonnxruntime.so.1.20.1", "onnxruntime.dll"])
def test_a_shared_library_is_not_started_as_a_python(ortmatrix, name):
    Path(name).touch(0o755)
    result = ortmatrix("scan", save(RELU), "--runtime", name)
    assert result.code == 2
    assert "is a shared library" in result.err
    assert "1.20.1" in result.err
