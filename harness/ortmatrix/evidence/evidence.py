"""The evidence on one model, or on one program, from every runtime."""

from dataclasses import dataclass, field

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.model_facts import ModelFacts, ProgramModelFacts
from ortmatrix.evidence.model_run import ModelRun, Shapes
from ortmatrix.evidence.program_run import ProgramRun
from ortmatrix.evidence.runtime import RuntimeFacts
from ortmatrix.evidence.symptom import Cause
from ortmatrix.evidence.table import SKIPPED, Outcome


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    """The error that kept a runtime from being measured to the end."""

    cause: Cause = "host"
    problem: str
    remedy: str = ""
    # For a release that dies as it is imported, which is its own failure.
    load: Outcome = SKIPPED


@dataclass(frozen=True, kw_only=True)
class RuntimeEvidence(RuntimeFacts):
    # By name. A scan has one; a program has those that it called, or that did not load.
    models: dict[str, ModelRun] = field(default_factory=dict, hash=False)
    program: ProgramRun | None = None
    obstacle: Obstacle | None = None
    # Where it fails: other releases that were measured and work. None until those are sought.
    works_on: tuple[str, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class DroppedSamples:
    """Generated samples that the baseline refuses in the same words, or answers with NaN."""

    count: int
    # None where other samples of those shapes run, so that the values are the cause.
    shapes: Shapes | None
    # Empty for NaN.
    message: str


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """What the search for samples met on its way."""

    dropped: tuple[DroppedSamples, ...] = ()
    refused_edges: tuple[str, ...] = ()
    # No release runs the samples, and onnx.reference does.
    is_valid_by_reference: bool = False
    # For each output that is empty or constant, the tensors before it that were compared too.
    behind: dict[str, tuple[str, ...]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    # For a program: its name, and the inputs and outputs of all its models.
    model: ModelFacts
    measurement: Measurement
    runtimes: tuple[RuntimeEvidence, ...] = ()
    sampling: Sampling = Sampling()
    # For a program: its words, and the models that it opens.
    command: tuple[str, ...] = ()
    models: tuple[ProgramModelFacts, ...] = ()
    # It starts a shell, and we cannot know whether each Python that the shell starts was seen.
    has_shell: bool = False
    # The folders of this machine that a runtime's message can name, and that no report may show.
    scratch: str = ""
    local_folders: tuple[str, ...] = ()
