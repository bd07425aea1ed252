"""The types of `matrix.json`. A field is its JSON key, so none may be renamed or removed.

A field added later needs a default, so that stored files still open.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ortmatrix.results.deployment import CPU, EMULATED_PLATFORM, Deployment, package_named
from ortmatrix.results.rules import Figures, Rules
from ortmatrix.results.session import Session, Setting, session_of
from ortmatrix.results.table import SKIPPED, Outcome, Placement, Status, Table

FORMAT = 1

Verdict = Literal["ok", "unverified", "differs", "run_failed", "load_failed", "unavailable"]
EvidenceLevel = Literal["none", "loads", "runs", "agrees"]
# Why a row has its verdict.
Reason = Literal[
    "obstructed", "refused", "not_run", "cannot_feed", "inputs_refused", "run_failed",
    "idle_provider", "unstable", "differs", "out_of_time", "baseline_crashed", "no_baseline",
    "noise", "not_compared", "itself", "disputed", "placement_unknown", "agrees", "unstated",
    "exit_code", "program_hangs", "other_path", "unchecked",
]  # fmt: skip
DifferenceKind = Literal["values", "labels", "non_finite", "shape"]
# What was seen to move the baseline itself as far; or "limit": the user's limits judge it instead.
Excuse = Literal["tie", "cpu", "random", "sensitive", "rounding", "limit"]
GapKind = Literal[
    "out_of_time", "baseline_crashed", "not_compared", "unreached", "constant_input", "not_repeated"
]
TargetStatus = Literal["met", "not_met", "unknown"]
Cause = Literal[
    "ir_too_new", "opset_too_new", "unused_import", "op_undefined", "unknown_op", "no_kernel",
    "bad_attribute", "invalid_model", "optimizer", "run_error", "crash", "timeout",
    "output_differs", "unstable", "provider", "host", "external_constant", "unknown",
]  # fmt: skip
CautionKind = Literal[
    "edge_input", "cpu", "slower", "memory", "drift", "leak", "frozen_axis", "non_finite"
]
Pattern = Literal["too_old", "regression", "everywhere", "host"]
# Whether a target reaches onnxruntime through some API.
ApiUse = Literal["no", "maybe", "yes"]
Dim = int | str | None


def worst_status(statuses: Iterable[TargetStatus]) -> TargetStatus:
    return max(statuses, key=("met", "unknown", "not_met").index, default="met")


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How one output of one sample departs from the baseline's."""

    output: str
    sample: int
    kind: DifferenceKind
    size: float | None
    detail: str
    # How many labels, or places of NaN and infinity, differ.
    mismatches: int = 0
    worst: str = ""
    excuse: Excuse | None = None
    # The limit that the output breaks.
    limit: str | None = None
    # It is beyond what is allowed, and has no excuse.
    is_fault: bool = False
    # The output changed between runs of one session.
    is_unsteady: bool = False
    # The baseline's runtime is as far from the expected values.
    is_shared: bool = False


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that a row was meant to show and did not."""

    kind: GapKind
    what: str


@dataclass(frozen=True, kw_only=True)
class Refusal:
    opset: int
    status: Status
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Sweep:
    ir_version: int
    min_ok: int | None
    max_ok: int | None
    ok: tuple[int, ...]
    failed: tuple[int, ...]
    refusals: tuple[Refusal, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: Cause
    op: str | None = None
    summary: str
    remedy: str = ""
    pattern: Pattern | None = None
    workaround: str = ""
    nodes: tuple[str, ...] = ()
    # Options under which the fault was seen to be gone.
    session: dict[str, Setting] = field(default_factory=dict, hash=False)
    # In a program, unless it is about the program as a whole.
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class Caution:
    kind: CautionKind
    when: str
    summary: str
    # Where it is about values: their relative L2, and the output if there is only one.
    size: float | None = None
    output: str | None = None
    # Where it is about one sample: its number, and how it ran.
    sample: int | None = None
    status: Status | None = None
    # In a program.
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class Cost:
    load_ms: float
    first_run_ms: float
    run_ms: float
    run_ms_low: float
    run_ms_high: float
    # None where the system does not tell.
    peak_mb: float | None
    load_ms_low: float | None = None
    load_ms_high: float | None = None
    # Over three stretches of `growth_runs` runs each: the least that resident memory grew in one.
    growth_kb: float | None = None
    growth_runs: int | None = None


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a program went wrong. A model's calls count from 1."""

    model: str
    call: int | None = None
    output: str | None = None
    input: str | None = None


