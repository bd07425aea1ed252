"""What a program's run shows beyond its models: its exit code, and the path that it took."""

from collections.abc import Iterator, Sequence

from ortmatrix.evidence.model_run import Gap
from ortmatrix.evidence.program_run import ProgramRun
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.kinds import EvidenceLevel, Reason


def program_faults(run: ProgramRun, of_models: Sequence[Fault]) -> Iterator[Fault]:
    """Yield the program's own faults. The baseline's run ended with exit code 0."""
    if run.has_hung:
        yield Fault(reason="program_hangs", causes=("timeout",))
    elif run.exit_code:
        yield Fault(reason="exit_code", causes=("run_error",))
    if run.divergence and run.is_deterministic and not has_met_an_error(of_models):
        yield Fault(reason="other_path", causes=("output_differs",), model=run.divergence.model)


def has_met_an_error(faults: Sequence[Fault]) -> bool:
    """Whether a model raised. That is reason enough for a program to go another way."""
    return any(fault.reason in ("refused", "run_failed") for fault in faults)


def program_doubts(run: ProgramRun, *, has_models: bool) -> Iterator[tuple[Reason, EvidenceLevel]]:
    """Yield what keeps a run from being `ok`, though it is no fault."""
    if run.unchecked or run.exit_code is None:
        yield "unchecked", "runs"
    if not has_models:
        yield "not_run", "loads"


def program_gaps(run: ProgramRun) -> Iterator[Gap]:
    if run.divergence and run.is_deterministic is False:
        yield Gap(kind="not_repeated", case="program")
