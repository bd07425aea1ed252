"""A pass needs evidence for every output, whatever the options and the cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from ortmatrix import save_samples
from support import MIDDLE, NEW, PAD_THEN_POOL, RELU, run_directly, save

# On 1.20, `pooled` is wrong for negative inputs, and `plain` is right.
TWO = """g (float[1, 1, 3, 3] x) => (float[1, 9] plain, float[1, 9] pooled)
    <int64[8] pads = {0,0,1,1,0,0,0,0}, float gain = {%s}, float shift = {%s}> {
    plain = Flatten(x)
    padded = Pad(x, pads) p = MaxPool <kernel_shape = [2, 2]> (padded)
    f = Flatten(p) g = Mul(f, gain) pooled = Add(g, shift)
}"""
NEGATIVE = -1 - np.arange(9, dtype="f").reshape(1, 1, 3, 3)
DATA = ("--inputs", "in.npz", "--expect", "out.npz")


@pytest.fixture(autouse=True)
def _inputs(_in_a_fresh_folder):
    np.savez("in.npz", x=NEGATIVE)


def test_an_output_that_expect_leaves_out_is_still_compared(scan, fix):
    np.savez("out.npz", plain=NEGATIVE.reshape(1, 9))
    path = save(TWO % (1, 0))
    assert scan(path, f"{MIDDLE},{NEW}", *DATA).verdicts == ["differs", "ok"]
    assert fix(path, MIDDLE, *DATA).json["steps"]


@pytest.mark.parametrize("other", ["", ", float[N, 3] z"])
def test_an_output_that_is_all_nan_is_unverified(scan, other):
    graph = f"g (float[N, 3] x) => (float[N, 3] y{other}) {{ z = Neg(x) y = Mul(z, w) }}"
    result = scan(save(graph, weights={"w": np.float32("nan")}), NEW, "--target", NEW, "--strict")
    assert result.verdicts == ["unverified"]
    assert result.code != 0
    [gap] = (gap for gap in result.rows[NEW]["gaps"] if gap["kind"] == "not_compared")
    assert "'y'" in gap["what"]


def test_an_unnamed_top1_does_not_excuse_another_outputs_values(scan):
    path, flags = save(TWO % (45, 600)), ("--inputs", "in.npz", "--limit")
    assert scan(path, MIDDLE, *flags, "top1=0").verdicts == ["differs"]
    assert scan(path, MIDDLE, *flags, "pooled:top1=0").verdicts == ["ok"]


def test_top1_needs_its_axis_in_an_image(scan):
    x = np.arange(8, dtype="f").reshape(1, 2, 2, 2)
    np.savez("in.npz", x=x)
    np.savez("out.npz", y=x[:, ::-1])
    path = save("g (float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] y) { y = Relu(x) }")
    refused = scan(path, NEW, *DATA, "--limit", "top1=0.98")
    assert refused.code == 2
    assert "top1@1" in refused.words
    assert scan(path, NEW, *DATA, "--limit", "top1@1=0.98").verdicts == ["differs"]


def test_a_limit_sees_the_true_figures_of_tiny_outputs(scan, pythons):
    path = save(TWO % ("0.00000001", 0))
    np.savez("out.npz", pooled=run_directly(pythons[NEW], path, x=NEGATIVE)[1])
    row = scan(path, MIDDLE, *DATA, "--limit", "l2=0.001").rows[MIDDLE]
    assert row["verdict"] == "differs"
    assert row["metrics"]["pooled"]["l2"] > 0.1


def test_weights_that_are_stored_as_integers_hide_no_fault(scan):
    graph = (TWO % (1, 22)).replace("pooled = Add", "w = DequantizeLinear(q, gain) a = Add")
    graph = graph.replace("(g, shift)", "(g, shift) pooled = MatMul(a, w)")
    row = scan(save(graph, weights={"q": np.eye(9, dtype="int8")}), MIDDLE, *DATA[:2]).rows[MIDDLE]
    assert row["verdict"] == "differs"
    assert row["differences"][0]["size"] < 0.15


def test_a_sample_behind_a_link_is_read_again(scan):
    path = save(PAD_THEN_POOL)
    Path("linked").mkdir()
    Path("linked/test_data_set_0").symlink_to("../real/test_data_set_0")
    for x, verdict in ((NEGATIVE, "ok"), (-NEGATIVE, "differs")):
        shutil.rmtree("real", ignore_errors=True)
        save_samples(path, "real", x)
        assert scan(path, MIDDLE, "--inputs", "linked").verdicts == [verdict]


@pytest.mark.parametrize("flags", [("--timeout", "50"), ("--max-memory", "3GB")])
def test_other_limits_of_time_and_memory_are_measured_again(scan, flags):
    path = save(RELU)
    assert [scan(path, MIDDLE, *own).rows[MIDDLE]["cached"] for own in ((), (), flags)] == [
        False,
        True,
        False,
    ]
