"""Whether a target is met."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Generic

from ortmatrix.judge.criteria import TargetVerdict
from ortmatrix.judge.gate.apis import UnsupportedPort, unsupported_ports
from ortmatrix.judge.gate.needs import rows_by_need, status_of
from ortmatrix.judge.gate.pins import requirement
from ortmatrix.judge.judgement import AnyRow, Judgement, Row
from ortmatrix.judge.kinds import TargetStatus


@dataclass(frozen=True, kw_only=True)
class TargetStanding(Generic[AnyRow]):
    status: TargetStatus
    # The rows that it needs, and those of them that fail it or leave it open.
    rows: list[AnyRow]
    failing: list[AnyRow]
    doubtful: list[AnyRow]
    # The needs that have no row.
    missing: list[str]
    unsupported: list[UnsupportedPort]


def standing_of(target: TargetVerdict, judgement: Judgement[AnyRow]) -> TargetStanding[AnyRow]:
    by_need = rows_by_need(target, target.needs, judgement)
    rows = [row for found in by_need.values() for row in found]
    failing = [row for row in rows if status_of(row, judgement) == "not_met"]
    doubtful = [row for row in rows if status_of(row, judgement) == "unknown"]
    missing = [need for need, found in by_need.items() if not found]
    unsupported = list(unsupported_ports(target, judgement.model))
    status: TargetStatus = "unknown" if missing or doubtful else "met"
    if failing or is_barred_anyway(target, judgement):
        status = "not_met"
    return TargetStanding(
        status=status,
        rows=rows,
        failing=failing,
        doubtful=doubtful,
        missing=missing,
        unsupported=unsupported,
    )


def is_barred_anyway(target: TargetVerdict, judgement: Judgement[Row]) -> bool:
    """Whether the model cannot run there, whatever its rows show."""
    is_unsupported = any(one.is_sure for one in unsupported_ports(target, judgement.model))
    return not target.needs or bool(target.obstacle) or is_unsupported


def with_status(
    target: TargetVerdict, judgement: Judgement[Row], newest: Mapping[str, str]
) -> TargetVerdict:
    standing = standing_of(target, judgement)
    pin = _older_pin(target, judgement, newest) if standing.failing else None
    return replace(target, met=standing.status == "met", status=standing.status, pin=pin)


def _older_pin(
    target: TargetVerdict, judgement: Judgement[Row], newest: Mapping[str, str]
) -> str | None:
    """Return the pin for the older releases that a target can install, where any works."""
    if not target.fallbacks:
        return None
    by_need = rows_by_need(target, (*target.fallbacks, *target.needs), judgement)
    rows = [row for found in by_need.values() for row in found]
    return requirement(rows[0].package, rows, judgement, newest) if rows else None
