"""The types of `matrix.json`. A field is its JSON key, so none may be renamed or removed.

A field added later needs a default, so that stored files still open.
"""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1
CPU = "CPUExecutionProvider"

Status = Literal["ok", "error", "crash", "timeout", "skipped"]
Verdict = Literal["ok", "unverified", "differs", "run_failed", "load_failed", "unavailable"]
Cause = Literal[
    "ir_too_new", "opset_too_new", "unused_import", "op_undefined", "unknown_op", "no_kernel",
    "bad_attribute", "invalid_model", "optimizer", "run_error", "crash", "timeout",
    "output_differs", "provider", "host", "unknown",
]  # fmt: skip
Pattern = Literal["too_old", "regression", "everywhere", "host"]
DifferenceKind = Literal["values", "labels", "non_finite", "shape"]
Dim = int | str | None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status
    error_type: str | None = None
    message: str = ""

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def failed(self) -> bool:
        return self.status not in ("ok", "skipped")


SKIPPED = Outcome(status="skipped")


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


@dataclass(frozen=True, kw_only=True)
class Placement:
    taken: int
    total: int
    fell_back: tuple[str, ...]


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
    cached: bool = False
    measurement: int = 0

    @property
    def works(self) -> bool:
        return self.verdict in ("ok", "unverified")

    @property
    def fails(self) -> bool:
        return not self.works and self.verdict != "unavailable"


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


@dataclass(frozen=True, kw_only=True)
class BaselineFacts:
    name: str
    version: str | None = None
    outputs_sha256: str = ""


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
    tolerance: float | None = None
    run_flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TargetResult:
    name: str
    met: bool = False
    status: Literal["met", "not_met", "unknown"] = "unknown"
    reason: str = ""
    pin: str | None = None
    caveat: str = ""
    needs: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    platform: str | None = None
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Pin:
    package: str
    provider: str
    platform: str
    requirement: str | None


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """One model on many runtimes."""

    format: int = FORMAT
    model: ModelFacts
    supported: str | None = None
    pins: tuple[Pin, ...] = ()
    runtimes: tuple[RuntimeResult, ...]
    targets: tuple[TargetResult, ...] = ()
    measurements: tuple[Measurement, ...] = (Measurement(),)

    def measurement_of(self, row: RuntimeResult) -> Measurement:
        return self.measurements[row.measurement]

    def series_of(self, row: RuntimeResult) -> tuple[str, str, str]:
        """Rows of one series differ only in their release."""
        return row.package, row.provider, self.measurement_of(row).host.platform

    @property
    def exit_code(self) -> int:
        """0 when all is well, 1 when something needed fails, 3 when it could not be measured."""
        if self.targets:
            if all(target.met for target in self.targets):
                return 0
            return 1 if any(target.status == "not_met" for target in self.targets) else 3
        if any(row.works for row in self.runtimes):
            return 0
        return 1 if any(row.fails for row in self.runtimes) else 3
