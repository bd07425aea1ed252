"""Which rows a target needs, and whether each of them meets it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from ortmatrix.evidence.deployment import EMULATED_PLATFORM, from_id
from ortmatrix.evidence.session import session_of
from ortmatrix.judge.criteria import TargetVerdict
from ortmatrix.judge.gate.acceptance import has_open_caution
from ortmatrix.judge.judgement import AnyRow, Judgement, Row
from ortmatrix.judge.kinds import TargetStatus

# Why a row does not meet a target. The last two count only under --strict, as a caution does.
Unmet = Literal[
    "fails", "caution", "unmeasured", "disputed", "never_ran", "unverified", "edges_cut"
]


def is_proven(row: Row, judgement: Judgement[Row]) -> bool:
    """Whether it works, and did all that the scan asked of it."""
    has_run = row.evidence in ("runs", "agrees") or not judgement.measurement_of(row).run_asked
    return row.works and has_run and row.reason_kind != "disputed" and not row.is_unmeasured


def working_peers(row: Row, judgement: Judgement[AnyRow]) -> list[AnyRow]:
    """Return the rows that work, and differ from this one only in their release."""
    place = judgement.series_of(row), row.cpu
    alike = (one for one in judgement.runtimes if (judgement.series_of(one), one.cpu) == place)
    return [one for one in alike if is_proven(one, judgement)]


def why_unmet(row: Row, judgement: Judgement[Row]) -> Unmet | None:
    """Say why a row does not meet a target that needs it. None if it does."""
    if row.fails and not row.accepted:
        return "fails"
    if judgement.strict and has_open_caution(row, judgement):
        return "caution"
    if row.is_unmeasured:
        return "unmeasured"
    if row.fails:
        return None
    holds: dict[Unmet, object] = {
        "disputed": row.reason_kind == "disputed",
        "never_ran": not is_proven(row, judgement),
        "unverified": judgement.strict and row.evidence != "agrees",
        "edges_cut": judgement.strict and any(gap.kind == "out_of_time" for gap in row.gaps),
    }
    return next((why for why, does in holds.items() if does), None)


def status_of(row: Row, judgement: Judgement[Row]) -> TargetStatus:
    if (unmet := why_unmet(row, judgement)) is None:
        return "met"
    return "not_met" if unmet in ("fails", "caution") else "unknown"


def needed_rows(judgement: Judgement[AnyRow], *, only_unmet: bool = False) -> list[AnyRow]:
    """Return the rows that the targets need. With no target, that is every row."""
    targets = [target for target in judgement.targets if not (only_unmet and target.met)]
    found = [row for target in targets for row in rows_of(target, judgement)]
    return [row for row in judgement.runtimes if row in found or not judgement.targets]


def rows_of(target: TargetVerdict, judgement: Judgement[AnyRow]) -> list[AnyRow]:
    return [row for rows in rows_by_need(target, target.needs, judgement).values() for row in rows]


def rows_by_need(
    target: TargetVerdict, releases: Sequence[str], judgement: Judgement[AnyRow]
) -> dict[str, list[AnyRow]]:
    """Return the rows of each release that a target needs, by id. One not measured has none.

    A real Arm machine serves before an emulator, and that before a machine of another kind.
    """

    def measured(need: str) -> list[AnyRow]:
        wanted = replace(from_id(need), session=session_of(target.session)).on(target.provider)
        return [row for row in judgement.runtimes if row.deployment == wanted]

    def from_own_platform(need: str, platform: str | None) -> list[AnyRow]:
        return [row for row in measured(need) if judgement.platform_of(row) == platform]

    def on_arm(release: str) -> dict[str, list[AnyRow]]:
        real = from_own_platform(release, EMULATED_PLATFORM)
        if any(row.verdict != "unavailable" for row in real):
            return {release: real}
        return {f"{release}@{cpu}": measured(f"{release}@{cpu}") for cpu in cores}

    arm = [from_id(need) for need in target.on_cpus]
    cores, on_cores = dict.fromkeys(need.cpu for need in arm), {need.release for need in arm}
    is_arm_measured = any(rows for release in on_cores for rows in on_arm(release).values())
    found: dict[str, list[AnyRow]] = {}
    for release in releases:
        # One of several platforms does not speak for the others.
        if not is_arm_measured or target.platform is None:
            found[release] = from_own_platform(release, target.platform) or measured(release)
        if is_arm_measured and (release in on_cores or target.platform):
            for need, rows in on_arm(release).items():
                found[need] = found.get(need) or rows
    return found
