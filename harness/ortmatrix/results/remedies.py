"""What to do about a finding, given everything else that was measured."""

from dataclasses import replace

from ortmatrix.results.matrix import Cause, Finding, Matrix, Pattern, RuntimeResult
from ortmatrix.results.pins import release_order

HEADER_CAUSES: frozenset[Cause] = frozenset({"ir_too_new", "opset_too_new", "unused_import"})
# Causes that `ortmatrix fix` has a rewrite for.
FIXABLE: frozenset[Cause] = HEADER_CAUSES | {"op_undefined", "no_kernel"}
_MODEL_ADVICE: dict[Cause, str] = {
    "ir_too_new": "Export with a lower IR version.",
    "opset_too_new": "Export with a lower opset.",
    "unused_import": "Drop the unused import.",
    "op_undefined": "Export with an opset that defines the operator.",
    "unknown_op": "Export without the operator, or ship the library that registers it.",
    "no_kernel": "Cast to a type that has a kernel, or export without the operator.",
    "bad_attribute": "Export with the opset that the nodes were written for.",
    "invalid_model": "Export it again; `modelmeta check` may say more.",
}
_FIND_THE_NODE = "Export without the node at fault."


def with_remedy(finding: Finding, row: RuntimeResult, matrix: Matrix) -> Finding:
    if row.verdict == "unavailable" or finding.cause == "host":
        return replace(finding, pattern="host", remedy=finding.workaround)
    pattern, way_out = _way_out(finding, row, matrix)
    return replace(finding, pattern=pattern, remedy=f"{way_out} {finding.workaround}".strip())


def _way_out(finding: Finding, row: RuntimeResult, matrix: Matrix) -> tuple[Pattern | None, str]:
    own = release_order(row.version)
    working = sorted(
        (other for other in matrix.runtimes if other.works),
        key=lambda other: release_order(other.version),
    )
    peers = [other for other in working if matrix.series_of(other) == matrix.series_of(row)]
    older = [peer.id for peer in peers if release_order(peer.version) < own]
    newer = [peer.id for peer in peers if release_order(peer.version) > own]
    evidence = "measured to work" if matrix.measurement_of(row).run_asked else "measured to load it"
    has_graph = matrix.model.ir_version is not None
    or_fix = ", or try `ortmatrix fix`" if finding.cause in FIXABLE and has_graph else ""
    if older:
        choices = " or ".join(older[-1:] + newer[:1])
        return "regression", f"A regression: use {choices}, {evidence}."
    if newer:
        return "too_old", f"Upgrade to {newer[0]}, {evidence}{or_fix}."
    if working:
        other = working[-1]
        return None, f"Use {other.package} {other.version}, {evidence}{or_fix}."
    baseline = matrix.measurement_of(row).baseline
    if baseline and baseline.version:
        is_newer = row.package == "onnxruntime" and release_order(baseline.version) > own
        return "too_old" if is_newer else None, f"Use {baseline.name}, {evidence}{or_fix}."
    later = (r for r in matrix.runtimes if r.fails and release_order(r.version) > own)
    causes = {found.cause for other in later for found in other.findings}
    if finding.cause in HEADER_CAUSES and causes - HEADER_CAUSES:
        return "too_old", "Newer releases read it, but fail for another reason."
    advice = _MODEL_ADVICE.get(finding.cause, "" if finding.workaround else _FIND_THE_NODE)
    return "everywhere", f"No measured release works. {advice}".strip()
