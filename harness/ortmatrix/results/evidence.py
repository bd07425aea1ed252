"""What was observed on one deployment, before anything is concluded from it.

These types are stored in `matrix.json`, under the same rule as those of matrix.py.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "error", "crash", "timeout", "skipped"]
# "labels" stands for all that compares exactly: integers, booleans and strings.
DifferenceKind = Literal["values", "labels", "non_finite", "shape"]
# What was seen to move the baseline itself as far.
Excuse = Literal["tie", "cpu", "random", "sensitive", "rounding"]
# "disputed": another shard's baseline gave other answers than this one's.
Independence = Literal["independent", "itself", "disputed", "none"]
_SEVERITY = ("values", "labels", "non_finite", "shape")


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


OK, SKIPPED = Outcome(status="ok"), Outcome(status="skipped")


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

    def exceeds(self, tolerance: float) -> bool:
        return self.kind != "values" or (self.size or 0) > tolerance

    def is_fault(self, tolerance: float) -> bool:
        return self.exceeds(tolerance) and not self.excuse


def worst_by_output(differences: Iterable[Difference], tolerance: float) -> tuple[Difference, ...]:
    """Each output's worst difference, the worst of them first."""

    def rank(d: Difference) -> tuple[bool, int, int, float]:
        return d.is_fault(tolerance), _SEVERITY.index(d.kind), d.mismatches, d.size or 0

    worst: dict[str, Difference] = {}
    for difference in sorted(differences, key=rank, reverse=True):
        worst.setdefault(difference.output, difference)
    return tuple(worst.values())


@dataclass(frozen=True, kw_only=True)
class SampleResult:
    sample: int
    shapes: str = ""
    # For an edge sample, its condition in the user's words.
    edge: str | None = None
    run: Outcome = OK
    # How many outputs held real values, on both sides, to compare.
    compared: int = 0
    differences: tuple[Difference, ...] = ()
    # How later runs of the same session departed from its first.
    on_repeating: tuple[Difference, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Placement:
    taken: int
    total: int
    fell_back: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    load: Outcome = SKIPPED
    samples: tuple[SampleResult, ...] = ()
    baseline: Independence = "independent"
    # "sound": the user's own, or seen to run. Else the baseline refused them, or gave no answer.
    inputs: Literal["sound", "refused", "unproven"] = "sound"
    # Why there were no inputs.
    not_run: str = ""
    not_compared: tuple[str, ...] = ()
    # This machine, not the release or the model, stood in the way.
    is_obstructed: bool = False
    # Whether a provider other than the CPU was asked for, and what it took.
    has_provider: bool = False
    placement: Placement | None = None
    # Session options that this build does not know.
    ignored: tuple[str, ...] = ()

    @property
    def ordinary(self) -> list[SampleResult]:
        return [result for result in self.samples if result.edge is None]

    @property
    def run(self) -> Outcome:
        """That of the first ordinary sample to fail, else of the first."""
        outcomes = [result.run for result in self.ordinary]
        return min(outcomes, key=lambda outcome: not outcome.failed, default=SKIPPED)
