"""What a row was meant to show and did not is data, and reaches the exit code."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from ortmatrix.collect.samples.generator import Generator
from ortmatrix.model.facts import required_inputs
from ortmatrix.workspace.machine import usable_cores
from support import MIDDLE, NEW, OLD, RELU, finish, model, normal, save, start, with_mock

# Releases up to 1.21 crash in the else branch.
CRASH_IN_BRANCH = """g (uint8[1, 1, 3, 3] x, bool c) => (int32[1, 1, 2, 2] y)
    <uint8[1, 1, 2, 2] w = {1, 2, 3, 4}, uint8 zero = {7}> {
    y = If(c) <then_branch = t () => (int32[1, 1, 2, 2] a) { a = ConvInteger(x, w) },
               else_branch = e () => (int32[1, 1, 2, 2] b) { b = ConvInteger(x, w, "", zero) }>
}"""
ENDLESS_AT = """g (float[N, 3] x) => (float[N, 3] y) <int64 fatal = {%d}> {
    size = Size(x) go = Equal(size, fatal)
    y = Loop("", go, x) <body = b (int64 i, bool c, float[N, 3] v) => (bool d, float[N, 3] w) {
        d = Identity(c) w = Neg(v)
    }>
}"""


def kinds(row):
    return [gap["kind"] for gap in row["gaps"]]


def test_a_sample_that_crashes_the_baseline_is_still_run_and_judged(scan):
    result = scan(save(CRASH_IN_BRANCH), f"{OLD},{MIDDLE},{NEW}", "--baseline", MIDDLE)
    assert result.verdicts == ["run_failed", "run_failed", "ok"]
    assert "baseline_crashed" in kinds(result.rows[NEW])
    assert result.json["supported"] == ">=1.32"


def test_an_ordinary_sample_that_is_cut_leaves_the_gate_open_and_is_never_cached(scan):
    for _ in range(2):
        result = scan(save(ENDLESS_AT % 48), NEW, "--target", NEW, "--timeout", "1")
        row = result.rows[NEW]
        assert result.code == 3
        assert row["verdict"] == "unverified"
        assert row["gaps"][0]["kind"] == "out_of_time"
        assert row["gaps"][0]["what"] in result.json["measurements"][0]["not_exercised"]
        assert not row["cached"]
        assert result.json["supported"] is None


def test_an_edge_sample_that_is_cut_matters_only_under_strict(ortmatrix, pythons):
    command = ("scan", save(ENDLESS_AT % 0), "--target", NEW, "--timeout", "1", "--no-sweep")
    plain = ortmatrix(*command)
    assert plain.code == 0
    assert "The time limit cut 1 edge sample" in plain.words
    assert "cut 1 edge sample" in Path("ortmatrix-report/model/matrix.html").read_text("utf-8")
    assert ortmatrix("report", "ortmatrix-report/model/matrix.json", "--strict").code == 3


def test_more_samples_take_nothing_from_the_edges(scan):
    path = save(RELU.replace("3", "T"))
    few, many = (scan(path, NEW, "--samples", n).json["measurements"][0]["inputs"] for n in (1, 30))
    assert few["samples"] == 1
    assert many["samples"] == 30
    assert few["edge_samples"] == many["edge_samples"] > 0


def test_a_heavy_model_gets_smaller_samples_of_every_kind():
    def shapes(width):
        graph = f"g (float[B, T, {width}] x, float[{width}, {width}] w) => (float y) {{ y = MatMul(x, w) }}"
        proto = model(graph)
        generator = Generator(proto, required_inputs(proto.graph))
        recipes = [*generator.ordinary(generator.base), *generator.edges(generator.base)]
        kinds = {recipe.edge or recipe.number for recipe in recipes if not recipe.is_optional}
        return kinds, [generator.shapes(recipe)["x"][:2] for recipe in recipes]

    (kinds, light), (kinds_when_heavy, heavy) = shapes(8), shapes(8000)
    assert kinds == kinds_when_heavy
    assert {(16, 8), (2, 67)} <= set(light) - set(heavy)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's CPU affinity")
def test_one_core_is_a_gap_and_its_result_is_not_reused_on_two(scan):
    cores = os.sched_getaffinity(0)
    command = ("scan", save(RELU), "--runtime", NEW, "--format", "json", "--no-sweep")
    alone = finish(start(*command, preexec_fn=lambda: os.sched_setaffinity(0, {min(cores)})))
    assert kinds(alone.rows[NEW]) == ["not_repeated"]
    assert scan("model.onnx", NEW).rows[NEW]["cached"] == (usable_cores() == 1)


def test_an_input_with_one_value_and_an_empty_selection_are_named(scan):
    graph = """g (float[8] x, float[2] k) => (float[M] y, float[2] z) {
        never = Greater(x, x) [pick] kept = Compress(x, never) y = Neg(kept) z = Neg(k)
    }"""
    np.savez("in.npz", x=normal(8), k=np.ones(2, "f"))
    row = scan(save(graph), NEW, "--inputs", "in.npz").rows[NEW]
    whats = {gap["kind"]: gap["what"] for gap in row["gaps"]}
    assert "Compress 'pick'" in whats["unreached"]
    assert whats["constant_input"] == "Input 'k' was 1.0 in every sample."


def test_a_runtime_that_dies_as_a_used_session_is_freed_has_crashed(scan, pythons):
    python = with_mock(
        pythons[NEW],
        "run = Session.run\n"
        "Session.run = lambda self, *given: (setattr(self, 'used', 'N' in self.get_inputs()[0].shape), run(self, *given))[1]\n"
        "Session.__del__ = lambda self: getattr(self, 'used', False) and os.abort()",
    )
    [row] = scan(save(RELU), python).json["runtimes"]
    assert row["verdict"] == "run_failed"
    assert "as the session was freed" in row["run"]["message"]
    assert row["cautions"] == []
