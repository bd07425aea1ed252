"""Everything in a matrix that follows from its evidence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ortmatrix.policy.acceptance import accepted_reason, idle_entries
from ortmatrix.policy.assess import Policy, assess
from ortmatrix.policy.gate import judge_target
from ortmatrix.policy.pins import admitted, requirement, specifier
from ortmatrix.policy.reasons import reason_text
from ortmatrix.policy.remedies import with_remedy
from ortmatrix.policy.standing import standing, worst_of
from ortmatrix.results.deployment import ONNXRUNTIME
from ortmatrix.results.matrix import Acceptance, Matrix, Pin, RuntimeResult
from ortmatrix.results.versions import release_order


def conclude(matrix: Matrix, newest: Mapping[str, str]) -> Matrix:
    """`newest` has, for each package, the newest release that is known to exist."""

    def place(row: RuntimeResult) -> tuple[object, ...]:
        *series, session = matrix.series_of(row)
        return *series, str(session), row.cpu or "", release_order(row.version), row.id

    matrix = replace(matrix, runtimes=tuple(sorted(matrix.runtimes, key=place)))
    for step in (_judged, _advised):
        matrix = replace(matrix, runtimes=tuple(step(row, matrix) for row in matrix.runtimes))
    plain = [row for row in matrix.runtimes if row.package == ONNXRUNTIME.name]
    untargeted = {standing(row, matrix)[0] for row in matrix.runtimes if not matrix.targets}
    return replace(
        matrix,
        pins=_pins(matrix, newest),
        supported=specifier(admitted(plain, matrix), newest.get(ONNXRUNTIME.name)),
        targets=tuple(judge_target(target, matrix, newest) for target in matrix.targets),
        strict=matrix.strict and worst_of(untargeted),
    )


def _judged(row: RuntimeResult, matrix: Matrix) -> RuntimeResult:
    # New evidence can take a "works" away. It never overturns a failure.
    if row.observed and row.works:
        found = assess(row.observed, Policy(matrix.measurement_of(row).tolerance or 0))
        reason = reason_text(found, row.observed)
        row = replace(row, verdict=found.verdict, evidence=found.level, reason=reason)
    return replace(row, accepted=accepted_reason(row, matrix))


def _advised(row: RuntimeResult, matrix: Matrix) -> RuntimeResult:
    return replace(row, findings=tuple(with_remedy(f, row, matrix) for f in row.findings))


def _pins(matrix: Matrix, newest: Mapping[str, str]) -> tuple[Pin, ...]:
    return tuple(
        Pin(
            package=series.package,
            provider=series.provider,
            platform=series.platform,
            emulated=series.is_emulated,
            session=series.session.as_dict(),
            requirement=requirement(series.package, rows, matrix, newest),
        )
        for series, rows in groupby(matrix.runtimes, matrix.series_of)
    )


def with_idle_entries_noted(
    matrices: Sequence[Matrix], is_judged: Callable[[Acceptance], bool] = lambda _: True
) -> list[Matrix]:
    """Taken over all models of a scan, since one entry can be for several."""
    idle = set(filter(is_judged, idle_entries(matrices)))

    def noted(matrix: Matrix) -> Matrix:
        notes = [_idle_note(entry) for entry in matrix.accept if entry in idle]
        if not notes:
            return matrix
        first, *rest = matrix.measurements
        first = replace(first, notes=tuple(dict.fromkeys([*first.notes, *notes])))
        return replace(matrix, measurements=(first, *rest), strict=matrix.strict and "not_met")

    return list(map(noted, matrices))


def _idle_note(entry: Acceptance) -> str:
    return (
        f"The accept entry for {entry.runtime} ('{entry.reason}') excuses nothing there; "
        "remove it from pyproject.toml."
    )
