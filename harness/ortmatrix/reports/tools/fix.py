"""What `fix` answers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ortmatrix.judge.gate.needs import needed_rows
from ortmatrix.judge.gate.targets import is_barred_anyway
from ortmatrix.reports.making import matrix_of
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.next_step import step_for
from ortmatrix.reports.sentences.disputes import SETTLE_IT, dispute_text
from ortmatrix.reports.sentences.rows import result_of
from ortmatrix.reports.tools.results import Repair
from ortmatrix.reports.tools.verification import (
    objections_of,
    objections_to,
    proof_of,
    step_text,
)
from ortmatrix.tools.fix.steps import Attempt
from ortmatrix.tools.fix.verification import Verification
from ortmatrix.wording import command_line, listing, path_argument, sentence, statement

_NO_BASELINE = (
    "The original ran on no baseline, so there is nothing to verify a copy against. Try --baseline "
    "reference, or pass --inputs FILE, with --expect FILE if it opens nowhere. If it is invalid, "
    "export it again."
)


def repair_of(attempt: Attempt) -> Repair:
    matrix = matrix_of(attempt.evidence, attempt.judgement)
    if attempt.outcome == "left_alone":
        repair = _left_alone(matrix)
    elif attempt.outcome == "written" and attempt.verification:
        repair = _success(matrix, attempt.verification, attempt.files)
    else:
        repair = _refusal(matrix, attempt)
    caveats = dict.fromkeys(target.caveat for target in matrix.targets if target.caveat)
    caveats |= dict.fromkeys(statement(target.doubt) for target in matrix.targets if target.doubt)
    return replace(repair, notes=(*repair.notes, *caveats))


def _left_alone(matrix: Matrix) -> Repair:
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


def _success(matrix: Matrix, found: Verification, files: Sequence[Path]) -> Repair:
    weights, out = [file.name for file in files[:-1]], files[-1]
    beside = [f"Keep its weights beside it: {listing(weights)}."] if weights else []
    again = command_line(["ortmatrix", "scan", path_argument(str(out))])
    return Repair(
        out=str(out),
        steps=tuple(map(step_text, found.proofs)),
        verified_on=tuple(row.id for row in found.rows),
        summary=f"{out.name} works on {_names(matrix)}.",
        remedy=f"See where else it works: `{again}`.",
        notes=(*_cautions([result_of(row) for row in found.rows]), *proof_of(found), *beside),
        exit_code=0,
    )


def _refusal(matrix: Matrix, attempt: Attempt) -> Repair:
    """Say why nothing was written."""
    found, remaining = attempt.verification, []
    if attempt.outcome in ("rejected", "no_rewrite"):
        rows = found.rows if found else needed_rows(attempt.judgement)
        objections = list(objections_to(found)) if found else objections_of(rows)
        remaining = [one.text for one in objections]
        remedies = (one.remedy for one in objections if one.remedy)
        remedy = next(remedies, None) or _remedy(matrix, [result_of(row) for row in rows])
    else:
        remaining = [sentence(f"{t.name}: {t.reason}") for t in matrix.targets if not t.met]
        remedy = _remedy_before_rewriting(matrix, attempt)
    if attempt.outcome == "no_baseline" and attempt.row:
        remaining += [one.text for one in objections_of([attempt.row])]
    if attempt.obstacle:
        remaining.append(sentence(f"No rewrite fits: {attempt.obstacle}"))
    return Repair(
        out=None,
        steps=tuple(map(step_text, found.proofs)) if found else (),
        summary=f"No fix for {_names(matrix)} could be verified, so nothing was written.",
        remaining=tuple(remaining),
        remedy=remedy,
        exit_code=attempt.exit_code,
        rejected=str(attempt.files[0]) if attempt.files else None,
    )


def _remedy_before_rewriting(matrix: Matrix, attempt: Attempt) -> str:
    if attempt.outcome == "no_baseline":
        return _NO_BASELINE
    if attempt.outcome == "disputed":
        return f"{dispute_text(matrix)} {SETTLE_IT}"
    if attempt.row:
        remedy = next(row for row in matrix.runtimes if row.id == attempt.row.id).findings[0].remedy
        return remedy if attempt.outcome == "unavailable" else f"No model runs there. {remedy}"
    if not all(target.needs for target in matrix.targets):
        return "Choose a target that has a wheel."
    steps = (step_for(one, matrix) for one in matrix.targets if is_barred_anyway(one, matrix))
    return next(step.words for step in steps if step and not step.command)


def _remedy(matrix: Matrix, rows: Sequence[RuntimeResult]) -> str:
    failing = [row for row in rows if row.fails]
    if not failing:
        if cautions := [c.summary for row in rows for c in row.cautions if c.kind == "cpu"]:
            return cautions[0]
        return "Verify it against your own outputs: --inputs FILE --expect FILE."
    row, path = failing[0], path_argument(matrix.model.path)
    explain = f"`{command_line(['ortmatrix', 'explain', path, '--runtime', row.id])}`"
    last = row.main_finding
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
