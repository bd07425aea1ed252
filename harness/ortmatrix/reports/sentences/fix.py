"""What `fix` answers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ortmatrix.judge.gate.needs import needed_rows
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.tool_results import Repair
from ortmatrix.tools.fix.search import Candidate
from ortmatrix.tools.fix.verification import Verification
from ortmatrix.wording import command_line, listing, path_argument, sentence

NO_BASELINE = (
    "The original ran on no baseline, so there is nothing to verify a copy against. Try --baseline "
    "reference, or pass --inputs FILE, with --expect FILE if it opens nowhere. If it is invalid, "
    "export it again."
)


def left_alone(matrix: Matrix) -> Repair:
    rows = needed_rows(matrix)
    doubts = [sentence(f"Not verified on {r.id}: {r.reason}") for r in rows if r.verdict != "ok"]
    verb = "runs" if doubts else "works"
    return Repair(
        out=None,
        verified_on=tuple(row.id for row in rows if row.verdict == "ok"),
        summary=f"{matrix.model.name} already {verb} on {_names(matrix)}, so nothing was written.",
        remedy="No fault was found to fix. Scan it with --inputs and --expect to verify it."
        if doubts
        else "Use it as it is.",
        notes=(*doubts, *_cautions(rows)),
        exit_code=0,
    )


def success(matrix: Matrix, found: Verification, out: Path, weights: Sequence[str]) -> Repair:
    beside = [f"Keep its weights beside it: {listing(weights)}."] if weights else []
    again = command_line(["ortmatrix", "scan", path_argument(str(out))])
    return Repair(
        out=str(out),
        steps=tuple(found.steps),
        verified_on=tuple(row.id for row in found.rows),
        summary=f"{out.name} works on {_names(matrix)}.",
        remedy=f"See where else it works: `{again}`.",
        notes=(*_cautions(found.rows), *found.proof, *beside),
        exit_code=0,
    )


def refusal(matrix: Matrix, candidate: Candidate, found: Verification) -> Repair:
    """Say why nothing was written.

    `found` is about the best copy; about the original if no rewrite fitted.
    """
    obstacle = [sentence(f"No rewrite fits: {candidate.obstacle}")] if candidate.obstacle else []
    remedy = next((one.remedy for one in found.objections if one.remedy), None)
    return replace(
        nothing_written(matrix, [*(one.text for one in found.objections), *obstacle]),
        steps=tuple(found.steps),
        remedy=remedy or _remedy(matrix, found.rows),
    )


def nothing_written(matrix: Matrix, remaining: Sequence[str]) -> Repair:
    summary = f"No fix for {_names(matrix)} could be verified, so nothing was written."
    return Repair(out=None, summary=summary, remaining=tuple(remaining), exit_code=1)


def _remedy(matrix: Matrix, rows: Sequence[RuntimeResult]) -> str:
    failing = [row for row in rows if row.fails]
    if not failing:
        if cautions := [c.summary for row in rows for c in row.cautions if c.kind == "cpu"]:
            return cautions[0]
        return "Verify it against your own outputs: --inputs FILE --expect FILE."
    row, path = failing[0], path_argument(matrix.model.path)
    explain = f"`{command_line(['ortmatrix', 'explain', path, '--runtime', row.id])}`"
    last = row.findings[-1]
    # For these causes, the workaround is this very command.
    if last.workaround and last.cause not in ("bad_attribute", "external_constant", "host"):
        return last.workaround
    opset = min(one.max_opset or 0 for one in failing)
    if matrix.model.opsets.get("", 0) > opset and not row.load.ok:
        return (
            f"Export again at opset {opset} or lower (PyTorch: opset_version={opset}; skl2onnx: "
            f"target_opset={opset}), without what remains. {explain} names the nodes."
        )
    baseline = matrix.measurements[0].baseline
    if not (baseline and baseline.ran_on):
        return f"No release was seen to run the original. {explain} names the nodes at fault."
    scan = command_line(["ortmatrix", "scan", path])
    return f"Use another release: `{scan}` finds those that work, and {explain} the nodes at fault."


def _cautions(rows: Sequence[RuntimeResult]) -> list[str]:
    summaries = {c.when: f"{row.id}: {c.summary}" for row in rows for c in row.cautions}
    return [f"Caution, when {when}, on {summary}" for when, summary in summaries.items()]


def _names(matrix: Matrix) -> str:
    return listing(target.name for target in matrix.targets)
