"""--bench. What is a step is tested on made-up figures: no test depends on a time."""

from dataclasses import replace

import pytest

from ortmatrix.evidence.measurement import Cost
from ortmatrix.judge.costs import cost_cautions
from ortmatrix.tools.explain import slowness
from support import MIDDLE, NEW, OLD, PAD_THEN_POOL, RELU, save, with_mock
from tables import matrix_of, row

# Every run makes a tensor of 40 MB, whatever the machine.
HUNGRY = """g (float[1] x) => (float[1] y) <int64[1] n = {10000000}> {
    wide = Expand(x, n)
    y = ReduceMax(wide)
}"""


def cost(run_ms, spread=1.1, peak_mb=20, load_ms=1, growth_kb=0):
    times = {"run_ms": run_ms, "run_ms_low": run_ms / spread, "run_ms_high": run_ms * spread}
    times |= {"load_ms": load_ms, "load_ms_low": load_ms / spread, "load_ms_high": load_ms * spread}
    return Cost(first_run_ms=1, peak_mb=peak_mb, growth_kb=growth_kb, growth_runs=3000, **times)


@pytest.mark.parametrize(
    ("costs", "kinds"),
    [
        ([cost(1), cost(30), cost(31), cost(1)], ["", "slower", "slower", ""]),
        ([cost(30), cost(1), cost(1.8), cost(3)], ["slower", "", "", ""]),
        ([cost(3), cost(1)], ["", ""]),
        ([cost(1, load_ms=5866), cost(1, load_ms=24)], ["slower", ""]),
        ([cost(1, 2), cost(3, 2)], ["", ""]),
        ([cost(0.01), cost(0.05)], ["", ""]),
        ([cost(1), None, cost(1, peak_mb=160), cost(1, peak_mb=50)], ["", "", "memory", ""]),
        ([cost(1, load_ms=24), cost(1, load_ms=5866), cost(1, load_ms=400)], ["", "slower", ""]),
        ([cost(1, growth_kb=900), cost(1, growth_kb=8)], ["leak", ""]),
    ],
)
def test_only_a_large_step_beyond_the_noise_is_a_caution(costs, kinds):
    rows = [row(f"1.{20 + number}.0", cost=one) for number, one in enumerate(costs)]
    found = (cost_cautions(one, matrix_of(rows)) for one in rows)
    assert ["".join(caution.kind for caution in own) for own in found] == kinds


def test_no_step_is_seen_between_two_names_of_a_build_or_two_machines():
    rows = [row(NEW, cost=cost(1)), replace(row(NEW, cost=cost(9)), id="primary")]
    rows.append(row("1.33.0", cost=cost(90), measurement=1))
    assert not any(list(cost_cautions(one, matrix_of(rows))) for one in rows)


def test_each_row_that_runs_gets_a_cost_which_is_never_cached(scan):
    path = save(HUNGRY, ir=10)
    rows = scan(path, f"{OLD},{NEW}", "--bench").rows
    measured = rows[NEW]["cost"]
    assert rows[OLD]["cost"] is None
    assert measured["peak_mb"] >= 40
    assert 0 < measured["run_ms_low"] <= measured["run_ms"] <= measured["run_ms_high"]
    assert scan(path, f"{OLD},{NEW}").rows[NEW]["cost"] is None
    assert scan(save(RELU), NEW, "--bench", "--no-run").code == 2


def test_explain_names_operators_from_the_profiler(ortmatrix, pythons, monkeypatch):
    monkeypatch.setattr(slowness.Bench, "costs", lambda *_: [cost(50), cost(1)])
    monkeypatch.setattr(slowness, "_SHARE_WORTH_NAMING", 0)
    # Only the newer release fuses Pad into MaxPool, so the older one's Pad has grown from nothing.
    path = save(PAD_THEN_POOL.replace("Neg", "Abs"))
    found = ortmatrix(
        "explain", path, "--runtime", OLD, "--baseline", MIDDLE, "--format", "json"
    ).json
    caution = found["cautions"][-1]
    assert caution["kind"] == "slower"
    assert "50 times as slow" in caution["summary"]
    assert "Pad, from 0 ms" in caution["summary"]


def test_memory_that_every_run_keeps_is_a_leak(scan, pythons):
    keeps = "kept, run = [], Session.run\n"
    keeps += "Session.run = lambda *a, **k: (kept.append(os.urandom(1000)), run(*a, **k))[1]"
    rows = scan(save(RELU), with_mock(pythons[NEW], keeps), "--runtime", NEW, "--bench").json
    kinds = [{caution["kind"] for caution in one["cautions"]} for one in rows["runtimes"]]
    assert ["leak" in own for own in kinds] == [True, False]
