"""What a program's run shows beyond its models: its exit code, and the calls that it made."""

from collections.abc import Iterator, Sequence

from ortmatrix.evidence.model_run import Gap
from ortmatrix.evidence.program_run import ProgramRun, Repeats
from ortmatrix.judge.judgement import Fault
from ortmatrix.judge.kinds import EvidenceLevel, Reason


def program_faults(run: ProgramRun, of_models: Sequence[Fault]) -> Iterator[Fault]:
    """Yield the program's own faults. The baseline's run ended with exit code 0."""
    # A call that crashes or hangs takes the program with it, which is the same fault.
    has_died = any(cause in ("crash", "timeout") for fault in of_models for cause in fault.causes)
    if run.has_hung and not has_died:
        yield Fault(reason="program_hangs", causes=("timeout",))
    elif run.ending.exit_code and not has_died:
        yield Fault(reason="exit_code", causes=("run_error",))
    divergence = run.divergence
    is_caused = divergence and divergence.cause == "outputs" and is_repeatable(run)
    if divergence and is_caused and not has_met_an_error(of_models):
        yield Fault(reason="other_path", causes=("output_differs",), model=divergence.model)


def is_repeatable(run: ProgramRun) -> bool:
    """Whether the baseline was seen to make the same calls again."""
    return run.repeats is not None and run.repeats.is_deterministic and can_run_twice(run)


def can_run_twice(run: ProgramRun) -> bool:
    return run.repeats is None or run.repeats.ending.exit_code == 0


def has_met_an_error(faults: Sequence[Fault]) -> bool:
    """Whether a model raised. That is reason enough for a program to go another way."""
    return any(fault.reason in ("refused", "run_failed") for fault in faults)


def program_gaps(run: ProgramRun, *, has_faults: bool) -> Iterator[Gap]:
    if run.has_unseen_python:
        yield Gap(kind="unseen")
    if not has_faults and run.repeats and can_run_twice(run):
        yield from _unreached(run, run.repeats)
    if run.is_engine_only:
        yield Gap(kind="engine_only")
    if run.made_anew:
        yield Gap(kind="not_repeated", case="made_anew", names=run.made_anew[:1])
    if not can_run_twice(run):
        yield Gap(kind="not_repeated", case="runs_once")


def _unreached(run: ProgramRun, repeats: Repeats) -> Iterator[Gap]:
    """Yield the gaps that another sequence of calls leaves, where that is no fault."""
    if run.divergence is None:
        return
    if repeats.is_deterministic:
        names = run.left_out
        if run.divergence.cause == "unknown":
            names = names or (run.divergence.model,)
        yield from (Gap(kind="unreached", case="calls", names=(name,)) for name in names)
        return
    gaps = []
    for name, first in run.baseline_calls.items():
        later, own = {one.get(name, 0) for one in repeats.calls}, run.calls.get(name, 0)
        # Later runs agree on fewer calls: the first one left something behind, such as an index.
        if own < first and len(later) == 1 and max(later) < first:
            gaps.append(Gap(kind="unreached", case="first_run_only", names=(name,)))
        elif not own:
            gaps.append(Gap(kind="unreached", case="calls", names=(name,)))
    yield from gaps or [Gap(kind="not_repeated", case="program")]


def program_doubts(
    run: ProgramRun, gaps: Sequence[Gap], *, has_models: bool
) -> Iterator[tuple[Reason, EvidenceLevel]]:
    """Yield what keeps a run from being `ok`, though it is no fault."""
    level: EvidenceLevel = "runs" if has_models else "loads"
    if run.unchecked or run.ending.exit_code is None:
        yield "unchecked", "runs"
    kinds = {gap.kind for gap in gaps}
    doubts: tuple[Reason, ...] = ("unseen", "unreached", "engine_only")
    yield from ((doubt, level) for doubt in doubts if doubt in kinds)
    if not has_models:
        yield "not_run", "loads"
