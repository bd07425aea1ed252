"""Samples as values, and the forms that expected outputs come in."""

from pathlib import Path

import numpy as np
import pytest

import ortmatrix as package
from support import NEW, RELU, contents, normal, save

X = normal(2, 3)
Y = np.maximum(X, 0)
SUM = "g (float[N, 3] a, float[N, 3] b) => (float[N, 3] y, float[N, 3] z) { y = Add(a, b) z = Neg(a) }"
MAPS = """g (float[N, 3] x) => (seq(map(string, float[])) y) {
    r = Relu(x) y = ai.onnx.ml.ZipMap <classlabels_strings = ["c", "a", "b"]> (r)
}"""
COLUMN = "g (float[N, 3] x) => (float[?, 1] y) { y = ReduceMax <axes = [1]> (x) }"
CACHED = """g (float[B, T, 4] x, float[B, P, 4] past_key) => (float[B, L, 4] y) {
    y = Concat <axis = 1> (past_key, x)
}"""


class Tensor:
    """Like PyTorch's with a gradient, it cannot be converted as it is."""

    dtype = "torch.float32"

    def __init__(self, array, is_detached=False):
        self.array, self.is_detached = array, is_detached

    def detach(self):
        return Tensor(self.array, True)

    def cpu(self):
        return self

    def numpy(self):
        assert self.is_detached
        return self.array


@pytest.mark.parametrize(
    ("graph", "inputs", "expect", "samples"),
    [
        (RELU, X, Y, 1),
        (RELU, X.tolist(), Y.tolist(), 1),
        (RELU, [Tensor(X), {"x": -X}], [Tensor(Y), (Y - X,)], 2),
        (RELU, [X[:1], X[1:]], [Y[0], Y[1]], 2),
        (RELU, X, Y[None], 1),
        (SUM, (X, Y), (None, -X), 1),
        (SUM, [{"b": Y, "a": X}] * 3, [{"y": X + Y}] * 3, 3),
        (MAPS, X, Y, 1),
        (MAPS, X, [dict(zip("cab", one, strict=True)) for one in Y.tolist()], 1),
        (COLUMN, X, X.max(axis=1), 1),
        (COLUMN.replace("float[?, 1]", "float[]"), X, X.max(axis=1), 1),
        (RELU.replace("x", "past_values").replace("[N, 3]", "[N, T]"), X.astype(object), Y, 1),
        (CACHED, normal(2, 5, 4), normal(2, 5, 4), 1),
    ],
)
def test_values_serve_as_they_are_and_once_saved(scan, graph, inputs, expect, samples):
    path = save(graph, opset=16)
    matrix = package.scan_model(path, runtimes=NEW, sweep=False, inputs=inputs, expect=expect)
    assert matrix.runtimes[0].verdict == "ok"
    assert matrix.measurements[0].inputs.samples == samples
    package.save_samples(path, "sets", inputs, expect)
    saved = scan(path, NEW, "--expect", "sets")
    assert saved.verdicts == ["ok"]
    assert saved.json["measurements"][0]["inputs"]["sha256"] == matrix.measurements[0].inputs.sha256


def test_a_matrix_of_scores_is_read_in_the_order_of_the_labels(pythons):
    options = {"runtimes": NEW, "sweep": False, "inputs": X, "limits": {"top1": 1}}
    [row] = package.scan_model(save(MAPS, opset=16), expect=Y[:, ::-1], **options).runtimes
    assert row.verdict == "differs"
    assert row.metrics["y"]["top1"] < 1


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (X, "expected a, b; given one unnamed array"),
        ((X, X, X), "the model has 2: a, b"),
        ((X, X[0]), r"shape of 'b': expected \[N, 3\] \(rank 2\); given \[3\]"),
        ({"a": X, "b": iter(X)}, "NumPy cannot turn"),
        ([], "list of inputs is empty"),
    ],
)
def test_values_that_do_not_fit_are_named(inputs, words):
    with pytest.raises(package.OrtmatrixError, match=words):
        package.scan_model(save(SUM), inputs=inputs, offline=True)


def test_saving_again_replaces_our_sets_and_nobody_elses():
    path = save(RELU)
    package.save_samples(path, "sets", [X, X], [Y, Y])
    package.save_samples(path, "sets", X)
    assert list(Path("sets").glob("*/*.pb")) == [Path("sets/test_data_set_0/input_0.pb")]
    Path("sets/test_data_set_1").mkdir()
    before = contents("sets")
    with pytest.raises(package.OrtmatrixError, match="not written by ortmatrix"):
        package.save_samples(path, "sets", Y)
    assert contents("sets") == before
