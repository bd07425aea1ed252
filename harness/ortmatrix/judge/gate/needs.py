"""Which rows speak for a target, and whether each of them serves it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ortmatrix.evidence.deployment import EMULATED_PLATFORM, from_id
from ortmatrix.evidence.session import session_of
from ortmatrix.judge.gate.acceptance import open_cautions
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult, TargetStatus
from ortmatrix.reports.matrix.row import RuntimeResult

Rows = dict[str, list[RuntimeResult]]
# Why a row does not serve. The last two count only under --strict, as a caution does.
Shortfall = Literal[
    "fails", "caution", "unmeasured", "disputed", "never_ran", "unverified", "edges_cut"
]


def is_proven(row: RuntimeResult, matrix: Matrix) -> bool:
    """Whether it works, and did all that the scan asked of it."""
    has_run = row.evidence in ("runs", "agrees") or not matrix.measurement_of(row).run_asked
    return row.works and has_run and row.reason_kind != "disputed" and not row.is_unmeasured


def shortfall_of(row: RuntimeResult, matrix: Matrix) -> Shortfall | None:
    """Say why a row does not serve a target that needs it. None if it does."""
    if row.fails and not row.accepted:
        return "fails"
    if matrix.strict and open_cautions(row, matrix):
        return "caution"
    holds: dict[Shortfall, object] = {
        "unmeasured": row.is_unmeasured,
        "disputed": row.reason_kind == "disputed",
        "never_ran": not is_proven(row, matrix),
        "unverified": matrix.strict and row.evidence != "agrees",
        "edges_cut": matrix.strict and any(gap.kind == "out_of_time" for gap in row.gaps),
    }
    return None if row.fails else next((why for why, does in holds.items() if does), None)


def status_of(row: RuntimeResult, matrix: Matrix) -> TargetStatus:
    if (shortfall := shortfall_of(row, matrix)) is None:
        return "met"
    return "not_met" if shortfall in ("fails", "caution") else "unknown"


def needed_rows(matrix: Matrix, *, only_unmet: bool = False) -> list[RuntimeResult]:
    """Return the rows that the targets need. With no target, that is every row."""
    targets = [target for target in matrix.targets if not (only_unmet and target.met)]
    found = [row for target in targets for row in rows_of(target, matrix)]
    return [row for row in matrix.runtimes if row in found or not matrix.targets]


def rows_of(target: TargetResult, matrix: Matrix) -> list[RuntimeResult]:
    return [row for rows in rows_by_need(target, target.needs, matrix).values() for row in rows]


def rows_by_need(target: TargetResult, releases: Sequence[str], matrix: Matrix) -> Rows:
    """Return the rows that speak for each need, by its id. One not measured has none.

    A real Arm machine serves before an emulator, and that before a machine of another kind.
    """

    def measured(need: str) -> list[RuntimeResult]:
        wanted = replace(from_id(need), session=session_of(target.session)).on(target.provider)
        return [row for row in matrix.runtimes if row.deployment == wanted]

    def from_own_platform(need: str, platform: str | None) -> list[RuntimeResult]:
        return [row for row in measured(need) if matrix.platform_of(row) == platform]

    def on_arm(release: str) -> Rows:
        real = from_own_platform(release, EMULATED_PLATFORM)
        if any(row.verdict != "unavailable" for row in real):
            return {release: real}
        return {f"{release}@{cpu}": measured(f"{release}@{cpu}") for cpu in cores}

    arm = [from_id(need) for need in target.on_cpus]
    cores, on_cores = dict.fromkeys(need.cpu for need in arm), {need.release for need in arm}
    is_arm_measured = any(rows for release in on_cores for rows in on_arm(release).values())
    found: Rows = {}
    for release in releases:
        # One of several platforms does not speak for the others.
        if not is_arm_measured or target.platform is None:
            found[release] = from_own_platform(release, target.platform) or measured(release)
        if is_arm_measured and (release in on_cores or target.platform):
            for need, rows in on_arm(release).items():
                found[need] = found.get(need) or rows
    return found
