"""The types of `matrix.json`. A field is its JSON key, so none may be renamed or removed.

A field added later needs a default, so that stored files still open.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ortmatrix.evidence.deployment import EMULATED_PLATFORM
from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.model_facts import ModelFacts, ProgramModelFacts
from ortmatrix.evidence.session import Session, Setting, session_of
from ortmatrix.reports.matrix.row import (
    Cause,
    CautionKind,
    RuntimeResult,
)

FORMAT = 1
TargetStatus = Literal["met", "not_met", "unknown"]
# Whether a target reaches onnxruntime through some API.
ApiUse = Literal["no", "maybe", "yes"]


def worst_status(statuses: Iterable[TargetStatus]) -> TargetStatus:
    return max(statuses, key=("met", "unknown", "not_met").index, default="met")


@dataclass(frozen=True, kw_only=True)
class TargetResult:
    name: str
    met: bool = False
    status: TargetStatus = "unknown"
    reason: str = ""
    pin: str | None = None
    caveat: str = ""
    needs: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    platform: str | None = None
    note: str = ""
    # The Arm cores on which it needs a release, as ids of emulated rows.
    on_cpus: tuple[str, ...] = ()
    # It can install nothing newer than `needs`.
    closed: bool = False
    objc: ApiUse = "no"
    # By the names of policy/apis.py. `objc` repeats one of them.
    apis: dict[str, ApiUse] = field(default_factory=dict, hash=False)
    # Why no model runs there, and what to do about that.
    obstacle: str = ""
    # Null for each package's own.
    provider: str | None = None
    session: dict[str, Setting] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Pin:
    package: str
    provider: str
    platform: str
    requirement: str | None
    # What has to be pinned beside it.
    also: str | None = None
    emulated: bool = False
    session: dict[str, Setting] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    """An entry of [[tool.ortmatrix.accept]]."""

    runtime: str
    reason: str
    model: str | None = None
    cause: Cause | CautionKind | None = None
    output: str | None = None
    # The largest relative L2 that it excuses.
    up_to: float | None = None
    # The ids that `runtime` selects.
    ids: tuple[str, ...] = ()
    # It excuses something in another model of the scan, or may do.
    serves_others: bool = False
    # In a program: the names of the models that `model` matches.
    models: tuple[str, ...] | None = None


class Series(NamedTuple):
    """What the rows that share a table and a pin have in common."""

    package: str
    provider: str
    is_emulated: bool
    platform: str
    session: Session


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """One model on many runtimes; or one program, for which `model` has the name and all ports."""

    format: int = FORMAT
    model: ModelFacts
    supported: str | None = None
    pins: tuple[Pin, ...] = ()
    runtimes: tuple[RuntimeResult, ...]
    targets: tuple[TargetResult, ...] = ()
    measurements: tuple[Measurement, ...] = (Measurement(),)
    accept: tuple[Acceptance, ...] = ()
    # Under --strict, how the checks that belong to no target came out. Else null.
    strict: TargetStatus | None = None
    # Minor releases that `supported` admits unmeasured, as the first release's pins could.
    unscanned: tuple[str, ...] = ()
    # For a program: its words, and the models that it opens.
    command: tuple[str, ...] = ()
    models: tuple[ProgramModelFacts, ...] = ()

    def measurement_of(self, row: RuntimeResult) -> Measurement:
        return self.measurements[row.measurement]

    def platform_of(self, row: RuntimeResult) -> str:
        return EMULATED_PLATFORM if row.emulated else self.measurement_of(row).host.platform

    def series_of(self, row: RuntimeResult) -> Series:
        platform = self.platform_of(row)
        return Series(row.package, row.provider, row.emulated, platform, session_of(row.session))

    @property
    def exit_code(self) -> int:
        """0 when all is well, 1 when something needed fails, 3 when it could not be measured."""
        rows = self.runtimes
        statuses = ["met" if target.met else target.status for target in self.targets]
        if not statuses and not any((r.works and not r.is_unmeasured) or r.accepted for r in rows):
            statuses.append("not_met" if rows and all(row.fails for row in rows) else "unknown")
        worst = worst_status([*statuses, self.strict or "met"])
        return {"met": 0, "not_met": 1, "unknown": 3}[worst]
