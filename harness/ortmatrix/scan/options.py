"""What a user can choose about the scan of one model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.results.matrix import Acceptance
from ortmatrix.results.session import DEFAULT_SESSION, Session
from ortmatrix.runtimes.providers import provider_named

MAX_SAMPLES = 1000
REFERENCE = "reference"


@dataclass(frozen=True, kw_only=True)
class Options:
    inputs: Path | None = None
    expect: Path | None = None
    baseline: str | None = None
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    # None lets the model and the time decide.
    samples: int | None = None
    edges: bool = True
    seed: int = 0
    tolerance: float | None = None
    provider: str | None = None
    session: Session = DEFAULT_SESSION
    accept: tuple[Acceptance, ...] = ()
    strict: bool = False
    run: bool = True
    sweep: bool = True
    bench: bool = False
    reuse: bool = True
    jobs: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        _require("--samples", self.samples, 1, MAX_SAMPLES)
        _require("--seed", self.seed, 0, 2**31)
        _require("--tolerance", self.tolerance, 0)
        _require("--jobs", self.jobs, 1)
        _require("--timeout", self.timeout, 0.001)
        for name, size in self.dims.items():
            _require(f"--dim {name}", size, 0)
        for name, shape in self.shapes.items():
            _require(f"--shape {name}", min(shape, default=0), 0)
        if self.provider:
            provider_named(self.provider)
        if not self.run and (self.inputs or self.expect or self.baseline or self.bench):
            raise OrtmatrixError(
                "--no-run leaves no use for --inputs, --expect, --baseline or --bench.",
                "Drop one of them.",
            )

    def run_flags(self) -> tuple[str, ...]:
        """The flags that another command needs to see the same inputs, baseline and session."""
        values: dict[str, object] = {
            "--inputs": self.inputs,
            "--expect": self.expect,
            "--baseline": self.baseline,
            "--samples": self.samples,
            "--seed": self.seed or None,
            "--tolerance": self.tolerance,
            "--provider": self.provider,
            "--timeout": self.timeout,
        }
        pairs = [(flag, str(value)) for flag, value in values.items() if value is not None]
        pairs += [("--dim", f"{name}={size}") for name, size in self.dims.items()]
        pairs += [("--shape", f"{n}={','.join(map(str, s))}") for n, s in self.shapes.items()]
        return (*(word for pair in pairs for word in pair), *self.session.flags())


def _require(flag: str, value: float | None, lowest: float, highest: float = math.inf) -> None:
    if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
        reach = (
            f"from {lowest:g} to {highest:,}" if highest < math.inf else f"of {lowest:g} or more"
        )
        raise OrtmatrixError(f"{flag} cannot be {value}.", f"Give a number {reach}.")
