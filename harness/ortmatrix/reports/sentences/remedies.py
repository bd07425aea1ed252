"""What to do about a finding, given everything else that was measured."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.deployment import JSEP, WEBGPU
from ortmatrix.evidence.symptom import HEADER_CAUSES, Cause
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.needs import is_proven, rows_by_need, working_peers
from ortmatrix.judge.thresholds import NOTICEABLE
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import Finding, Pattern, RuntimeResult
from ortmatrix.reports.sentences.disputes import disputing_witness
from ortmatrix.wording import command_line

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
    if row.verdict == "differs" and disputing_witness(matrix):
        return replace(
            finding, remedy="It may be the baseline that is wrong, so settle that first."
        )
    pattern, advice = release_advice(finding, row, matrix)
    # What was just seen to work comes first.
    parts = [advice, finding.workaround]
    has_cure = finding.session or finding.copies or finding.cause == "provider"
    if has_cure and not (_working_releases(row, matrix) or row.works_on):
        parts.reverse()
    remedy = " ".join(filter(None, (_other_entry(row, matrix), *parts, _or_allow(row))))
    return replace(finding, pattern=pattern, remedy=remedy)


def _other_entry(row: RuntimeResult, matrix: Matrix) -> str:
    """Offer the web package's other WebGPU build, where that works in the same release."""
    entries = {WEBGPU: "onnxruntime-web/webgpu", JSEP: "onnxruntime-web"}
    offers = (
        f"Import '{entries[other.provider]}' instead of '{entries[row.provider]}': that WebGPU "
        "build of the same release was tested, and works."
        for other in matrix.runtimes
        if {row.provider, other.provider} == set(entries)
        and (other.version, other.session) == (row.version, row.session)
        and is_proven(other, matrix)
    )
    return next(offers, "")


def _working_releases(row: RuntimeResult, matrix: Matrix) -> list[RuntimeResult]:
    installable = _installable(row, matrix)
    return [
        peer for peer in working_peers(row, matrix) if installable is None or peer in installable
    ]


def _nearest_releases(row: RuntimeResult, matrix: Matrix) -> list[str]:
    """Return the nearest release on each side that was seen to work, and can be installed."""
    ids = {peer.version: peer.id for peer in _working_releases(row, matrix)}
    alike = (one for one in matrix.runtimes if matrix.series_of(one) == matrix.series_of(row))
    if _installable(row, matrix) is None:
        ids |= {version: version for one in alike for version in one.works_on}
    own, ascending = release_order(row.version), sorted(ids, key=release_order)
    older = [one for one in ascending if release_order(one) < own]
    newer = [one for one in ascending if release_order(one) >= own]
    return [ids[version] for version in (*older[-1:], *newer[:1])]


def release_advice(
    finding: Finding, row: RuntimeResult, matrix: Matrix
) -> tuple[Pattern | None, str]:
    """Advise the releases that work and can be installed, or else the next step."""
    own, measurement = release_order(row.version), matrix.measurement_of(row)
    working = [other for other in matrix.runtimes if is_proven(other, matrix)]
    peers = [release_order(peer.version) for peer in working_peers(row, matrix)]
    peers += map(release_order, row.works_on)
    older, newer = any(peer < own for peer in peers), any(peer > own for peer in peers)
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
    has_graph = matrix.model.ir_version is not None and not matrix.command
    can_fix = has_graph and any(map(is_fixable, (finding, *row.findings)))
    choices = _nearest_releases(row, matrix)
    is_named = measurement.baseline and measurement.baseline.named and not matrix.command
    if row.verdict == "differs" and measurement.baseline and is_named:
        return pattern, (
            f"That is against the baseline you named, {measurement.baseline.name}, which need not "
            "be the right one. To learn which is, compare with your own outputs: --expect FILE."
        )
    if is_the_model_at_fault(row, matrix):
        return "everywhere", (
            "Every release tested is equally far from them. So check that the expected values "
            "belong to these inputs, and then the export. Less likely, the releases share a fault."
        )
    if choices:
        return pattern, _use(choices, row, matrix) + _or_fix(can_fix)
    if not working and not ran_on:
        return _nowhere(finding, row, matrix, can_fix)
    if _installable(row, matrix) is not None:
        step = (
            "Convert the model with `ortmatrix fix`."
            if can_fix
            else "Export the nodes at fault in another precision, or as other operators."
        )
        return pattern, f"No release tested for the target works. {step}"
    if _other_entry(row, matrix):
        return pattern, ""
    # The baseline runs with optimisation off, and so says nothing of the optimiser.
    is_known = ran_on and row.verdict != "differs" and row.main_finding.cause != "optimizer"
    known = f"Another release may help, since onnxruntime {ran_on} runs it. " if is_known else ""
    search = f"To find a release of {row.package} that works, scan more of them with --runtime."
    return pattern, known + search + _or_fix(can_fix)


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
        and not (has_cure or row.works_on)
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


