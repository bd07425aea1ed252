"""Targets, --strict, accepted results and remedies, as tables. No runtime is needed."""

from dataclasses import replace

import pytest

from ortmatrix.evidence.measurement import BaselineFacts, Host
from ortmatrix.evidence.table import OK, Outcome, Run, Table
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.reports.making import gated_again
from ortmatrix.reports.matrix.matrix import MeasurementResult, TargetResult
from ortmatrix.reports.outline.next_step import NextStep, next_step
from support import KNOWN
from tables import A, B, C, matrix_of, row

ARM = {"platform": "Linux arm64", "on_cpus": (f"{C}@neoverse-n1", f"{C}@cortex-a72")}
N1, A72 = {"cpu": "neoverse-n1"}, {"cpu": "cortex-a72"}
OFF = {"session": {"optimization": "off"}}


def judged(rows, target=None, **fields):
    targets = (
        (TargetResult(**{"name": "t", "needs": (C,), **target}),) if target is not None else ()
    )
    return gated_again(matrix_of(rows, targets=targets, **fields), KNOWN)


@pytest.mark.parametrize(
    ("rows", "target", "code", "strict_code"),
    [
        ([row(C)], {}, 0, 0),
        ([row(C), row(A, "differs")], {}, 0, 0),
        ([row(C, "differs")], {}, 1, 1),
        ([row(C, "unverified")], {}, 0, 3),
        ([row(C, "never_ran")], {}, 3, 3),
        ([row(C, "unavailable")], {}, 3, 3),
        ([row(C, caution="edge_input")], {}, 0, 1),
        ([row(A)], {}, 3, 3),
        ([row(C, "load_failed")], {"needs": (A, C)}, 1, 1),
        ([row(C)], {"needs": ()}, 1, 1),
        # With no target.
        ([row(C), row(A, "differs")], None, 0, 1),
        ([row(C, "never_ran")], None, 0, 3),
        ([row(C), row(A, "unavailable")], None, 0, 3),
        ([row(C, "differs")], None, 1, 1),
        ([row(A, "load_failed"), row(C, "unavailable")], None, 3, 1),
        # Rows stand in only for their own deployment.
        ([row(f"gpu:{C}", provider="CPUExecutionProvider")], {"needs": (f"gpu:{C}",)}, 3, 3),
        ([row(f"gpu:{C}")], {"needs": (f"gpu:{C}",)}, 0, 0),
        ([row(C, **OFF)], {}, 3, 3),
        ([row(C)], OFF, 3, 3),
        ([row(C, **OFF), row(C, "differs")], OFF, 0, 0),
        ([row(C, **N1)], {}, 3, 3),
        # Arm: a real machine, else the emulator on every core, else this machine.
        ([row(C, "differs"), row(C, **N1), row(C, **A72)], ARM, 0, 0),
        ([row(C), row(C, **N1), row(C, "load_failed", **A72)], ARM, 1, 1),
        ([row(C), row(C, **N1)], ARM, 3, 3),
        ([row(C)], ARM, 0, 0),
        ([row(C, measurement=1), row(C, "differs", **N1)], ARM, 0, 0),
        ([row(C, "differs", measurement=1), row(C, **N1), row(C, **A72)], ARM, 1, 1),
        ([row(C, "differs"), row(C, **N1), row(C, **A72)], ARM | {"platform": None}, 1, 1),
    ],
)  # fmt: skip
def test_the_exit_code(rows, target, code, strict_code):
    assert judged(rows, target).exit_code == code
    assert judged(rows, target, strict="met").exit_code == strict_code


@pytest.mark.parametrize(
    ("entry", "the_row", "code", "strict_code"),
    [
        ({}, row(C, "differs"), 0, 0),
        ({"cause": "output_differs"}, row(C, "differs"), 0, 0),
        ({"cause": "crash"}, row(C, "differs"), 1, 1),
        ({"output": "y"}, row(C, "differs"), 0, 0),
        ({"output": "y"}, row(C, "differs", outputs=("y", "z")), 1, 1),
        ({"output": "y"}, row(C, "load_failed"), 1, 1),
        ({"ids": (A,)}, row(C, "differs"), 1, 1),
        ({}, row(C, "unavailable"), 3, 3),
        ({"cause": "edge_input"}, row(C, caution="edge_input"), 0, 0),
        ({"cause": "output_differs"}, row(C, "differs", caution="cpu"), 0, 1),
        # It excuses nothing; or it names only what was not measured.
        ({}, row(C), 0, 1),
        ({"ids": (A,)}, row(C), 0, 0),
    ],
)  # fmt: skip
def test_a_row_passes_only_if_all_that_is_wrong_is_accepted(entry, the_row, code, strict_code):
    accept = (Acceptance(**{"runtime": "r", "reason": "Harmless.", "ids": (C,), **entry}),)
    plain, strict = (judged([the_row], {}, accept=accept, strict=s) for s in (None, "met"))
    assert plain.exit_code == code
    assert strict.exit_code == strict_code
    assert plain.runtimes[0].verdict == the_row.verdict


