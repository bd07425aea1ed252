"""The gate, step by step. It needs only the rows, so it serves stored results too."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.versions import minor_of, release_order
from ortmatrix.judge.gate.acceptance import accepted_reason, unused_entries
from ortmatrix.judge.gate.needs import status_of
from ortmatrix.judge.gate.pins import Releases, admitted, beside, requirement, specifier
from ortmatrix.judge.gate.targets import for_their_tools, with_status
from ortmatrix.judge.judgement import Judgement, Pin, Row
from ortmatrix.judge.kinds import TargetStatus, worst_status

AnyJudgement = TypeVar("AnyJudgement", bound=Judgement[Row])


def apply_gate(judgement: AnyJudgement, known: Releases) -> AnyJudgement:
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
        pins=_pins(judgement, known),
        supported=specifier(admitted(plain, judgement), known.get(ONNXRUNTIME.name, ())),
        targets=tuple(with_status(target, judgement, known) for target in judgement.targets),
        strict=judgement.strict and _strict_status(judgement),
    )


def _strict_status(judgement: Judgement[Row]) -> TargetStatus:
    if unused_entries(judgement):
        return "not_met"
    untargeted = () if judgement.targets else judgement.runtimes
    return worst_status(status_of(row, judgement) for row in untargeted)


def _has_untested(rows: Sequence[Row], judgement: Judgement[Row], known: Sequence[str]) -> bool:
    """Whether a release has no row, from the oldest minor that has one on."""
    tested = admitted(rows, judgement)
    oldest = min(map(minor_of, tested), default=(0, 0))
    return any(minor_of(one) >= oldest and one not in tested for one in known)


def _pins(judgement: Judgement[Row], known: Releases) -> tuple[Pin, ...]:
    pins = []
    for series, own in groupby(judgement.runtimes, judgement.series_of):
        rows = list(own)
        plain = Pin(
            package=series.package,
            provider=series.provider,
            platform=series.platform,
            emulated=series.is_emulated,
            session=series.session.as_dict(),
            requirement=(pin := requirement(series.package, rows, judgement, known)),
            leaves_out_untested=_has_untested(rows, judgement, known.get(series.package, ())),
            also=beside(pin),
        )
        pins += for_their_tools(plain, rows, judgement)
    return tuple(pins)