@dataclass(frozen=True, kw_only=True)
class RuntimeResult:
    id: str
    package: str
    version: str
    verdict: Verdict
    reason: str = ""
    load: Outcome = SKIPPED
    run: Outcome = SKIPPED
    output_group: int | None = None
    scan: Sweep | None = None
    findings: tuple[Finding, ...] = ()
    differences: tuple[Difference, ...] = ()
    not_compared: tuple[str, ...] = ()
    outputs_sha256: str | None = None
    provider: str = CPU
    placement: Placement | None = None
    python: str | None = None
    numpy: str | None = None
    node: str | None = None
    browser: str | None = None
    adapter: str | None = None
    cached: bool = False
    measurement: int = 0
    evidence: EvidenceLevel = "none"
    cautions: tuple[Caution, ...] = ()
    accepted: str | None = None
    cpu: str | None = None
    emulated: bool = False
    session: dict[str, Setting] = field(default_factory=dict, hash=False)
    cost: Cost | None = None
    max_opset: int | None = None
    gaps: tuple[Gap, ...] = ()
    warnings: tuple[str, ...] = ()
    metrics: Figures = field(default_factory=dict, hash=False)
    reason_kind: Reason = "unstated"
    # Each way in which an ordinary sample failed, the first one first.
    run_failures: tuple[Status, ...] = ()
    # What the verdict rests on, so that it can be judged again.
    facts: Table = field(default_factory=Table)
    # For a program: how it ended, how many calls it made, and where it first went wrong.
    exit_code: int | None = None
    calls: int | None = None
    first: Place | None = None
    # For a program: the folder of the call that shows its failure, and how `explain` sees that.
    samples: str | None = None
    explain_flags: tuple[str, ...] = ()
    # For a program: by name, the row of each model that fails.
    parts: dict[str, "RuntimeResult"] = field(default_factory=dict, hash=False)
    # What earlier releases stored in place of `facts`. Only the migration reads it.
    observed: dict[str, Any] | None = field(default=None, hash=False)

    @property
    def deployment(self) -> Deployment:
        return Deployment(
            release=self.id.removesuffix(f"@{self.cpu}"),
            provider=self.provider,
            cpu=self.cpu,
            session=session_of(self.session),
            package=package_named(self.package, self.id),
            version=self.version,
        )

    @property
    def is_a_release(self) -> bool:
        """Whether it is a published release, and not an interpreter of the user's."""
        return self.deployment.release.rpartition(":")[2] == self.version

    @property
    def works(self) -> bool:
        return self.verdict in ("ok", "unverified")

    @property
    def fails(self) -> bool:
        return not self.works and self.verdict != "unavailable"

    @property
    def is_unmeasured(self) -> bool:
        """Whether this machine or a time limit kept it from showing what decides its verdict."""
        return self.verdict == "unavailable" or self.reason_kind == "out_of_time"


@dataclass(frozen=True, kw_only=True)
class ValueInfo:
    name: str
    elem_type: str
    dims: tuple[Dim, ...] | None


@dataclass(frozen=True, kw_only=True)
class WeightFacts:
    location: str
    size: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class ModelFacts:
    name: str
    sha256: str
    ir_version: int | None = None
    opsets: dict[str, int] = field(default_factory=dict)
    path: str = ""
    size: int = 0
    producer: str = ""
    weights: tuple[WeightFacts, ...] = ()
    inputs: tuple[ValueInfo, ...] = ()
    outputs: tuple[ValueInfo, ...] = ()
    operators: dict[str, int] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ProgramModelFacts(ModelFacts):
    """A model as a program opens it, and how often the baseline's run calls it."""

    session: dict[str, Setting] = field(default_factory=dict)
    calls: int = 0


@dataclass(frozen=True, kw_only=True)
class Host:
    os: str = "unknown"
    arch: str = "unknown"
    release: str = ""
    cpu: str = ""

    @property
    def platform(self) -> str:
        return f"{self.os} {self.arch}"


@dataclass(frozen=True, kw_only=True)
class InputFacts:
    source: str
    samples: int
    seed: int
    sha256: str
    file: str | None = None
    generated: bool = True
    edge_samples: int = 0
    # Of `file` as ortmatrix wrote it; empty where that is the user's own.
    file_sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """Enough of the outputs for one sample to tell whether another baseline's agree with them."""

    inputs: str
    # A hash of all that compares exactly.
    exact: str
    # How many outputs hold numbers, and their sketch. Its distances are theirs, as relative L2.
    outputs: int
    sketch: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class BaselineFacts:
    name: str
    version: str | None = None
    outputs_sha256: str = ""
    # By --baseline.
    named: bool = False
    # The runtime that ran the model for it, even where --expect gave the outputs.
    ran_on: str | None = None
    fingerprints: tuple[Fingerprint, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One scan on one machine. A merged matrix has several."""

    tool_version: str = ""
    command: str = ""
    date: str = ""
    host: Host = Host()
    run_asked: bool = True
    inputs: InputFacts | None = None
    baseline: BaselineFacts | None = None
    # The widest of the outputs'.
    tolerance: float | None = None
    tolerances: dict[str, float] = field(default_factory=dict, hash=False)
    limits: Figures = field(default_factory=dict, hash=False)
    run_flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    not_exercised: tuple[str, ...] = ()
    # The shapes of the sample that --bench timed.
    timed_on: str | None = None
    # What its rows were judged by. `tolerances` and `limits` are taken from these.
    rules: Rules | None = None

    @property
    def judged_by_limits(self) -> list[str]:
        """The outputs whose limits stand in place of a tolerance."""
        return [n for n in self.limits if not self.rules or self.rules.of(n).limits_replace]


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
