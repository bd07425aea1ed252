"""The verdict, as a table. No runtime is needed."""

from dataclasses import replace

import pytest

from ortmatrix.evidence.rules import Rule, Rules, Traits
from ortmatrix.evidence.table import OK, SKIPPED, Cell, Outcome, Placement, Run, Table
from ortmatrix.judge.verdict import judge_table
from tables import RULES

ERROR, CRASH = Outcome(status="error"), Outcome(status="crash")
SAME, EMPTY, NAN = {}, {"blank": "empty"}, {"blank": "non_finite"}
LABELS = {"kind": "labels", "mismatches": 1, "places": 10}


def off(size):
    return {"kind": "values", "error": size}


def ran(baseline=SAME, *, z=None, cells=None, **facts):
    """One sample: its run, and the cells of `y` by reference. `z` is a second output's."""
    own = [(ref, "y", cell) for ref, cell in {"baseline": baseline, **(cells or {})}.items()]
    return facts, [one for one in (*own, ("baseline", "z", z)) if one[2] is not None]


def seen(*samples, **facts):
    runs, cells = [], {}
    for number, (run, own) in enumerate(samples):
        runs.append(Run(sample=number, **run))
        for reference, output, cell in own:
            new = Cell(**{"output": output, "sample": number, "scale": 1, **cell})
            cells[reference] = (*cells.get(reference, ()), new)
    outputs = tuple(sorted({"y", *(cell.output for cell in cells.get("baseline", ()))}))
    return Table(**{"load": OK, "outputs": outputs, "runs": tuple(runs), "cells": cells, **facts})


def behind(cell):
    inner = Cell(output="t", sample=0, scale=1, **cell)
    table = Table(load=OK, outputs=("t",), runs=(Run(sample=0),), cells={"baseline": (inner,)})
    return {"behind": {"y": ("t",)}, "inner": table}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (seen(ran()), "ok agrees agrees"),
        (seen(ran(off(1e-5))), "ok agrees agrees"),
        (seen(ran(EMPTY), ran()), "ok agrees agrees"),
        (seen(ran(), ran(None, is_edge=True, outcome=CRASH)), "ok agrees agrees"),
        (seen(ran(EMPTY)), "unverified runs not_compared"),
        (seen(ran(EMPTY), ran(is_edge=True)), "unverified runs not_compared"),
        (seen(ran(z=NAN)), "unverified runs not_compared"),
        (seen(ran(z={"blank": "absent"})), "unverified runs not_compared"),
        (seen(ran(z=off(1), cells={"expected": SAME})), "differs runs differs"),
        (seen(ran(off(1), z=SAME, cells={"expected": SAME})), "ok agrees agrees"),
        (seen(ran(EMPTY), **behind(SAME)), "ok agrees agrees"),
        (seen(ran(EMPTY, z=EMPTY), **behind(SAME)), "unverified runs not_compared"),
        (seen(ran(NAN), **behind(SAME)), "unverified runs not_compared"),
        (seen(ran(), **behind(NAN)), "unverified runs not_compared"),
        (seen(ran(EMPTY), **behind(off(1))), "differs runs differs"),
        (seen(ran(), baseline="itself"), "unverified runs itself"),
        (seen(ran(), baseline="same_build"), "unverified runs itself"),
        (seen(ran(cells={"other_level": SAME}), baseline="same_build"), "ok agrees agrees"),
        (seen(ran(), is_disputed=True), "unverified runs disputed"),
        (seen(ran(None), baseline="none"), "unverified runs no_baseline"),
        (seen(ran(), ran(off(1), cells={"rounding": off(1)})), "unverified runs noise"),
        (seen(ran(off(1), z=off(1), cells={"rounding": off(1)})), "differs runs differs"),
        (seen(ran(), has_provider=True), "unverified runs placement_unknown"),
        (seen(ran(), cut_ordinary=1), "unverified runs out_of_time"),
        (seen(ran(), cut_edges=1), "ok agrees agrees"),
        (seen(ran(off(1)), cut_ordinary=1), "differs runs differs"),
        (seen(ran(), ran(None, has_baseline=False)), "unverified runs baseline_crashed"),
        (seen(ran(), ran(None, has_baseline=False, outcome=ERROR)), "unverified runs baseline_crashed"),
        (seen(ran(), ran(None, has_baseline=False, outcome=CRASH)), "run_failed loads run_failed"),
        (seen(), "unverified loads not_run"),
        (seen(ran(None, outcome=SKIPPED)), "unverified loads cannot_feed"),
        (seen(ran(None, outcome=ERROR), inputs="unproven"), "unverified loads inputs_refused"),
        (seen(ran(None, outcome=CRASH), inputs="refused"), "unverified loads inputs_refused"),
        (seen(ran(None, outcome=CRASH), inputs="unproven"), "run_failed loads run_failed"),
        (seen(ran(), ran(None, outcome=ERROR)), "run_failed loads run_failed"),
        (seen(ran(), placement=Placement(taken=0, total=2, fell_back=())), "run_failed loads idle_provider"),
        (seen(ran(), ran(off(1e-3))), "differs runs differs"),
        (seen(ran(LABELS)), "differs runs differs"),
        (seen(ran(off(9), cells={"random": off(9)}), ran(off(1e-3)), is_random=True), "differs runs differs"),
        (seen(ran(cells={"repeat": off(1e-3)})), "differs runs unstable"),
        (seen(ran(cells={"repeat": off(1e-3)}), baseline="itself"), "differs runs unstable"),
        (seen(load=ERROR), "load_failed none refused"),
        (seen(load=ERROR, is_obstructed=True), "unavailable none obstructed"),
        (seen(ran(None, outcome=ERROR), is_obstructed=True), "unavailable none obstructed"),
    ],
)  # fmt: skip
def test_no_verdict_says_more_than_its_evidence(table, expected):
    found = judge_table(table, RULES)
    assert f"{found.verdict} {found.level} {found.reason}" == expected


