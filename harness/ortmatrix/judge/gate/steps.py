"""The gate, step by step. It needs only the rows, so it serves stored results too."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.versions import release_order
from ortmatrix.judge.gate.acceptance import accepted_reason, unused_entries
from ortmatrix.judge.gate.needs import status_of
from ortmatrix.judge.gate.pins import admitted, beside, requirement, specifier
from ortmatrix.judge.gate.targets import for_their_tools, with_status
from ortmatrix.judge.judgement import Judgement, Pin, Row
from ortmatrix.judge.kinds import TargetStatus, worst_status

AnyJudgement = TypeVar("AnyJudgement", bound=Judgement[Row])


def apply_gate(judgement: AnyJudgement, newest: Mapping[str, str]) -> AnyJudgement:
    """Sort the rows, mark those that are accepted, and draw the pins and targets from them."""

    def place(row: Row) -> tuple[object, ...]:
        *series, session = judgement.series_of(row)
        return *series, str(session), row.cpu or "", release_order(row.version), row.id

    rows = sorted(judgement.runtimes, key=place)
    rows = [replace(row, accepted=accepted_reason(row, judgement)) for row in rows]
    judgement = replace(judgement, runtimes=tuple(rows))
    plain = [row for row in rows if row.package == ONNXRUNTIME.name]
    return replace(
        judgement,
        pins=_pins(judgement, newest),
        supported=specifier(admitted(plain, judgement), newest.get(ONNXRUNTIME.name)),
        targets=tuple(with_status(target, judgement, newest) for target in judgement.targets),
        strict=judgement.strict and _strict_status(judgement),
    )


def _strict_status(judgement: Judgement[Row]) -> TargetStatus:
    if unused_entries(judgement):
        return "not_met"
    untargeted = () if judgement.targets else judgement.runtimes
    return worst_status(status_of(row, judgement) for row in untargeted)


def _pins(judgement: Judgement[Row], newest: Mapping[str, str]) -> tuple[Pin, ...]:
    pins = []
    for series, own in groupby(judgement.runtimes, judgement.series_of):
        rows = list(own)
        plain = Pin(
            package=series.package,
            provider=series.provider,
            platform=series.platform,
            emulated=series.is_emulated,
            session=series.session.as_dict(),
            requirement=(pin := requirement(series.package, rows, judgement, newest)),
            also=beside(pin),
        )
        pins += for_their_tools(plain, rows, judgement)
    return tuple(pins)
