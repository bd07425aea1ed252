"""All the evidence on one model in one runtime."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.measurement import Cost, Witness
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.session import Setting
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.evidence.table import Status, Table

GapKind = Literal[
    "out_of_time", "baseline_crashed", "not_compared", "unreached", "constant_input",
    "not_repeated", "unavailable", "engine_only", "unseen",
]  # fmt: skip
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True, kw_only=True)
class Gap:
    """Something that a row was meant to show and did not."""

    kind: GapKind
    # Which case of that kind it is. reports/sentences/gaps.py has a sentence for each.
    case: str = ""
    # What it is about, such as outputs or a node.
    names: tuple[str, ...] = ()
    sample: int | None = None
    # In a program.
    model: str | None = None


@dataclass(frozen=True)
class FrozenAxis:
    """An axis that is declared as open, and runs at one size alone."""

    name: str
    size: int
    refused: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class ModelSetup:
    """What a model is tested with, whichever runtime runs it."""

    rules: Rules
    operators: frozenset[str] = frozenset()
    # It was saved after optimisation, in a layout that fits one kind of CPU.
    is_tied_to_cpu: bool = False
    # What its samples leave untried.
    gaps: tuple[Gap, ...] = ()
    frozen: tuple[FrozenAxis, ...] = ()
    # Nobody chose its baseline, which so needs a witness.
    has_default_baseline: bool = False
    # The error that kept it from getting any samples.
    not_run: str = ""


@dataclass(frozen=True, kw_only=True)
class SampleFacts:
    shapes: Shapes = field(default_factory=dict, hash=False)
    # For an edge sample, its name: the condition that it stands for.
    edge: str | None = None
    is_refused_by_baseline: bool = False
    # For a program's call: its number among that model's calls, from 1, and among all calls.
    call: int | None = None
    order: int = 0


@dataclass(frozen=True, kw_only=True)
class Cure:
    """Session options, or the CPU in place of a provider, under which a fault was tried again."""

    settings: dict[str, Setting] = field(default_factory=dict, hash=False)
    # What that shows to be at fault.
    culprit: Literal["optimizer", "provider"] | None = None
    # How far the model then gets.
    result: Literal["works", "loads", "differs"] = "works"


@dataclass(frozen=True, kw_only=True)
class RefusedOpset:
    opset: int
    status: Status
    message: str
    symptom: Symptom


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Which opset numbers a runtime loads the model under."""

    ir_version: int
    ok: tuple[int, ...]
    refusals: tuple[RefusedOpset, ...]


@dataclass(frozen=True, kw_only=True)
class ModelRun:
    setup: ModelSetup
    table: Table
    # By sample number.
    samples: dict[int, SampleFacts] = field(default_factory=dict, hash=False)
    symptoms: dict[int, Symptom] = field(default_factory=dict, hash=False)
    load_symptom: Symptom | None = None
    # What kept it from being run again, or on several threads.
    unrepeated: Literal["random", "one_core"] | None = None
    warnings: tuple[str, ...] = ()
    cached: bool = False
    outputs_sha256: str | None = None
    # Runtimes whose outputs agree have the same number. The baseline's is 0.
    output_group: int | None = None
    # None until a cure has been sought. Empty if none was found.
    cures: tuple[Cure, ...] | None = None
    # None until one has been sought.
    witness: Witness | None = None
    sweep: Sweep | None = None
    cost: Cost | None = None

    @property
    def cure(self) -> Cure | None:
        return self.cures[0] if self.cures else None
