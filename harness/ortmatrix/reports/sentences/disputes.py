"""A baseline that does not stand, in words."""

from itertools import pairwise

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.measurement import Witness
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.baselines import disputes
from ortmatrix.reports.matrix.matrix import Matrix

SETTLE_IT = (
    "To settle it, pass your own outputs with --expect, or name the release that you trust with "
    "--baseline."
)
SETTLE_IT_IN_A_PROGRAM = "To settle it, name the release that you trust with --baseline."


def disputing_witness(matrix: Matrix) -> tuple[str, Witness] | None:
    """Return the version of a baseline that its witness disputes, with that witness."""
    for baseline in (measurement.baseline for measurement in matrix.measurements):
        if baseline and baseline.ran_on and baseline.witness and disputes(baseline.witness):
            return baseline.ran_on, baseline.witness
    return None


def dispute_text(matrix: Matrix) -> str:
    """Say at which release the outputs change, and why the baseline does not stand."""
    if (found := disputing_witness(matrix)) is None:
        return ""
    version, witness = found
    what = f"The outputs of {witness.model}" if matrix.command else "The outputs"
    if witness.is_optimiser_at_fault:
        return (
            f"{what} change with optimisation on {version}, the baseline: with that off, it agrees "
            f"with {witness.version}."
        )
    older, newer = _nearest_across(version, witness, matrix)
    doubt = f"{witness.version} is newer"
    if witness.reference_agrees_with == "runtime":
        doubt = f"ONNX's reference implementation agrees with {witness.version}"
    return (
        f"{what} change between {older} and {newer}. {doubt}, so the baseline, {version}, is "
        "disputed: it may be the wrong one."
    )


def _nearest_across(version: str, witness: Witness, matrix: Matrix) -> list[str]:
    """Return the two releases nearest to each other, one on each side, the older first."""
    rows = [row for row in matrix.runtimes if row.package == ONNXRUNTIME.name and not row.cpu]
    agreeing = {version, *(row.version for row in rows if row.reason_kind == "disputed")}
    others = {str(witness.version), *(row.version for row in rows if row.verdict == "differs")}
    # Outwards from the baseline, towards the witness.
    ordered = sorted(agreeing | others, key=release_order, reverse=not witness.is_newer)
    beyond = pairwise(ordered[ordered.index(version) :])
    return sorted(next(pair for pair in beyond if pair[1] in others), key=release_order)
