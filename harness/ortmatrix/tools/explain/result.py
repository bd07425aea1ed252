"""What `explain` finds. reports/tools/explain.py puts it into words."""

from dataclasses import dataclass, field

from ortmatrix.evidence.evidence import Evidence
from ortmatrix.evidence.measurement import Cost, ReferenceOpinion
from ortmatrix.evidence.model_run import Shapes
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.judge.judgement import Caution, Judgement
from ortmatrix.judge.rows import JudgedRow


@dataclass(frozen=True)
class Label:
    """One of the user's nodes."""

    op: str
    # The node's name; for one that has none, that of its first output.
    name: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Location:
    """The fewest nodes that show a fault. There are none if it did not survive cutting."""

    nodes: tuple[Label, ...] = ()
    # The one to blame.
    op: str | None = None
    # Later nodes differ on their own too.
    is_first_of_several: bool = False
    is_random: bool = False


@dataclass(frozen=True)
class Blocker:
    """One reason for which a runtime does not load the model."""

    symptom: Symptom
    # Those that it refuses even alone.
    nodes: tuple[Label, ...] = ()
    # The opset that they need, where the model declares a lower one.
    written_for: int | None = None


@dataclass(frozen=True, kw_only=True)
class Slowness:
    cost: Cost
    other: str
    other_cost: Cost
    shapes: Shapes
    # The operators that grew most, with their milliseconds a run: on the other, and here.
    grown: dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Reproducer:
    """The files that show a fault, by path."""

    model: str
    inputs: str | None
    expected: str | None
    # None where a script of Python and NumPy alone does not show it.
    script: str | None
    report: str | None = None
    nodes: int
    holds_weights: bool
    holds_data: bool
    command: str


@dataclass(frozen=True, kw_only=True)
class FaultRange:
    """The releases around a fault. Each was measured."""

    last_good: str | None = None
    first_bad: str | None = None
    fixed_in: str | None = None


@dataclass(frozen=True, kw_only=True)
class BugReport:
    reproducer: Reproducer
    # The script, and how it ended on the faulty runtime.
    code: str = ""
    printed: str = ""
    exit_code: int = 0
    releases: FaultRange = field(default_factory=FaultRange)


@dataclass(frozen=True, kw_only=True)
class Explained:
    evidence: Evidence
    judgement: Judgement[JudgedRow]
    # For a model that does not load: all that is in the way, in place of the row's first fault.
    blockers: tuple[Blocker, ...] = ()
    # Of the last blocker, or of the row's first fault, or of `caution`.
    location: Location | None = None
    caution: Caution | None = None
    # The one optimiser whose absence cures the fault.
    optimizer: str | None = None
    slowness: Slowness | None = None
    opinion: ReferenceOpinion | None = None
    bug_report: BugReport | None = None
    experiments: int = 0
