"""What one row counts for. The pin, the gate, remedies, reports and `diff` all ask here."""

from ortmatrix.policy.acceptance import open_cautions
from ortmatrix.results.matrix import Matrix, RuntimeResult, Standing


def is_proven(row: RuntimeResult, matrix: Matrix) -> bool:
    """It works, and did all that the scan asked of it."""
    has_run = row.evidence in ("runs", "agrees") or not matrix.measurement_of(row).run_asked
    return row.works and has_run and not is_disputed(row)


def is_disputed(row: RuntimeResult) -> bool:
    return row.observed is not None and row.observed.baseline == "disputed"


def standing(row: RuntimeResult, matrix: Matrix) -> tuple[Standing, str]:
    """Whether it meets a need, and if not, why."""
    if row.fails and not row.accepted:
        return "not_met", row.reason
    if matrix.strict and (cautions := open_cautions(row, matrix)):
        return "not_met", f"a caution, under --strict, when {cautions[0].when}"
    if row.fails:
        return "met", ""
    if row.verdict == "unavailable":
        return "unknown", f"could not be measured: {row.reason}"
    if not is_proven(row, matrix):
        how = "ran the model, but" if is_disputed(row) else "loads the model but has not run it:"
        return "unknown", f"{how} {row.reason}"
    if matrix.strict and row.evidence != "agrees":
        return "unknown", f"is not verified, which --strict asks for: {row.reason}"
    return "met", ""


def worst_of(standings: set[Standing]) -> Standing:
    return "not_met" if "not_met" in standings else "unknown" if "unknown" in standings else "met"
