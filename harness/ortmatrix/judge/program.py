"""The verdict on one run of a program, from those on its models and from the course it took."""

from collections.abc import Mapping
from dataclasses import dataclass

from ortmatrix.judge.verdict import Judgement, verdict_for
from ortmatrix.reports.matrix.row import EvidenceLevel, Reason, Verdict


@dataclass(frozen=True, kw_only=True)
class Course:
    """How a run went beside the baseline's, which ended with exit code 0."""

    # None if it was stopped.
    exit_code: int | None = 0
    has_hung: bool = False
    # This machine, or a part of the API that cannot be passed on, was in the way.
    is_obstructed: bool = False
    # Other integers, strings or shapes went into a call, or other calls were made.
    has_turned: bool = False
    # Whether the program, as it is, takes the same path each time. None until that is measured.
    repeats_itself: bool | None = None
    # Calls that could be wrong, and that no table holds.
    unchecked: int = 0


@dataclass(frozen=True)
class ProgramJudgement:
    reason: Reason
    level: EvidenceLevel
    # The model whose judgement decided.
    model: str | None = None
    # Until the program has been repeated, its path counts for nothing.
    asks_for_repeats: bool = False

    @property
    def verdict(self) -> Verdict:
        return verdict_for(self.reason)


def judge_program(course: Course, models: Mapping[str, Judgement]) -> ProgramJudgement:
    """Decide the verdict. `models` are those that failed to load or were called."""

    def first(verdict: Verdict) -> ProgramJudgement | None:
        found = ((name, one) for name, one in models.items() if one.verdict == verdict)
        return next((ProgramJudgement(one.reason, one.level, name) for name, one in found), None)

    if failure := first("load_failed") or first("run_failed"):
        return failure
    if course.is_obstructed or first("unavailable"):
        return first("differs") or first("unavailable") or ProgramJudgement("obstructed", "none")
    asks = course.has_turned and course.repeats_itself is None
    if course.has_hung or course.exit_code:
        return ProgramJudgement(
            "program_hangs" if course.has_hung else "exit_code", "loads", None, asks
        )
    if course.has_turned and course.repeats_itself:
        return first("differs") or ProgramJudgement("other_path", "runs")
    found = first("differs") or first("unverified")
    if found is None and (course.unchecked or course.exit_code is None):
        found = ProgramJudgement("unchecked", "runs")
    found = found or (
        ProgramJudgement("agrees", "agrees") if models else ProgramJudgement("not_run", "loads")
    )
    return ProgramJudgement(found.reason, found.level, found.model, asks)