def test_the_judge_asks_for_a_further_measurement_only_where_it_could_matter():
    assert judge_table(seen(ran(off(1e-6))), RULES).request is None
    table, asked = seen(ran(), ran(off(1))), []
    while ask := judge_table(table, RULES).request:
        asked.append((ask.reference, ask.samples))
        table = table.with_cells(ask.reference, ())
    assert asked == [
        ("exact", (1,)),
        ("rounding", (1,)),
        ("more_rounding", (1,)),
        ("sensitive", (1,)),
    ]


def test_a_sample_whose_difference_is_explained_is_measured_no_further():
    explained = ran(off(1), cells={"exact": off(1), "rounding": off(1)})
    ask = judge_table(seen(explained, ran(off(1))), RULES).request
    assert (ask.reference, ask.samples) == ("more_rounding", (1,))


@pytest.mark.parametrize(("gap", "verdict"), [(1e-6, "ok"), (0.1, "differs")])
def test_another_label_passes_only_at_a_tie(gap, verdict):
    rules = Rules(Rule(tolerance=1e-4, traits=Traits(is_label=True)))
    assert judge_table(seen(ran(LABELS, cells={"ties": off(gap)})), rules).verdict == verdict


@pytest.mark.parametrize(
    ("edge", "is_a_caution"),
    [
        (ran(None, is_edge=True, outcome=ERROR), True),
        (ran(off(0.1), is_edge=True), True),
        (ran(off(5e-4), is_edge=True), False),
        (ran(off(0.1), is_edge=True, cells={"sensitive": off(0.1)}), False),
    ],
)
def test_an_edge_counts_only_when_it_goes_grossly_wrong(edge, is_a_caution):
    assert bool(judge_table(seen(ran(), edge), RULES).edges) == is_a_caution


@pytest.mark.parametrize(("headroom", "verdict"), [(2, "unverified"), (500, "run_failed")])
def test_a_timeout_is_a_hang_only_where_the_limit_left_room(headroom, verdict):
    table = seen(ran(), ran(None, outcome=Outcome(status="timeout"), headroom=headroom))
    assert judge_table(table, RULES).verdict == verdict


@pytest.mark.parametrize(("first", "verdict"), [(CRASH, "ok"), (OK, "run_failed")])
def test_a_crash_is_put_down_to_small_sizes_only_if_none_as_small_ran(first, verdict):
    runs = ran(sizes=(1, 8), outcome=first), ran(sizes=(2, 67)), ran(sizes=(16, 8), outcome=CRASH)
    assert judge_table(seen(*runs), RULES).verdict == verdict


@pytest.mark.parametrize(
    ("size", "noise", "peer", "is_default", "expected"),
    [
        (0.02, 0, 0, True, ("ok", True)),
        (0.02, 0.01, 0, True, ("ok", False)),
        (0.02, 0, 0.01, True, ("ok", False)),
        (0.06, 0, 0, True, ("differs", False)),
        (0.06, 0, 0, False, ("ok", True)),
    ],
)
def test_drift_needs_a_quiet_model_and_a_build_that_is_closer(
    size, noise, peer, is_default, expected
):
    table = seen(ran(off(size), cells={"jitter": off(noise), "other_level": off(size)}))
    found = judge_table(
        replace(table, peers={"y": peer}), Rules(Rule(tolerance=0.15, is_default=is_default))
    )
    assert (found.verdict, bool(found.drifts)) == expected
