"""What a program adds to the evidence on its models: how each run went."""

from dataclasses import dataclass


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
    # How many calls that model got in this run, and in the baseline's.
    calls: int
    baseline_calls: int


@dataclass(frozen=True, kw_only=True)
class ProgramRun:
    # None if it was stopped.
    exit_code: int | None = 0
    has_hung: bool = False
    # The last line that it printed.
    last_line: str = ""
    calls: int = 0
    # Calls that could be wrong, and that no table holds.
    unchecked: int = 0
    divergence: Divergence | None = None
    # Whether the program, as it is, makes the same calls each time. None until that is measured.
    is_deterministic: bool | None = None
    # For a run that fails: the folder of the call that shows it, and the flags for `explain`.
    samples: str | None = None
    explain_flags: tuple[str, ...] = ()


def output_of(output: str, model: str) -> str:
    """Name an output of one of a program's models, as a key of its metrics and rules."""
    return f"{output} of {model}"
