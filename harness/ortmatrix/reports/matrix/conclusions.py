"""Everything in a matrix that follows from its rows. It is drawn once, as the last step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.rules import Rule, Rules
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.acceptance import accepted_reason, unused_entries, used_entries
from ortmatrix.judge.gate.needs import status_of
from ortmatrix.judge.gate.pins import admitted, beside, requirement, specifier
from ortmatrix.judge.gate.targets import older_pin, standing_of
from ortmatrix.judge.thresholds import FLOAT32_TOLERANCE
from ortmatrix.judge.verdict import judge
from ortmatrix.reports.matrix.matrix import Acceptance, Matrix, Pin, TargetResult, worst_status
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.reasons import reason_text
from ortmatrix.reports.sentences.remedies import with_remedy
from ortmatrix.reports.sentences.targets import caveat_text, standing_text


def conclude(matrix: Matrix, newest: Mapping[str, str]) -> Matrix:
    """Draw the remedies, pins and targets from a matrix's rows.

    `newest` has, for each package, the newest release that is known to exist.
    """

    def place(row: RuntimeResult) -> tuple[object, ...]:
        *series, session = matrix.series_of(row)
        return *series, str(session), row.cpu or "", release_order(row.version), row.id

    matrix = replace(matrix, runtimes=tuple(sorted(matrix.runtimes, key=place)))
    for step in (_judged, _accepted, _advised):
        matrix = replace(matrix, runtimes=tuple(step(row, matrix) for row in matrix.runtimes))
    plain = [row for row in matrix.runtimes if row.package == ONNXRUNTIME.name]
    untargeted = [status_of(row, matrix) for row in matrix.runtimes if not matrix.targets]
    unused = unused_entries(matrix)
    return replace(
        matrix,
        pins=_pins(matrix, newest),
        supported=specifier(admitted(plain, matrix), newest.get(ONNXRUNTIME.name)),
        targets=tuple(_target(target, matrix, newest) for target in matrix.targets),
        measurements=_with_unused_entries_noted(matrix, unused),
        strict=matrix.strict and ("not_met" if unused else worst_status(untargeted)),
        unscanned=(),
    )


def _judged(row: RuntimeResult, matrix: Matrix) -> RuntimeResult:
    """Judge a row's facts again. They can take a "works" away, and never overturn a failure."""
    # A table that names no outputs, as a migrated one, can show nothing but a dispute.
    if not row.works or not (row.facts.outputs or row.facts.is_disputed):
        return row
    rules = matrix.measurement_of(row).rules or Rules(Rule(tolerance=FLOAT32_TOLERANCE))
    found = judge(row.facts, rules)
    if (found.verdict, found.reason) == (row.verdict, row.reason_kind):
        return row
    reason = reason_text(found) or row.reason
    return replace(
        row, verdict=found.verdict, evidence=found.level, reason_kind=found.reason, reason=reason
    )


def _accepted(row: RuntimeResult, matrix: Matrix) -> RuntimeResult:
    return replace(row, accepted=accepted_reason(row, matrix))


def _advised(row: RuntimeResult, matrix: Matrix) -> RuntimeResult:
    return replace(row, findings=tuple(with_remedy(f, row, matrix) for f in row.findings))


def _target(target: TargetResult, matrix: Matrix, newest: Mapping[str, str]) -> TargetResult:
    standing = standing_of(target, matrix)
    return replace(
        target,
        met=standing.status == "met",
        status=standing.status,
        reason=standing_text(target, standing, matrix),
        caveat=caveat_text(target, standing, matrix),
        pin=older_pin(target, matrix, newest) if standing.failing else None,
    )


def _pins(matrix: Matrix, newest: Mapping[str, str]) -> tuple[Pin, ...]:
    return tuple(
        Pin(
            package=series.package,
            provider=series.provider,
            platform=series.platform,
            emulated=series.is_emulated,
            session=series.session.as_dict(),
            requirement=(pin := requirement(series.package, rows, matrix, newest)),
            also=beside(pin),
        )
        for series, rows in groupby(matrix.runtimes, matrix.series_of)
    )


def conclude_together(matrices: Sequence[Matrix], newest: Mapping[str, str]) -> list[Matrix]:
    """Conclude the models of one scan. They go together, since an accept entry can be for all."""
    used = [used_entries(matrix) for matrix in matrices]

    def marked(entry: Acceptance, own: set[Acceptance]) -> Acceptance:
        return replace(entry, serves_others=any(entry in one for one in used if one is not own))

    return [
        conclude(replace(matrix, accept=tuple(marked(e, own) for e in matrix.accept)), newest)
        for matrix, own in zip(matrices, used, strict=True)
    ]


def _with_unused_entries_noted(
    matrix: Matrix, unused: Sequence[Acceptance]
) -> tuple[Measurement, ...]:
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
