import base64
import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from support import NEW, RELU, normal, save

X = np.array([[-1, 0.5, 2]], np.float32)
Y = np.maximum(X, 0)


def as_npz(name, key, array):
    np.savez(name, **{key: array})
    return f"{name}.npz"


def as_npy(name, key, array):
    np.save(name, array.astype(np.float64))
    return f"{name}.npy"


def as_json(name, key, array):
    Path(name).write_text(json.dumps({key: array.tolist()}), encoding="utf-16")
    return name


def as_polygraphy(name, key, array):
    np.save(buffer := io.BytesIO(), array)
    value = {"array": base64.b64encode(buffer.getvalue()).decode(), "polygraphy_class": "ndarray"}
    Path(name).write_text(json.dumps([{key: value}]))
    return name


def as_data_set(name, key, array):
    folder = Path("sets/test_data_set_0")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}_0.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())
    return folder.parent


@pytest.mark.parametrize("write", [as_npz, as_npy, as_json, as_polygraphy, as_data_set])
def test_each_format_serves_as_inputs_and_as_expected_outputs(scan, write):
    path, inputs = save(RELU), write("input", "x", X)
    same = scan(path, NEW, "--inputs", inputs, "--expect", write("output", "y", Y))
    assert same.verdicts == ["ok"]
    assert ("from float64 to float32" in same.out) == (write is as_npy)
    other = scan(path, NEW, "--inputs", inputs, "--expect", write("output", "y", Y + 1))
    assert other.code == 1
    assert other.verdicts == ["differs"]


LOOKUP = "g (int64[N] ids, uint8[2] pixels) => (float[N, 4] y) { y = Gather(table, ids) }"


@pytest.mark.parametrize(
    ("change", "expected", "given"),
    [
        ({"ids": None, "idz": [1]}, "expected ids, pixels", "given pixels, idz"),
        ({"ids": [[1]]}, "expected [N] (rank 1)", "given [1, 1] (rank 2)"),
        ({"pixels": [1, 2, 3]}, "expected [2]", "given [3]"),
        ({"ids": [0, 10]}, "expected 0 to 9", "given 0 to 10"),
        ({"pixels": [1, 300]}, "range 0 to 255", "given 300"),
        ({"ids": [0.5]}, "expected whole numbers", "given 0.5"),
        ({"ids": ["a"]}, "expected INT64", "given strings"),
        ({"ids": [[1], [1, 2]]}, "rows of one length", "ragged"),
    ],
)
def test_data_that_does_not_fit_shows_expected_beside_given(scan, change, expected, given):
    sample = {"ids": [1], "pixels": [1, 2]} | change
    Path("in.json").write_text(json.dumps({k: v for k, v in sample.items() if v}))
    result = scan(save(LOOKUP, weights={"table": normal(10, 4)}), NEW, "--inputs", "in.json")
    assert result.code == 2
    assert expected in result.err
    assert given in result.err


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    "write",
    [
        lambda: np.savez("in.npz", x=np.array([Trap()], object)),
        lambda: Path("in.npz").write_bytes(pickle.dumps(Trap())),
    ],
)
def test_nothing_is_unpickled(scan, write):
    write()
    result = scan(save(RELU), NEW, "--inputs", "in.npz")
    assert result.code == 2
    assert "pickled" in result.err
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("keep", [0, 3, 40, -30])
def test_a_file_cut_short_is_refused(scan, keep):
    file = Path(as_npz("in", "x", X))
    file.write_bytes(file.read_bytes()[:keep])
    assert scan(save(RELU), NEW, "--inputs", file).code == 2


def test_expect_needs_inputs(scan):
    result = scan(save(RELU), NEW, "--expect", as_npz("out", "y", Y))
    assert result.code == 2
    assert "Add --inputs" in result.err


def test_expect_with_no_outputs_is_refused(scan):
    Path("empty.json").write_text("{}")
    assert (
        scan(save(RELU), NEW, "--inputs", as_npz("in", "x", X), "--expect", "empty.json").code == 2
    )


def test_a_cast_that_changes_values_lifts_the_tables_limit(scan):
    graph = "g (int64[N] x) => (float[N, 4] y) { b = Cast <to = 9> (x) i = Cast <to = 7> (b) y = Gather(w, i) }"
    path = save(graph, weights={"w": normal(2, 4)})
    assert scan(path, NEW, "--inputs", as_npz("in", "x", np.array([0, 101]))).verdicts == ["ok"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"x": ["a", NaN]}', "mixed values"),
        (b'{"x": ["a", 1]}', "mixed values"),
        ('{"x": ["모델", "b"]}'.encode("cp949"), "save it as UTF-8"),
    ],
)
def test_json_that_would_be_misread_is_refused(scan, content, words):
    Path("in.json").write_bytes(content)
    path = save("g (string[2] x) => (string[2] y) { y = Identity(x) }")
    result = scan(path, NEW, "--inputs", "in.json")
    assert result.code == 2
    assert words in result.words


def test_large_integers_beside_a_float_stay_exact(scan):
    Path("in.json").write_text("[9007199254740993, 2.0]")
    scan(save("g (int64[2] x) => (int64[2] y) { y = Identity(x) }"), NEW, "--inputs", "in.json")
    assert np.load("ortmatrix-report/model/inputs.npz")["x"].tolist() == [9007199254740993, 2]
