"""What the judge concludes. The types of `matrix.json` extend these with sentences."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from ortmatrix.evidence.deployment import EMULATED_PLATFORM
from ortmatrix.evidence.measurement import Cost, Measurement
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.evidence.model_run import Gap
from ortmatrix.evidence.program_run import Mode
from ortmatrix.evidence.runtime import RuntimeFacts
from ortmatrix.evidence.session import Session, Setting, session_of
from ortmatrix.evidence.symptom import Cause
from ortmatrix.evidence.table import SKIPPED, Outcome, Status
from ortmatrix.judge.criteria import Acceptance, TargetVerdict, Tool
from ortmatrix.judge.kinds import (
    CautionKind,
    EvidenceLevel,
    Reason,
    TargetStatus,
    Verdict,
    worst_status,
)


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One thing that is wrong with a row, in the terms of an accept entry."""

    reason: Reason
    # The symptom's cause, and then the one that a cure showed. An entry may name either.
    causes: tuple[Cause, ...]
    # In a program, unless it is about the program as a whole.
    model: str | None = None
    op: str | None = None
    output: str | None = None
    # Relative L2, if that is what is wrong.
    size: float | None = None
    sample: int | None = None


@dataclass(frozen=True, kw_only=True)
class Caution:
    """A risk that fails the gate only under --strict."""

    kind: CautionKind
    # What tells it from others of its kind: an edge sample's condition, an axis, "load" or "run".
    subject: str = ""
    # Where it is about values: their relative L2, and the output if there is only one.
    size: float | None = None
    output: str | None = None
    # Where it is about one sample: its number, and how it ran.
    sample: int | None = None
    status: Status | None = None
    # In a program.
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a program went wrong. A model's calls count from 1."""

    model: str
    call: int | None = None
    output: str | None = None
    input: str | None = None


@dataclass(frozen=True, kw_only=True)
class Row(RuntimeFacts):
    """The judgement on one runtime."""

    verdict: Verdict
    evidence: EvidenceLevel = "none"
    reason_kind: Reason = "unstated"
    load: Outcome = SKIPPED
    run: Outcome = SKIPPED
    # The one that decided the verdict comes first.
    faults: tuple[Fault, ...] = ()
    cautions: tuple[Caution, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # The user's reasons, if all its faults are accepted, or else all its cautions.
    accepted: str | None = None
    cost: Cost | None = None
    # Where it fails: releases that have no row, and were measured and found to work.
    works_on: tuple[str, ...] = ()
    # Its index in `measurements`.
    measurement: int = 0
    # For a program: how it was run, each model's cost, and where it first went wrong.
    mode: Mode | None = None
    costs: dict[str, Cost] = field(default_factory=dict, hash=False)
    first: Place | None = None

    @property
    def causes(self) -> frozenset[Cause]:
        """Those of all its faults."""
        return frozenset(cause for fault in self.faults for cause in fault.causes)

    @property
    def works(self) -> bool:
        return self.verdict in ("ok", "unverified")

    @property
    def fails(self) -> bool:
        return not self.works and self.verdict != "unavailable"

    @property
    def is_unmeasured(self) -> bool:
        """Whether something on our side kept it from showing all that can be wrong."""
        if self.verdict == "unavailable" or self.reason_kind == "out_of_time":
            return True
        was_cut = any(gap.kind == "out_of_time" and gap.case == "ordinary" for gap in self.gaps)
        was_missed = any(
            gap.kind in ("unavailable", "unseen") or gap.case == "first_run_only"
            for gap in self.gaps
        )
        return was_missed or (was_cut and self.verdict == "differs")


@dataclass(frozen=True, kw_only=True)
class Pin:
    package: str
    provider: str
    platform: str
    requirement: str | None
    # Whether it leaves out a release only because that has no row.
    leaves_out_untested: bool = False
    # What has to be pinned beside it.
    also: str | None = None
    emulated: bool = False
    session: dict[str, Setting] = field(default_factory=dict, hash=False)
    # The tool of an app that it is written for. Null for the package's own, pip or npm.
    tool: Tool | None = None


class Series(NamedTuple):
    """What the rows that share a table and a pin have in common."""

    package: str
    provider: str
    is_emulated: bool
    platform: str
    session: Session


AnyRow = TypeVar("AnyRow", bound=Row, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Judgement(Generic[AnyRow]):
    """One model on many runtimes; or one program, for which `model` has the name and all ports."""

    model: ModelFacts
    supported: str | None = None
    pins: tuple[Pin, ...] = ()
    runtimes: tuple[AnyRow, ...]
    targets: tuple[TargetVerdict, ...] = ()
    measurements: tuple[Measurement, ...] = (Measurement(),)
    accept: tuple[Acceptance, ...] = ()
    # Under --strict, how the checks that belong to no target came out. Else null.
    strict: TargetStatus | None = None

    def measurement_of(self, row: Row) -> Measurement:
        return self.measurements[row.measurement]

    def platform_of(self, row: Row) -> str:
        return EMULATED_PLATFORM if row.emulated else self.measurement_of(row).host.platform

    def series_of(self, row: Row) -> Series:
        platform = self.platform_of(row)
        return Series(row.package, row.provider, row.emulated, platform, session_of(row.session))

    @property
    def exit_code(self) -> int:
        """0 when all is well, 1 when something needed fails, 3 when it could not be measured."""
        rows = self.runtimes
        statuses = ["met" if target.met else target.status for target in self.targets]
        settled = (row for row in rows if not row.is_unmeasured and row.reason_kind != "disputed")
        if not statuses and not any(row.works or row.accepted for row in settled):
            do_all_fail = rows and all(row.fails and not row.accepted for row in rows)
            statuses.append("not_met" if do_all_fail else "unknown")
        worst = worst_status([*statuses, self.strict or "met"])
        return {"met": 0, "not_met": 1, "unknown": 3}[worst]


def joint_exit_code(codes: Iterable[int]) -> int:
    """Return the exit code of a job, from those of its models. 2 is for an unusable one."""
    found = set(codes)
    return next((code for code in (2, 1, 3) if code in found), 0)
