"""What `explain`, `fix`, `diff` and the hand-over report answer."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.rules import Figures
from ortmatrix.reports.matrix.row import Caution, Difference, Finding, Verdict


@dataclass(frozen=True, kw_only=True)
class Reproducer:
    model: str
    inputs: str | None
    nodes: int
    holds_weights: bool
    command: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    runtime: str
    verdict: Verdict
    findings: tuple[Finding, ...]
    reason: str = ""
    baseline: str | None = None
    experiments: int = 0
    reproducer: Reproducer | None = None
    notes: tuple[str, ...] = ()
    cautions: tuple[Caution, ...] = ()
    reference_agrees_with: Literal["baseline", "runtime", "both", "neither"] | None = None


@dataclass(frozen=True, kw_only=True)
class Repair:
    out: str | None
    steps: tuple[str, ...] = ()
    verified_on: tuple[str, ...] = ()
    summary: str
    remaining: tuple[str, ...] = ()
    remedy: str = ""
    notes: tuple[str, ...] = ()
    exit_code: int
    # Where --keep-rejected put a copy that failed verification.
    rejected: str | None = None


@dataclass(frozen=True, kw_only=True)
class ModelDiff:
    lost: tuple[str, ...]
    gained: tuple[str, ...]
    not_compared: tuple[str, ...]
    changes: tuple[str, ...]
    outputs: tuple[Difference, ...] | None
    unchanged: tuple[str, ...]
    # By id.
    reasons: dict[str, str]
    lost_targets: tuple[str, ...]
    notes: tuple[str, ...]
    # Needed runtimes whose two results could not be compared.
    unmeasured: tuple[str, ...] = ()
    # Of the new model's outputs, against the old one's.
    metrics: Figures = field(default_factory=dict)
    outputs_gone: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CheckerGap:
    opset: int
    checker: str = "ok"
    load: str = "error"


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """The keys of `export_report.json`."""

    model: str
    ir_version: int | None
    producer_name: str
    opset: int | None
    nodes: tuple[str, ...]
    initializers: tuple[str, ...]
    runtime_inputs: tuple[str, ...] | None
    min_ok_opset: int | None
    max_ok_opset: int | None
    checker_ok_runtime_error: CheckerGap | None


@dataclass(frozen=True, kw_only=True)
class OpsetRange:
    """The keys of `opset_range.json`."""

    min_ok: int | None
    max_ok: int | None
    ok: tuple[int, ...]
    failed: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class HandOver:
    runtime: str
    report: ExportReport
    opsets: OpsetRange
    load_problem: str
    gap_problem: str