@pytest.mark.parametrize(
    ("rows", "supported"),
    [
        ([row(C)], ">=1.32"),
        ([row(B)], ">=1.31.1,<1.32"),
        ([row(A), row(B, "unavailable"), row(C)], ">=1.30,!=1.31.*"),
        ([row(B, "unverified"), row(C, "never_ran")], ">=1.31.1,<1.32"),
        ([row(C, "never_ran")], None),
        ([row(B), row(C), row(C, "differs", **N1)], ">=1.31.1,<1.32"),
    ],
)
def test_the_pin_admits_only_what_ran(rows, supported):
    assert judged(rows).supported == supported


def test_under_no_run_a_load_is_enough_for_the_pin():
    matrix = matrix_of([row(C, "never_ran")], measurements=(MeasurementResult(run_asked=False),))
    assert gated_again(matrix, KNOWN).supported == ">=1.32"


def baseline(**facts):
    how = MeasurementResult(
        host=Host(os="Linux", arch="x86_64"), baseline=BaselineFacts(name="B", **facts)
    )
    return {"measurements": (how,)}


@pytest.mark.parametrize(
    ("rows", "target", "fields", "words"),
    [
        ([row(A, "load_failed"), row(B), row(C)], None, {}, f"Use {B} (tested)"),
        ([row(A), row(B, "differs"), row(C)], None, {}, f"Use {A} or {C} (tested)"),
        ([row(A, "load_failed"), row(B)], {"needs": (A,), "closed": True}, {}, "No release tested for the target works"),
        ([row(A), row(B, "differs"), row(C)], {"needs": (B,), "fallbacks": (A,), "closed": True}, {}, f"Use {A} (tested)"),
        ([row(A, "load_failed"), row(f"web:{C}")], {"needs": (A,), "closed": True}, {}, "No release tested for the target works"),
        ([row(A, "load_failed")], None, baseline(ran_on=C), f"since onnxruntime {C} runs it. To find a release"),
        ([row(A, "load_failed"), row(C, "load_failed")], None, baseline(ran_on=C), "No release that was tested works"),
        ([row(A, "unverified"), row(C, "differs")], None, baseline(ran_on=A, named=True), "need not be the right one"),
    ],
)  # fmt: skip
def test_a_remedy_names_only_what_can_be_installed_and_was_seen_to_work(
    rows, target, fields, words
):
    first = next(r for r in judged(rows, target, **fields).runtimes if r.fails)
    assert words in first.findings[0].remedy


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([row(C, "never_ran")], "never ran"),
        ([row(A)], f"ortmatrix scan m.onnx --runtime {C}"),
        ([row(A), row(C, "load_failed")], f"ortmatrix explain m.onnx --runtime {C}"),
        ([row(C, "differs")], f"ortmatrix explain m.onnx --runtime {C}"),
    ],
)
def test_the_next_step(rows, words):
    step = next_step(judged(rows, {}))
    assert words in step.words + step.command


def test_nothing_is_left_to_do_after_a_pass():
    assert next_step(judged([row(C)], {})) == NextStep()


def test_the_next_step_fixes_every_target_that_fails_before_one_in_doubt():
    targets = tuple(TargetResult(name=release, needs=(release,)) for release in (C, A, B))
    rows = [row(A, "load_failed"), row(B, "load_failed"), row(C, "unavailable")]
    rows = [replace(one, max_opset=21) for one in rows]
    step = next_step(gated_again(matrix_of(rows, targets=targets, **baseline(ran_on=C)), KNOWN))
    assert step.command == f"ortmatrix fix m.onnx --target {A} --target {B} -o m-fixed.onnx"


def test_a_row_is_judged_again_from_its_evidence():
    forged = replace(row(C, "unverified"), verdict="ok", evidence="agrees")
    assert [(r.verdict, r.evidence) for r in judged([forged]).runtimes] == [("unverified", "runs")]


def accepting(cause, the_row):
    entry = Acceptance(runtime="r", reason="Harmless.", ids=(C,), cause=cause)
    return judged([the_row], {}, accept=(entry,))


def test_an_accepted_refusal_says_that_it_hides_later_failures():
    [target] = accepting("ir_too_new", row(C, "load_failed")).targets
    assert target.met
    assert "a second fault would not show" in target.reason


def test_an_accepted_error_does_not_excuse_a_crash_on_another_sample():
    def failing(*statuses):
        runs = tuple(Run(sample=n, outcome=Outcome(status=one)) for n, one in enumerate(statuses))
        return row(C, table=Table(load=OK, outputs=("y",), runs=runs))

    assert accepting("run_error", failing("error")).exit_code == 0
    assert accepting("run_error", failing("error", "crash")).exit_code == 1
