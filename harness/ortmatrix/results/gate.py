"""Whether a target is met."""

from dataclasses import replace

from ortmatrix.results.matrix import Matrix, RuntimeResult, TargetResult
from ortmatrix.results.pins import requirement
from ortmatrix.wording import listing


def judge_target(target: TargetResult, matrix: Matrix) -> TargetResult:
    rows = [row for runtime in target.needs for row in _rows_for(runtime, target, matrix)]
    failing = [row for row in rows if row.fails]
    doubts = [doubt for runtime in target.needs if (doubt := _doubt(runtime, target, matrix))]
    target = replace(target, met=False, pin=None, caveat=_caveat(target, rows, matrix))
    if not target.needs:
        return replace(target, status="not_met", reason="no release can be installed there")
    if failing:
        names = listing(dict.fromkeys(row.id for row in failing))
        reason = f"fails on {names}: {failing[-1].reason}"
        return replace(target, status="not_met", reason=reason, pin=_older_pin(target, matrix))
    if doubts:
        more = f" (and {len(doubts) - 1} more)" if len(doubts) > 1 else ""
        return replace(target, status="unknown", reason=doubts[0] + more)
    if any(not row.run.ok for row in rows):
        reason = f"loads on {listing(target.needs)}; not run"
    elif any(row.verdict == "unverified" for row in rows):
        reason = f"runs on {listing(target.needs)}; outputs not verified"
    else:
        reason = f"works on {listing(target.needs)}"
    return replace(target, met=True, status="met", reason=reason)


def _rows_for(runtime: str, target: TargetResult, matrix: Matrix) -> list[RuntimeResult]:
    """Rows from the target's own platform if there are any, else those from every platform."""
    rows = [row for row in matrix.runtimes if row.id == runtime]
    native = [row for row in rows if matrix.measurement_of(row).host.platform == target.platform]
    return native or rows


def _is_proven(row: RuntimeResult, matrix: Matrix) -> bool:
    return row.works and (row.run.ok or not matrix.measurement_of(row).run_asked)


def _doubt(runtime: str, target: TargetResult, matrix: Matrix) -> str:
    rows = _rows_for(runtime, target, matrix)
    if not rows:
        return f"{runtime} was not measured"
    for row in rows:
        if row.verdict == "unavailable":
            return f"{runtime} could not be measured: {row.reason}"
        if not _is_proven(row, matrix):
            return f"{runtime} loads the model but has not run it: {row.reason}"
    return ""


def _older_pin(target: TargetResult, matrix: Matrix) -> str | None:
    if not target.fallbacks:
        return None
    runtimes = (*target.fallbacks, *target.needs)
    rows = [row for runtime in runtimes for row in _rows_for(runtime, target, matrix)]
    return requirement(rows[0].package, [r for r in rows if r.fails or _is_proven(r, matrix)])


def _caveat(target: TargetResult, rows: list[RuntimeResult], matrix: Matrix) -> str:
    measured_on = {matrix.measurement_of(row).host.platform for row in rows}
    elsewhere = ""
    if target.platform and measured_on - {target.platform}:
        elsewhere = (
            f"Measured on the {listing(sorted(measured_on))} build of the same release, "
            f"not on {target.platform}."
        )
    return f"{elsewhere} {target.note}".strip()
