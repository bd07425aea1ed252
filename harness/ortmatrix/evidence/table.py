"""The table of facts: what one model did on one runtime, by output and sample.

It holds numbers and kinds. What they mean is for `judge` to say. These types are stored in
`matrix.json`, under the same rule as those of matrix.py.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

Status = Literal["ok", "error", "crash", "timeout", "skipped"]
# "labels" stands for all that compares exactly: integers, booleans and strings. "bytes" are 8-bit
# integers, which can be labels or quantised numbers.
CellKind = Literal["same", "values", "bytes", "labels", "non_finite", "shape"]
# Why a cell's values say nothing. "absent": one side has no such output.
NoValues = Literal["empty", "non_finite", "unfetched", "absent"]
# What a cell compares. The first three come with a run, and the others on the judge's request.
Reference = Literal[
    # The runtime against: the user's values; the baseline; its own first run of the sample.
    "expected", "baseline", "repeat",
    # On a sample that the baseline refuses: the runtime against another that takes it.
    "peer",
    # The runtime against the baseline: with no saturation; by its random numbers; as the scale.
    "exact", "draws", "reversed",
    # The baseline's scores for the two sides' labels. `error` is their gap, as a share of a score.
    "ties",
    # The baseline against itself: with another seed; nudged before it rounds, by two sizes and by
    # four; with nudged inputs; with the largest of both nudges; at another level of optimisation.
    "random", "rounding", "more_rounding", "sensitive", "jitter", "other_level",
]  # fmt: skip
# What the baseline is to this runtime. "same_build": itself, though the user did not ask for that.
Independence = Literal["other", "same_build", "itself", "none"]
# "sound": the user's own, or seen to run. Else the baseline refused them, or gave no answer.
Soundness = Literal["sound", "refused", "unproven"]
LARGEST_RATIO = 1e300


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


# The type of error for a probe that was stopped at its limit.
MEMORY_LIMIT = "MemoryLimit"
OK, SKIPPED = Outcome(status="ok"), Outcome(status="skipped")


@dataclass(frozen=True)
class Example:
    """One place where two values differ, as each is written."""

    at: str
    given: str
    expected: str


@dataclass(frozen=True, kw_only=True)
class Slice:
    """The row or column that differs most, of those that are small beside the whole."""

    subscript: str
    # The root mean square of its difference, and that as a share of its own size.
    error: float
    size: float
    example: Example | None = None


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One output of one sample, against one reference."""

    output: str
    sample: int
    kind: CellKind = "same"
    blank: NoValues | None = None
    # The root mean square of the difference, and of the reference.
    error: float = 0
    scale: float = 0
    # The places that are unequal, or differ in NaN and infinity; and all places.
    mismatches: int = 0
    places: int = 0
    slice: Slice | None = None
    # Where metrics were wanted: abs, cosine and top1; and the number of rows behind each top1.
    figures: dict[str, float] = field(default_factory=dict, hash=False)
    rows: dict[str, int] = field(default_factory=dict, hash=False)
    example: Example | None = None

    @property
    def l2(self) -> float:
        """The relative L2 distance."""
        return self.error and min(self.error / (self.scale or 1 / LARGEST_RATIO), LARGEST_RATIO)


@dataclass(frozen=True, kw_only=True)
class Run:
    """How one sample ran."""

    sample: int
    is_edge: bool = False
    outcome: Outcome = OK
    # False if the baseline died on this sample, and no backup gave its outputs.
    has_baseline: bool = True
    # For a generated ordinary sample: its batch, then the other sizes of our choosing.
    sizes: tuple[int, ...] = ()
    # For a run that timed out: its time limit, as a multiple of the baseline's time.
    headroom: float | None = None
    # The outputs that hold a NaN where no input does, on a sample that real data could be like.
    with_nan: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Placement:
    taken: int
    total: int
    fell_back: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Table:
    load: Outcome = SKIPPED
    # Each of these needs evidence.
    outputs: tuple[str, ...] = ()
    runs: tuple[Run, ...] = ()
    # A reference that was asked for and could not be measured has no cells.
    cells: dict[Reference, tuple[Cell, ...]] = field(default_factory=dict, hash=False)
    baseline: Independence = "other"
    # Its baseline does not stand: a witness, or another shard's baseline, gives other answers.
    is_disputed: bool = False
    inputs: Soundness = "sound"
    is_random: bool = False
    # This machine, not the release or the model, was in the way.
    is_obstructed: bool = False
    # Whether a provider other than the CPU was asked for, and what it took.
    has_provider: bool = False
    placement: Placement | None = None
    # How many planned samples a time limit cut.
    cut_ordinary: int = 0
    cut_edges: int = 0
    # How far saturated 8-bit products move the outputs, where this runtime's are those.
    saturation: float = 0
    # For each output, the least median distance from the baseline that another runtime has.
    peers: dict[str, float] = field(default_factory=dict, hash=False)
    # The tensors behind each output that is empty or constant, and their own table.
    behind: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    inner: "Table | None" = None
    # For a program: a cell for each output that sums up the calls which were compared and not kept.
    discarded_totals: tuple[Cell, ...] = ()
    # In a program's row of matrix.json: the table of each model, by name.
    models: dict[str, "Table"] = field(default_factory=dict, hash=False)

    def with_cells(self, reference: Reference, cells: Iterable[Cell]) -> "Table":
        return replace(self, cells={**self.cells, reference: tuple(cells)})

    def without_examples(self) -> "Table":
        """Return the table as it is stored. Examples decide nothing, and take half its size."""

        def bare(cell: Cell) -> Cell:
            part = cell.slice and replace(cell.slice, example=None)
            return replace(cell, example=None, slice=part) if cell.example else cell

        cells = {reference: tuple(map(bare, own)) for reference, own in self.cells.items()}
        return replace(self, cells=cells, inner=self.inner and self.inner.without_examples())
