"""What `explain`, `fix` and `diff` answer. A field is its JSON key."""

from dataclasses import dataclass, field

from ortmatrix.evidence.measurement import Side
from ortmatrix.evidence.rules import Figures
from ortmatrix.judge.kinds import Verdict
from ortmatrix.reports.matrix.row import CautionResult, DifferenceResult, Finding
from ortmatrix.tools.explain.result import Reproducer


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
    cautions: tuple[CautionResult, ...] = ()
    reference_agrees_with: Side | None = None
    # From the reproducer's script.
    last_good: str | None = None
    first_bad: str | None = None
    fixed_in: str | None = None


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
    outputs: tuple[DifferenceResult, ...] | None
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
