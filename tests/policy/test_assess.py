"""The verdict, as a table. No runtime is needed."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ortmatrix.policy.assess import assess, condensed
from ortmatrix.policy.excuses import with_excuses
from ortmatrix.policy.tolerance import Tolerance
from ortmatrix.results.evidence import (
    OK,
    SKIPPED,
    Difference,
    Evidence,
    Outcome,
    Placement,
    SampleResult,
)

TOLERANCE = Tolerance(1e-4)
ERROR, CRASH = Outcome(status="error"), Outcome(status="crash")


def off_by(size, excuse=None, kind="values"):
    return (Difference(output="y", sample=0, kind=kind, size=size, detail="", excuse=excuse),)


def ran(**facts):
    return SampleResult(**{"sample": 0, "compared": 1, **facts})


def seen(*samples, **facts):
    def numbered(number, result):
        first, later = (
            [replace(d, sample=number) for d in ds]
            for ds in (result.differences, result.on_repeating)
        )
        return replace(result, sample=number, differences=tuple(first), on_repeating=tuple(later))

    return Evidence(
        **{"load": OK, "samples": tuple(numbered(*pair) for pair in enumerate(samples)), **facts}
    )


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (seen(ran()), "ok agrees agrees"),
        (seen(ran(differences=off_by(1e-5))), "ok agrees agrees"),
        (seen(ran(differences=off_by(0.5, "tie", "labels"))), "ok agrees agrees"),
        (seen(ran(compared=0), ran()), "ok agrees agrees"),
        (seen(ran(), ran(edge="N is 0", run=CRASH)), "ok agrees agrees"),
        (seen(ran(compared=0)), "unverified runs nothing_compared"),
        (seen(ran(compared=0), ran(edge="N is 1")), "unverified runs nothing_compared"),
        (seen(ran(), baseline="itself"), "unverified runs itself"),
        (seen(ran(), baseline="disputed"), "unverified runs disputed"),
        (seen(ran(compared=0), baseline="none"), "unverified runs no_baseline"),
        (seen(ran(), ran(differences=off_by(1, "rounding"))), "unverified runs noise"),
        (seen(ran(), has_provider=True), "unverified runs placement_unknown"),
        (seen(ran(), cut_ordinary=1), "unverified runs out_of_time"),
        (seen(ran(), cut_edges=1), "ok agrees agrees"),
        (seen(ran(differences=off_by(1)), cut_ordinary=1), "differs runs differs"),
        (seen(ran(), ran(has_baseline=False)), "unverified runs baseline_crashed"),
        (seen(ran(), ran(has_baseline=False, run=ERROR)), "unverified runs baseline_crashed"),
        (seen(ran(), ran(has_baseline=False, run=CRASH)), "run_failed loads run_failed"),
        (seen(), "unverified loads not_run"),
        (seen(ran(run=SKIPPED)), "unverified loads cannot_feed"),
        (seen(ran(run=ERROR), inputs="unproven"), "unverified loads inputs_refused"),
        (seen(ran(run=CRASH), inputs="refused"), "unverified loads inputs_refused"),
        (seen(ran(run=CRASH), inputs="unproven"), "run_failed loads run_failed"),
        (seen(ran(), ran(run=ERROR)), "run_failed loads run_failed"),
        (seen(ran(), placement=Placement(taken=0, total=2, fell_back=())), "run_failed loads idle_provider"),
        (seen(ran(), ran(differences=off_by(1e-3))), "differs runs differs"),
        (seen(ran(differences=off_by(0.1, kind="labels"))), "differs runs differs"),
        (seen(ran(differences=off_by(9, "random")), ran(differences=off_by(1e-3))), "differs runs differs"),
        (seen(ran(on_repeating=off_by(1e-3))), "differs runs unstable"),
        (seen(ran(on_repeating=off_by(1e-3)), baseline="itself"), "differs runs unstable"),
        (seen(load=ERROR), "load_failed none refused"),
        (seen(load=ERROR, is_obstructed=True), "unavailable none obstructed"),
        (seen(ran(run=ERROR), is_obstructed=True), "unavailable none obstructed"),
    ],
)  # fmt: skip
def test_no_verdict_says_more_than_its_evidence(evidence, expected):
    found = assess(evidence, TOLERANCE)
    assert f"{found.verdict} {found.level} {found.reason}" == expected


@pytest.mark.parametrize(
    ("edge", "is_a_caution"),
    [
        ({"run": ERROR}, True),
        ({"differences": off_by(0.1)}, True),
        ({"differences": off_by(5e-4)}, False),
        ({"differences": off_by(0.1, "sensitive")}, False),
    ],
)
def test_an_edge_counts_only_when_it_goes_grossly_wrong(edge, is_a_caution):
    assert bool(assess(seen(ran(), ran(edge="N is 0", **edge)), TOLERANCE).edges) == is_a_caution


GAPS = st.just(()) | st.builds(off_by, st.floats(1e-6, 1), st.sampled_from([None, "tie", "random"]))
RESULTS = st.builds(
    ran,
    run=st.sampled_from([OK, OK, OK, OK, ERROR, CRASH, SKIPPED]),
    edge=st.sampled_from([None, None, "N is 0"]),
    compared=st.integers(0, 1),
    has_baseline=st.booleans(),
    differences=GAPS,
    on_repeating=st.just(()) | GAPS,
)


@given(st.lists(RESULTS, max_size=8), st.sampled_from(["sound", "refused", "unproven"]))
def test_what_is_stored_is_judged_as_the_whole_was(results, inputs):
    evidence = seen(*results, inputs=inputs)
    assert assess(condensed(evidence, TOLERANCE), TOLERANCE) == assess(evidence, TOLERANCE)


@pytest.mark.parametrize(("headroom", "verdict"), [(2, "unverified"), (500, "run_failed")])
def test_a_timeout_is_a_hang_only_where_the_limit_left_room(headroom, verdict):
    evidence = seen(ran(), ran(run=Outcome(status="timeout"), headroom=headroom))
    assert assess(with_excuses(evidence, TOLERANCE, None), TOLERANCE).verdict == verdict


@pytest.mark.parametrize(("first", "verdict"), [(CRASH, "ok"), (OK, "run_failed")])
def test_a_crash_is_put_down_to_small_sizes_only_if_none_as_small_ran(first, verdict):
    evidence = seen(ran(sizes=(1, 8), run=first), ran(sizes=(2, 67)), ran(sizes=(16, 8), run=CRASH))
    assert assess(with_excuses(evidence, TOLERANCE, None), TOLERANCE).verdict == verdict
