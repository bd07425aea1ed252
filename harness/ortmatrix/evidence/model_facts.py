"""What `matrix.json` says of a model."""

from dataclasses import dataclass, field

from ortmatrix.evidence.session import Setting

Dim = int | str | None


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
class ProgramModelFacts(ModelFacts):
    """A model as a program opens it, and how often the baseline's run calls it."""

    session: dict[str, Setting] = field(default_factory=dict)
    calls: int = 0
