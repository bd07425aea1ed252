"""One runtime's row of `matrix.json`. The rules for fields are those of `matrix.py`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ortmatrix.evidence.deployment import CPU, Deployment, package_named
from ortmatrix.evidence.rules import Figures
from ortmatrix.evidence.session import Setting, session_of
from ortmatrix.evidence.table import SKIPPED, Outcome, Placement, Status, Table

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
Cause = Literal[
    "ir_too_new", "opset_too_new", "unused_import", "op_undefined", "unknown_op", "no_kernel",
    "bad_attribute", "invalid_model", "optimizer", "run_error", "crash", "timeout",
    "output_differs", "unstable", "provider", "host", "external_constant", "unknown",
]  # fmt: skip
CautionKind = Literal[
    "edge_input", "cpu", "slower", "memory", "drift", "leak", "frozen_axis", "non_finite"
]
Pattern = Literal["too_old", "regression", "everywhere", "host"]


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