def _use(choices: Sequence[str], row: RuntimeResult, matrix: Matrix) -> str:
    if row.verdict == "differs" and any(gap.case == "zeros" for gap in row.gaps):
        return (
            "The baseline gives only zeros there, so this release may be the better one. Check "
            "against your own outputs: --expect FILE."
        )
    levels = {peer.evidence for peer in _working_releases(row, matrix) if peer.id in choices}
    proof = "seen to load" if "loads" in levels else "seen to run" if "runs" in levels else "tested"
    use = f"Use {' or '.join(choices)} ({proof})."
    if not _only_departs(row, matrix):
        return use
    if matrix.command:
        return f"{use} The test cannot tell which side's answers are right."
    return f"{use} To see which is right, pass known outputs with --expect."


def _or_allow(row: RuntimeResult) -> str:
    """Offer a limit, where all that is wrong is a small difference in values."""
    faults = [one for one in row.differences if one.is_fault]
    is_small = all(
        one.kind == "values" and (one.size or 1) < NOTICEABLE and not (one.limit or one.is_unsteady)
        for one in faults
    )
    # A finding on a program that names no model is about its path, which no limit excuses.
    is_all = all(f.cause == "output_differs" and (f.model or not row.calls) for f in row.findings)
    if not (faults and is_small and is_all):
        return ""
    most = max(faults, key=lambda one: one.size or 0)
    limit = command_line(["--limit", f"{most.output}:l2={2 * (most.size or 0):.1g}"])
    return f"If a difference this small does not matter to you, allow it: {limit}."


def _or_fix(can_fix: bool) -> str:
    return " Or convert the model with `ortmatrix fix`." if can_fix else ""


def _nowhere(
    finding: Finding, row: RuntimeResult, matrix: Matrix, can_fix: bool
) -> tuple[Pattern, str]:
    own = release_order(row.version)
    later = [other for other in matrix.runtimes if release_order(other.version) > own]
    causes = {found.cause for other in later if other.fails for found in other.findings}
    if finding.cause in HEADER_CAUSES and causes - HEADER_CAUSES:
        return "too_old", "Newer releases read it, but fail for another reason."
    if any(other.load.ok for other in later) and not row.load.ok:
        return "too_old", "Newer releases load it, but none was seen to run it."
    if any(other.verdict == "unavailable" for other in later):
        return "too_old", "Newer releases could not be tested here, and may work."
    if finding.session or row.main_finding.session:
        return "everywhere", "No release that was tested is free of this fault." + _or_fix(can_fix)
    search = "Export the model without the nodes at fault."
    advice = "" if finding.workaround else _MODEL_ADVICE.get(finding.cause, search)
    only = "" if matrix.runtimes[1:] else f" Only {row.id} was tested."
    return "everywhere", f"No release that was tested works.{only} {advice}".strip()
