"""From a judgement to the public Matrix, which has every reason and remedy in words."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.runtime import fields_of
from ortmatrix.judge.criteria import Acceptance, TargetVerdict
from ortmatrix.judge.gate.acceptance import unused_entries
from ortmatrix.judge.gate.pins import Releases
from ortmatrix.judge.gate.steps import apply_gate
from ortmatrix.judge.gate.targets import standing_of
from ortmatrix.judge.judgement import Judgement
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.judge.thresholds import FLOAT32_TOLERANCE
from ortmatrix.judge.verdict import judge_table
from ortmatrix.reports.matrix.matrix import Matrix, MeasurementResult, TargetResult
from ortmatrix.reports.matrix.privacy import without_local_paths
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.gaps import left_out_texts
from ortmatrix.reports.sentences.notes import baseline_notes
from ortmatrix.reports.sentences.reasons import reason_text
from ortmatrix.reports.sentences.remedies import with_remedy
from ortmatrix.reports.sentences.rows import result_of
from ortmatrix.reports.sentences.targets import caveat_text, standing_text


def matrix_of(evidence: Evidence, judgement: Judgement[JudgedRow], command: str = "") -> Matrix:
    """Put a judgement into words. `command` is the one that the user typed."""
    rows = tuple(result_of(row, judgement) for row in judgement.runtimes)
    measurement, left_out = evidence.measurement, tuple(left_out_texts(evidence.sampling))
    gaps = dict.fromkeys(gap.what for row in rows for gap in row.gaps)
    notes = (*measurement.notes, *baseline_notes(evidence, rows))
    described = MeasurementResult(
        **fields_of(replace(measurement, command=command, notes=notes), Measurement),
        left_out=left_out,
        not_exercised=(*gaps, *left_out),
    )
    matrix = Matrix(
        model=evidence.model,
        command=evidence.command,
        models=evidence.models,
        runtimes=rows,
        measurements=(described,),
        supported=judgement.supported,
        pins=judgement.pins,
        targets=tuple(map(target_result, judgement.targets)),
        accept=judgement.accept,
        strict=judgement.strict,
    )
    return _with_advice(without_local_paths(matrix, evidence))


def gated_again(matrix: Matrix, known: Releases) -> Matrix:
    """Put stored rows through the gate, as after a merge or with other targets."""
    rows = tuple(_judged_again(row, matrix.measurement_of(row).rules) for row in matrix.runtimes)
    return _with_advice(apply_gate(replace(matrix, runtimes=rows, unscanned=()), known))


def _judged_again(row: RuntimeResult, rules: Rules | None) -> RuntimeResult:
    """Judge a row's stored facts. They can take a pass away, and never overturn a failure."""
    # A table that names no outputs, as a migrated one, can show nothing but a dispute.
    if not row.works or not (row.facts.outputs or row.facts.is_disputed):
        return row
    found = judge_table(row.facts, rules or Rules(Rule(tolerance=FLOAT32_TOLERANCE)))
    if (found.verdict, found.reason) == (row.verdict, row.reason_kind):
        return row
    reason = reason_text(found) or row.reason
    return replace(
        row, verdict=found.verdict, evidence=found.level, reason_kind=found.reason, reason=reason
    )


def target_result(target: TargetVerdict) -> TargetResult:
    return TargetResult(**fields_of(target, TargetVerdict))


def _with_advice(matrix: Matrix) -> Matrix:
    """Add the sentences that depend on the other rows, and on the targets."""

    def advised(row: RuntimeResult) -> RuntimeResult:
        return replace(row, findings=tuple(with_remedy(f, row, matrix) for f in row.findings))

    def explained(target: TargetResult) -> TargetResult:
        standing = standing_of(target, matrix)
        reason = standing_text(target, standing, matrix)
        return replace(target, reason=reason, caveat=caveat_text(target, standing, matrix))

    return replace(
        matrix,
        runtimes=tuple(map(advised, matrix.runtimes)),
        targets=tuple(map(explained, matrix.targets)),
        measurements=_with_unused_entries_noted(matrix, unused_entries(matrix)),
    )


def _with_unused_entries_noted(
    matrix: Matrix, unused: Sequence[Acceptance]
) -> tuple[MeasurementResult, ...]:
    earlier = set(map(_unused_note, matrix.accept))
    first, *rest = (
        replace(measurement, notes=tuple(note for note in measurement.notes if note not in earlier))
        for measurement in matrix.measurements
    )
    return replace(
        first, notes=tuple(dict.fromkeys([*first.notes, *map(_unused_note, unused)]))
    ), *rest


def _unused_note(entry: Acceptance) -> str:
    return (
        f"The accept entry for {entry.runtime} ('{entry.reason}') excuses nothing there; "
        "remove it from pyproject.toml."
    )
