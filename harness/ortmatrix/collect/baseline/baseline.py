"""The samples that every runtime gets, and the outputs that theirs are compared with."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ortmatrix.evidence.evidence import Sampling
from ortmatrix.evidence.model_run import FrozenAxis, Gap, Shapes
from ortmatrix.evidence.table import Soundness
from ortmatrix.runtimes.probing.model_file import ModelFile
from ortmatrix.runtimes.probing.protocol import Environment, SampleRun, Trial
from ortmatrix.runtimes.probing.values import Sample, Values
from ortmatrix.wording import shapes_text

# These change no answer of a sound runtime, so they make it no other one.
_NEUTRAL_OPTIONS = (
    "threads",
    "inter_op_threads",
    "execution_mode",
    "mem_reuse",
    "mem_pattern",
    "cpu_mem_arena",
)


@dataclass(frozen=True)
class ReferenceRuntime:
    """A runtime, with the options at which it stands as the baseline."""

    environment: Environment

    @property
    def is_unoptimised(self) -> bool:
        return self.environment.session.as_dict().get("optimization") == "off"

    @property
    def name(self) -> str:
        build, cpu = self.environment.build, self.environment.deployment.cpu
        remarks = (
            cpu and f"emulated {cpu}",
            self.is_unoptimised and "optimisation off",
        )
        details = ", ".join(remark for remark in remarks if remark)
        return f"{build.package} {build.version}" + (f" ({details})" if details else "")

    def is_same_as(self, other: Environment) -> bool:
        def identity(one: Environment) -> object:
            options = {"optimization": "all"} | one.session.as_dict()
            options = {key: value for key, value in options.items() if key not in _NEUTRAL_OPTIONS}
            build, deployment = one.build, one.deployment
            return build.package, build.binary_sha256, deployment.provider, deployment.cpu, options

        return identity(self.environment) == identity(other)


@dataclass(frozen=True, kw_only=True)
class Baseline:
    # The model that gave the outputs; `fix` and `diff` compare another with them.
    model: ModelFile
    # Ordinary ones first. Each one's number is its place here.
    samples: tuple[Sample, ...]
    seed: int
    source: str
    is_generated: bool
    is_random: bool
    # Of one run, on the largest sample.
    work: float
    # The same for each ordinary sample, if they are generated.
    works: tuple[float, ...] = ()
    soundness: Soundness = "sound"
    # Every sample was refused, in the same words.
    has_one_refusal: bool = False
    # For each generated ordinary sample: its batch, then the other sizes of our choosing.
    sizes: tuple[tuple[int, ...], ...] = ()
    # The samples that it does not accept.
    sampling: Sampling = Sampling()
    frozen: tuple[FrozenAxis, ...] = ()
    # How many planned samples a time limit cut.
    cut_ordinary: int = 0
    cut_edges: int = 0
    gaps: tuple[Gap, ...] = ()
    reference: ReferenceRuntime | None = None
    is_named: bool = False
    runs: tuple[SampleRun, ...] = ()
    # The samples on which the reference died, and the runtime that gave their outputs in its place.
    crashed: tuple[int, ...] = ()
    backup: ReferenceRuntime | None = None
    # The tensors behind each output that is empty or constant, and the baseline for those.
    behind: dict[str, tuple[str, ...]] = field(default_factory=dict)
    inner: "Baseline | None" = None
    expected: tuple[Values, ...] = field(default=(), repr=False)
    expected_from: str | None = None

    @property
    def name(self) -> str:
        return self.expected_from or (self.reference.name if self.reference else "no baseline")

    @property
    def ordinary(self) -> tuple[Sample, ...]:
        return tuple(sample for sample in self.samples if sample.edge is None)

    @property
    def has_outputs(self) -> bool:
        return bool(self.expected or self.reference)

    @property
    def outputs(self) -> list[Values | None]:
        """What its runtime gave for the ordinary samples, even where --expect decides."""
        return [run.outputs for run in self.runs[: len(self.ordinary)]]

    def needs_witness(self, outputs: Iterable[str]) -> bool:
        """Whether some output is judged by a runtime that the user did not choose."""
        are_expected = self.expected and all(
            set(outputs) <= set(one.names()) for one in self.expected
        )
        return self.reference is not None and not (self.is_named or are_expected)

    def outputs_for(self, sample: Sample) -> Values | None:
        if sample.number < len(self.expected):
            return self.expected[sample.number]
        return self.runs[sample.number].outputs if self.runs else None

    def runtime_outputs(self, sample: Sample, other: Environment) -> Values | None:
        """Return what its runtime gave, unless the backup gave it and is that very `other` one."""
        backup = self.backup if sample.number in self.crashed else None
        is_its_own = backup and backup.is_same_as(other)
        return self.runs[sample.number].outputs if self.runs and not is_its_own else None

    def trial(self, samples: tuple[Sample, ...], model: ModelFile | None = None) -> Trial:
        return Trial(model=model or self.model, samples=samples, seed=self.seed)


def edge_of_shapes(shapes: Shapes) -> str:
    """Name an ordinary sample that the baseline refuses, and that so becomes an edge sample."""
    return f"the inputs have the shapes {shapes_text(shapes)}"
