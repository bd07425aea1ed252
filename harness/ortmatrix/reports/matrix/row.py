"""One runtime's row of `matrix.json`: the judge's row, with sentences.

The rules for fields are those of `matrix.py`.
"""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from ortmatrix.evidence.model_run import Gap
from ortmatrix.evidence.rules import Figures
from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.symptom import Cause
from ortmatrix.evidence.table import Placement, Status, Table
from ortmatrix.judge.judgement import Caution, Row
from ortmatrix.judge.kinds import DifferenceKind, Excuse

Pattern = Literal["too_old", "regression", "everywhere", "host"]


@dataclass(frozen=True, kw_only=True)
class DifferenceResult:
    """How one output of one sample departs from the baseline's."""

    output: str
    sample: int
    kind: DifferenceKind
    size: float | None
    detail: str
    # How many labels, or places of NaN and infinity, differ.
    mismatches: int = 0
    worst: str = ""
    # The row or column that `size` is about, such as "[:, 4]", where that decided.
    part: str = ""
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
class GapResult(Gap):
    what: str


@dataclass(frozen=True, kw_only=True)
class CautionResult(Caution):
    when: str
    summary: str


@dataclass(frozen=True, kw_only=True)
class Refusal:
    opset: int
    status: Status
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class SweepResult:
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
    # By a model's name: a converted copy with which the program was seen to pass.
    copies: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class RuntimeResult(Row):
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    cautions: tuple[CautionResult, ...] = ()
    gaps: tuple[GapResult, ...] = ()
    differences: tuple[DifferenceResult, ...] = ()
    not_compared: tuple[str, ...] = ()
    metrics: Figures = field(default_factory=dict, hash=False)
    # Each way in which an ordinary sample failed, the first one first.
    run_failures: tuple[Status, ...] = ()

    # Copied from the evidence.
    output_group: int | None = None
    outputs_sha256: str | None = None
    placement: Placement | None = None
    scan: SweepResult | None = None
    warnings: tuple[str, ...] = ()
    cached: bool = False
    facts: Table = field(default_factory=Table)
    # What earlier releases stored in place of `facts`. Only the migration reads it.
    observed: dict[str, Any] | None = field(default=None, hash=False)

    # For a program: how it ended, and how many calls it made.
    exit_code: int | None = None
    calls: int | None = None
    # The user's packages that the release needs another version of.
    replaced: tuple[str, ...] = ()
    # The first line of its output that differs: the baseline's, and its own.
    printed: tuple[str, ...] = ()
    # The pieces of its sentences that quote the program, and that no shared report may show.
    private: tuple[str, ...] = ()
    # The folder of the call that shows its failure, and how `explain` sees that.
    samples: str | None = None
    explain_flags: tuple[str, ...] = ()
    # Whether that call shows it outside the program too.
    can_explain: bool = False
    # By name, the row of each model that fails.
    parts: dict[str, "RuntimeResult"] = field(default_factory=dict, hash=False)

    @property
    def main_finding(self) -> Finding:
        """The finding whose remedy to follow: one with a cure, or else the first on a model."""
        cured = (f for f in self.findings if f.session or f.copies)
        blaming = (f for f in self.findings if f.cause in ("optimizer", "provider"))
        of_models = (finding for finding in self.findings if finding.model)
        return next(chain(cured, blaming, of_models, self.findings))
