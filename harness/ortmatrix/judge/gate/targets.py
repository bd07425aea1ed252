"""Whether a target is met."""

from collections.abc import Mapping
from dataclasses import dataclass

from ortmatrix.evidence.deployment import Deployment, from_id
from ortmatrix.judge.gate.apis import Barred, barred_from
from ortmatrix.judge.gate.needs import is_proven, rows_by_need, status_of
from ortmatrix.judge.gate.pins import requirement
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult, TargetStatus
from ortmatrix.reports.matrix.row import RuntimeResult


@dataclass(frozen=True, kw_only=True)
class Standing:
    status: TargetStatus
    # The rows that speak for it, and those of them that fail it or leave it open.
    rows: list[RuntimeResult]
    failing: list[RuntimeResult]
    doubtful: list[RuntimeResult]
    # The needs that have no row.
    missing: list[str]
    barred: list[Barred]


def standing_of(target: TargetResult, matrix: Matrix) -> Standing:
    by_need = rows_by_need(target, target.needs, matrix)
    rows = [row for found in by_need.values() for row in found]
    failing = [row for row in rows if status_of(row, matrix) == "not_met"]
    doubtful = [row for row in rows if status_of(row, matrix) == "unknown"]
    missing = [need for need, found in by_need.items() if not found]
    barred = list(barred_from(target, matrix.model))
    status: TargetStatus = "unknown" if missing or doubtful else "met"
    if failing or not target.needs or target.obstacle or any(one.is_sure for one in barred):
        status = "not_met"
    return Standing(
        status=status,
        rows=rows,
        failing=failing,
        doubtful=doubtful,
        missing=missing,
        barred=barred,
    )


def older_pin(target: TargetResult, matrix: Matrix, newest: Mapping[str, str]) -> str | None:
    """Return the pin for the older releases that a target can install, where any works."""
    if not target.fallbacks:
        return None
    by_need = rows_by_need(target, (*target.fallbacks, *target.needs), matrix)
    rows = [row for found in by_need.values() for row in found]
    return requirement(rows[0].package, rows, matrix, newest) if rows else None


def older_releases_to_emulate(matrix: Matrix) -> tuple[Deployment, ...]:
    """Choose, for each Arm target that fails and has no pin yet, the next release to emulate."""
    ids = {row.id for row in matrix.runtimes}
    working = {row.id for row in matrix.runtimes if is_proven(row, matrix)}
    older: list[Deployment] = []
    for target in matrix.targets:
        cpus = [from_id(need).cpu for need in target.on_cpus if need in ids]
        if cpus and standing_of(target, matrix).failing and not older_pin(target, matrix, {}):
            untried = [r for r in target.fallbacks if r in working and f"{r}@{cpus[0]}" not in ids]
            older += [from_id(f"{release}@{cpu}") for release in untried[-1:] for cpu in cpus]
    return tuple(dict.fromkeys(older))
