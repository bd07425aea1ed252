"""What a program adds to the evidence on its models: how each run went."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.session import Setting

# "package": the program imports the release itself. "engine": that only answers its sessions.
Mode = Literal["package", "engine"]


@dataclass(frozen=True, kw_only=True)
class Divergence:
    """Where a run first made another call than the baseline's run did."""

    model: str
    # Among that model's calls, from 1; and among all calls, or None for one that is missing.
    call: int
    order: int | None
    # The input that differs, with what this run and the baseline's have there.
    input: str | None = None
    given: str = ""
    expected: str = ""
    # What led there: a model's outputs, or the program's own choice, as by the version. None until
    # a run in the engine mode, which changes the outputs and nothing else, has shown that.
    cause: Literal["outputs", "program", "unknown"] | None = None


@dataclass(frozen=True)
class Ending:
    # None if it was stopped.
    exit_code: int | None = 0
    # The last exception that it printed. With none, `message` is its last line.
    exception: str = ""
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Repeats:
    """How the baseline's command went when it was run again, after the other runs."""

    ending: Ending = Ending()
    # Whether it made the same calls as the first time.
    is_deterministic: bool = True
    # For each of those runs, how many calls each model got.
    calls: tuple[dict[str, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class ProgramCure:
    """A change that was tried on a failing run: options, the CPU, or converted models."""

    settings: dict[str, Setting] = field(default_factory=dict, hash=False)
    is_on_cpu: bool = False
    # By a model's name, the path of the copy that `fix` made of it.
    copies: dict[str, str] = field(default_factory=dict, hash=False)
    # Whether the whole program passed with it, on the runtime and on the baseline.
    passes: bool = False


@dataclass(frozen=True, kw_only=True)
class ProgramRun:
    mode: Mode = "package"
    # A Python user would install this release, and only its engine could be tested.
    is_engine_only: bool = False
    # By name: the user's version of a package, and the one that the release needs in its place.
    replaced: dict[str, tuple[str, str]] = field(default_factory=dict, hash=False)
    ending: Ending = Ending()
    has_hung: bool = False
    # How many calls each model got, in this run and in the baseline's.
    calls: dict[str, int] = field(default_factory=dict, hash=False)
    baseline_calls: dict[str, int] = field(default_factory=dict, hash=False)
    # Calls that could be wrong, and that no table holds.
    unchecked: int = 0
    divergence: Divergence | None = None
    # The models to which the baseline made a call that this run did not.
    left_out: tuple[str, ...] = ()
    # The models that the program wrote itself, and otherwise than on the baseline.
    made_anew: tuple[str, ...] = ()
    # It started a Python that had no hook, or that imported another onnxruntime.
    has_unseen_python: bool = False
    repeats: Repeats | None = None
    # The first line of its output that differs: the baseline's, and its own.
    printed: tuple[str, str] | None = None
    # For a run that fails: the cures that it was run with. None until those have been sought.
    cures: tuple[ProgramCure, ...] | None = None
    # Whether its failing calls, put to a new session alone, show what went wrong.
    shows_in_a_probe: bool = False
    # The folder of the call that shows it, and the flags for `explain`.
    samples: str | None = None
    explain_flags: tuple[str, ...] = ()


def output_of(output: str, model: str) -> str:
    """Name an output of one of a program's models, as a key of its metrics and rules."""
    return f"{output} of {model}"
