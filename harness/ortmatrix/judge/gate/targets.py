"""Whether a target is met."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

from ortmatrix.evidence.deployment import from_id, package_named
from ortmatrix.judge.criteria import TargetVerdict, Tool
from ortmatrix.judge.gate.apis import UnsupportedPort, can_serve, unsupported_ports
from ortmatrix.judge.gate.needs import rows_by_need, status_of
from ortmatrix.judge.gate.pins import Releases, admitted, requirement
from ortmatrix.judge.gate.tool_pins import tool_pin
from ortmatrix.judge.judgement import AnyRow, Judgement, Pin, Row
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
    status: TargetStatus = "unknown" if missing or doubtful or target.doubt else "met"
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


def with_status(target: TargetVerdict, judgement: Judgement[Row], known: Releases) -> TargetVerdict:
    standing = standing_of(target, judgement)
    pin = _older_pin(target, judgement, known) if standing.failing else None
    return replace(target, met=standing.status == "met", status=standing.status, pin=pin)


def for_their_tools(pin: Pin, rows: Sequence[Row], judgement: Judgement[Row]) -> list[Pin]:
    """Return a series' pin once for each tool of the targets that need its package."""
    by_tool: defaultdict[Tool | None, list[TargetVerdict]] = defaultdict(list)
    for target in judgement.targets:
        if any(from_id(need).package.name == pin.package for need in target.needs):
            is_stand_in = target.choices and package_named(pin.package).ecosystem == "pypi"
            by_tool[target.tool if is_stand_in else None].append(target)
    works, pins = admitted(rows, judgement), []
    for tool, targets in by_tool.items():
        if tool is None:
            pins.append(pin)
            continue
        choices = targets[0].choices
        good = [
            choice
            for choice, wheel in choices.items()
            if works.get(wheel) and all(can_serve(t, judgement.model, choice) for t in targets)
        ]
        line = tool_pin(tool, list(choices), good)
        pins.append(replace(pin, tool=tool, requirement=line, also=None))
    return pins or [pin]


def _older_pin(target: TargetVerdict, judgement: Judgement[Row], known: Releases) -> str | None:
    """Return the pin for the older releases that a target can install, where any works."""
    if not target.fallbacks:
        return None
    by_need = rows_by_need(target, (*target.fallbacks, *target.needs), judgement)
    rows = [row for found in by_need.values() for row in found]
    return requirement(rows[0].package, rows, judgement, known) if rows else None
