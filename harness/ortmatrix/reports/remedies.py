"""What to do about a finding, given everything else that was measured."""

from dataclasses import replace

from ortmatrix.policy.needs import is_proven, rows_by_need
from ortmatrix.results.matrix import Cause, Finding, Matrix, Pattern, RuntimeResult
from ortmatrix.results.versions import release_order

HEADER_CAUSES: frozenset[Cause] = frozenset({"ir_too_new", "opset_too_new", "unused_import"})
_FIXABLE_CAUSES = HEADER_CAUSES | {"op_undefined", "no_kernel", "optimizer"}
_MODEL_ADVICE: dict[Cause, str] = {
    "ir_too_new": "Export with a lower IR version.",
    "opset_too_new": "Export with a lower opset.",
    "unused_import": "Drop the unused import.",
    "op_undefined": "Export with an opset that defines the operator.",
    "unknown_op": "Export without the operator, or name the library that registers it: "
    "--session custom_ops=PATH.",
    "no_kernel": "Cast to a type that has a kernel, or export without the operator.",
    "bad_attribute": "Export with the opset that the nodes were written for.",
    "invalid_model": "Export it again; `modelmeta check` may say more.",
}


def is_fixable(finding: Finding) -> bool:
    """Whether `ortmatrix fix` has a rewrite that answers it."""
    is_known = finding.op == "ZipMap" or "mem_reuse" in finding.session
    return is_known or finding.cause in _FIXABLE_CAUSES


def with_remedy(finding: Finding, row: RuntimeResult, matrix: Matrix) -> Finding:
    if row.verdict == "unavailable" or finding.cause == "host":
        return replace(finding, pattern="host", remedy=finding.workaround)
    pattern, advice = release_advice(finding, row, matrix)
    return replace(finding, pattern=pattern, remedy=f"{advice} {finding.workaround}".strip())


def release_advice(
    finding: Finding, row: RuntimeResult, matrix: Matrix
) -> tuple[Pattern | None, str]:
    """Advise the nearest release that works and can be installed, or else the next step."""
    own, measurement = release_order(row.version), matrix.measurement_of(row)
    working = [other for other in matrix.runtimes if is_proven(other, matrix)]
    peers = sorted(
        (r for r in working if (matrix.series_of(r), r.cpu) == (matrix.series_of(row), row.cpu)),
        key=lambda peer: release_order(peer.version),
    )
    older = [peer for peer in peers if release_order(peer.version) < own]
    newer = [peer for peer in peers if release_order(peer.version) > own]
    pattern: Pattern | None = "regression" if older else "too_old" if newer else None
    ran_on = measurement.baseline.ran_on if measurement.baseline else None
    # The baseline has options of its own, so a row that fails on its release overrules it.
    if any(
        r.fails and r.version == ran_on and r.package == row.package and not r.cpu
        for r in matrix.runtimes
    ):
        ran_on = None
    is_comparable = row.package == "onnxruntime" and not row.emulated
    if pattern is None and ran_on and is_comparable and release_order(ran_on) > own:
        pattern = "too_old"
    can_fix = any(map(is_fixable, (finding, *row.findings))) and matrix.model.ir_version is not None
    if row.verdict == "differs" and measurement.baseline and measurement.baseline.named:
        return pattern, (
            f"That is against the baseline you named, {measurement.baseline.name}, which need not "
            "be the right one: `ortmatrix explain` asks onnx.reference."
        )
    if is_the_model_at_fault(row, matrix):
        return "everywhere", (
            "Every release that was measured is as far from the expected values. So either the "
            "exported model differs from its source, or all these releases share a faulty kernel."
        )
    installable = _installable(row, matrix)
    choices = [
        [p for p in side if installable is None or p in installable] for side in (older, newer)
    ]
    if nearest := choices[0][-1:] + choices[1][:1]:
        if _only_departs(row, matrix):
            names = " or ".join(one.deployment.release for one in nearest)
            return pattern, (
                f"To get the baseline's answers, use {names}. The baseline can be wrong too"
                + ("." if matrix.command else ": --expect compares with your own outputs.")
            )
        return pattern, _use(nearest, bool(choices[0]), can_fix)
    if not working and not ran_on:
        return _nowhere(finding, row, matrix)
    verb = "gives other answers" if row.verdict == "differs" else "runs it"
    elsewhere = f"The baseline, {ran_on}, {verb}" if ran_on else f"{working[-1].id} works"
    if installable is not None:
        step = "try `ortmatrix fix`" if can_fix else "`ortmatrix explain` finds the nodes at fault"
        return pattern, f"{elsewhere}, but none of the target's releases passed: {step}."
    step = f"scan other releases of {row.package}" + (f" on {row.cpu}" if row.cpu else "")
    return pattern, f"{elsewhere}: {step} to find the nearest that does so too{_or_fix(can_fix)}."


