"""What `matrix.json` says of how a scan was made."""

from dataclasses import dataclass, field
from typing import Literal

from ortmatrix.evidence.rules import Figures, Rules


@dataclass(frozen=True, kw_only=True)
class Host:
    os: str = "unknown"
    arch: str = "unknown"
    release: str = ""
    cpu: str = ""

    @property
    def platform(self) -> str:
        return f"{self.os} {self.arch}"


@dataclass(frozen=True, kw_only=True)
class Cost:
    load_ms: float
    first_run_ms: float
    run_ms: float
    run_ms_low: float
    run_ms_high: float
    # None where the system does not tell.
    peak_mb: float | None
    load_ms_low: float | None = None
    load_ms_high: float | None = None
    # Over three stretches of `growth_runs` runs each: the least that resident memory grew in one.
    growth_kb: float | None = None
    growth_runs: int | None = None


@dataclass(frozen=True, kw_only=True)
class InputFacts:
    source: str
    samples: int
    seed: int
    sha256: str
    file: str | None = None
    generated: bool = True
    edge_samples: int = 0
    # For a recording: how many of the samples are the program's, and how many calls it made.
    recorded: int = 0
    of_calls: int | None = None
    # Of `file` as ortmatrix wrote it; empty where that is the user's own.
    file_sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class Fingerprint:
    """Enough of the outputs for one sample to tell whether another baseline's agree with them."""

    inputs: str
    # A hash of all that compares exactly.
    exact: str
    # How many outputs hold numbers, and their sketch. Its distances are theirs, as relative L2.
    outputs: int
    sketch: tuple[float, ...]


# Whose outputs onnx.reference gives: the baseline's, or the other runtime's.
Side = Literal["baseline", "runtime", "both", "neither"]


@dataclass(frozen=True)
class ReferenceOpinion:
    # None if onnx.reference does not run it, for the reason in `error`.
    side: Side | None
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Witness:
    """What one other release, with optimisation off, says of a default baseline's outputs."""

    # None if no other release runs the model.
    version: str | None = None
    is_newer: bool = False
    # The outputs on which it disagrees.
    differs_in: tuple[str, ...] = ()
    reference_agrees_with: Side | None = None
    # The baseline is optimised, and with optimisation off its own release agrees with the witness.
    is_optimiser_at_fault: bool = False
    # In a program.
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class BaselineFacts:
    name: str
    version: str | None = None
    outputs_sha256: str = ""
    # By --baseline.
    named: bool = False
    # The runtime that ran the model for it, even where --expect gave the outputs.
    ran_on: str | None = None
    fingerprints: tuple[Fingerprint, ...] = ()
    # In a program, that of a model whose baseline is disputed, if there is one.
    witness: Witness | None = None
    # For a program under --bench: what each model costs on the baseline.
    costs: dict[str, Cost] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One scan on one machine. A merged matrix has several."""

    tool_version: str = ""
    command: str = ""
    date: str = ""
    host: Host = Host()
    run_asked: bool = True
    inputs: InputFacts | None = None
    baseline: BaselineFacts | None = None
    # The widest of the outputs'.
    tolerance: float | None = None
    tolerances: dict[str, float] = field(default_factory=dict, hash=False)
    limits: Figures = field(default_factory=dict, hash=False)
    run_flags: tuple[str, ...] = ()
    # Warnings about this machine and the user's files, as they were raised.
    notes: tuple[str, ...] = ()
    # The shapes of the sample that --bench timed.
    timed_on: str | None = None
    # What its rows were judged by. `tolerances` and `limits` are taken from these.
    rules: Rules | None = None

    @property
    def judged_by_limits(self) -> list[str]:
        """The outputs whose limits stand in place of a tolerance."""
        return [n for n in self.limits if not self.rules or self.rules.of(n).limits_replace]
