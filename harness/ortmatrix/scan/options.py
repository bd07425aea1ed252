"""What a user can choose about a scan."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.runtimes.packages import provider_named

DEFAULT_SAMPLES = 3
MAX_SAMPLES = 1000


@dataclass(frozen=True, kw_only=True)
class Options:
    inputs: Path | None = None
    expect: Path | None = None
    baseline: str | None = None
    dims: Mapping[str, int] = field(default_factory=dict)
    samples: int = DEFAULT_SAMPLES
    seed: int = 0
    tolerance: float | None = None
    provider: str | None = None
    run: bool = True
    sweep: bool = True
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
        if self.provider:
            provider_named(self.provider)
        if not self.run and (self.inputs or self.expect or self.baseline):
            raise OrtmatrixError(
                "--no-run leaves no use for --inputs, --expect or --baseline.", "Drop one of them."
            )

    def run_flags(self) -> tuple[str, ...]:
        """The flags that another command needs to see the same inputs and baseline."""
        values: dict[str, object] = {
            "--inputs": self.inputs,
            "--expect": self.expect,
            "--baseline": self.baseline,
            "--samples": self.samples if self.samples != DEFAULT_SAMPLES else None,
            "--seed": self.seed or None,
            "--tolerance": self.tolerance,
            "--provider": self.provider,
            "--timeout": self.timeout,
        }
        pairs = [(flag, str(value)) for flag, value in values.items() if value is not None]
        pairs += [("--dim", f"{name}={size}") for name, size in self.dims.items()]
        return tuple(word for pair in pairs for word in pair)


def _require(flag: str, value: float | None, lowest: float, highest: float = math.inf) -> None:
    if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
        reach = (
            f"from {lowest:g} to {highest:,}" if highest < math.inf else f"of {lowest:g} or more"
        )
        raise OrtmatrixError(f"{flag} cannot be {value}.", f"Give a number {reach}.")