def is_the_model_at_fault(row: RuntimeResult, matrix: Matrix) -> bool:
    """Whether it differs from --expect as the baseline's own runtime does, and none passes."""
    faults = [difference for difference in row.differences if difference.is_fault]
    has_cure = any(f.cause != "output_differs" for f in row.findings) or any(
        r.works for r in matrix.runtimes
    )
    return (
        row.verdict == "differs"
        and bool(faults)
        and all(d.is_shared for d in faults)
        and not has_cure
    )


def _only_departs(row: RuntimeResult, matrix: Matrix) -> bool:
    """Whether it differs from another release, and nothing shows which of the two is right."""
    baseline = matrix.measurement_of(row).baseline
    is_plain = all(finding.cause == "output_differs" for finding in row.findings)
    return row.verdict == "differs" and is_plain and bool(baseline and baseline.version)


def _installable(row: RuntimeResult, matrix: Matrix) -> list[RuntimeResult] | None:
    """Return the rows that this row's closed target can install; None if it is free to choose."""
    for target in matrix.targets:
        by_need = rows_by_need(target, (*target.fallbacks, *target.needs), matrix)
        rows = [other for found in by_need.values() for other in found]
        if target.closed and row in rows:
            return rows
    return None


def _use(nearest: list[RuntimeResult], is_regression: bool, can_fix: bool) -> str:
    levels = {row.evidence for row in nearest}
    proof = "load it" if "loads" in levels else "run it" if "runs" in levels else "work"
    names = " or ".join(row.deployment.release for row in nearest)
    if is_regression:
        return f"A regression in the runtime: use {names}, measured to {proof}."
    return f"Upgrade to {names}, measured to {proof}{_or_fix(can_fix)}."


def _or_fix(can_fix: bool) -> str:
    return ", or try `ortmatrix fix`" if can_fix else ""


def _nowhere(finding: Finding, row: RuntimeResult, matrix: Matrix) -> tuple[Pattern, str]:
    own = release_order(row.version)
    later = [other for other in matrix.runtimes if release_order(other.version) > own]
    causes = {found.cause for other in later if other.fails for found in other.findings}
    if finding.cause in HEADER_CAUSES and causes - HEADER_CAUSES:
        return "too_old", "Newer releases read it, but fail for another reason."
    if any(other.load.ok for other in later) and not row.load.ok:
        return "too_old", "Newer releases load it, but none was seen to run it."
    if any(other.verdict == "unavailable" for other in later):
        return "too_old", "Newer releases could not be measured here, and may work."
    if finding.session or row.findings[-1].session:
        return "everywhere", "That is the runtime's fault: every measured release needs an option."
    search = "" if finding.nodes else "`ortmatrix explain` finds the node at fault."
    advice = "" if finding.workaround else _MODEL_ADVICE.get(finding.cause, search)
    only = "" if matrix.runtimes[1:] else f" Only {row.id} was measured."
    return "everywhere", f"No measured release works.{only} {advice}".strip()
