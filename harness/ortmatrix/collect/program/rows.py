"""The row of one run of a program: its models' rows, and the course that it took, as one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.observations import result_for
from ortmatrix.collect.program.answerer import Answerer
from ortmatrix.collect.program.call_log import Trace
from ortmatrix.collect.program.calls import SavedCall, saved
from ortmatrix.collect.program.command import last_lines
from ortmatrix.collect.program.model_rows import ModelRow, row_for
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.table import OK, SKIPPED
from ortmatrix.judge.program import Course, ProgramJudgement, judge_program
from ortmatrix.reports.matrix.row import Cause, Finding, Gap, Place, RuntimeResult
from ortmatrix.reports.sentences import program as words
from ortmatrix.wording import statement
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Turning:
    """Where a run left the baseline's path."""

    place: Place
    text: str
    order: float
    # The call before, whose outputs the program went by.
    after: SavedCall | None


@dataclass(frozen=True, kw_only=True)
class ProgramRun:
    """All that one run showed."""

    start: RuntimeResult
    course: Course
    logs: Path
    calls: int
    rows: Sequence[ModelRow]
    turning: Turning | None
    obstacle: UnavailableError | None

    def judged(self, repeats_itself: bool | None) -> ProgramJudgement:
        course = replace(self.course, repeats_itself=repeats_itself)
        return judge_program(course, {row.model.name: row.found for row in self.rows})


@dataclass(frozen=True)
class ProgramRow:
    result: RuntimeResult
    logs: Path | None = None
    # The model and the call that show its failure.
    model: ProgramModel | None = None
    call: SavedCall | None = None


def examined(
    answerer: Answerer,
    course: Course,
    logs: Path,
    models: ProgramModels,
    trace: Trace,
    workspace: Workspace,
) -> ProgramRun:
    """Judge each model of a run that has ended."""
    rows, obstacle = [], answerer.obstacle
    for model, tally in answerer.tallies.items():
        try:
            if tally.kept or (tally.load and tally.load.failed):
                rows.append(row_for(model, tally, answerer.environment, answerer.baseline))
        except OrtmatrixError as error:  # The program has changed the file, or memory ran out.
            obstacle = obstacle or UnavailableError(error.problem, error.remedy)
    turning = _turning(answerer, models, trace, workspace)
    unchecked = sum(tally.unchecked for tally in answerer.tallies.values())
    return ProgramRun(
        start=result_for(answerer.environment),
        course=replace(
            course, is_obstructed=bool(obstacle), has_turned=bool(turning), unchecked=unchecked
        ),
        logs=logs,
        calls=answerer.calls.total(),
        rows=sorted(rows, key=lambda row: row.order),
        turning=turning,
        obstacle=obstacle,
    )


def _turning(
    answerer: Answerer, models: ProgramModels, trace: Trace, workspace: Workspace
) -> Turning | None:
    if (turn := answerer.route.end()) is None:
        return None
    model, last = models.all[turn.model], answerer.last_on_path
    number = turn.call.number if turn.call else answerer.calls[model] + 1
    place = Place(model=model.name, call=number, input=turn.contrast[0] if turn.contrast else None)
    return Turning(
        place=place,
        text=words.turn_text(
            place, turn.contrast, answerer.calls[model], trace.calls[model.number]
        ),
        order=turn.call.order if turn.call else float("inf"),
        after=saved(*last, workspace) if last else None,
    )


def row_of(run: ProgramRun, repeats_itself: bool | None) -> ProgramRow:
    found, results = run.judged(repeats_itself), [row.result for row in run.rows]
    turning = run.turning if repeats_itself and not run.obstacle else None
    deciding = next((row for row in run.rows if row.model.name == found.model), None)
    shown = deciding if deciding and deciding.result.fails else None
    shown = shown or next((row for row in run.rows if row.result.fails), None)
    if turning and shown and found.verdict != "differs" and found.model:
        turning = None  # A program that has met a failure goes another way for that reason.
    is_turn_first = bool(turning and (shown is None or turning.order <= shown.order))
    first = turning.text if turning and is_turn_first else shown.result.reason if shown else ""
    reason = _reason(run, found, deciding, first)
    if turning and not is_turn_first and found.verdict == "differs":
        reason += f". After that, {turning.text}"
    gaps = [gap for result in results for gap in result.gaps]
    if run.turning and repeats_itself is False:
        gaps.append(Gap(kind="not_repeated", what=words.NOT_REPEATED))
    result = replace(
        run.start,
        verdict=found.verdict,
        evidence=found.level,
        reason_kind="other_path" if is_turn_first and found.verdict == "differs" else found.reason,
        reason=reason,
        load=next((one.load for one in results if one.load.failed), OK if results else SKIPPED),
        run=next((one.run for one in results if one.run.failed), OK if run.calls else SKIPPED),
        findings=(
            *_own_findings(run, found, reason, turning),
            *(f for r in results[::-1] for f in r.findings),
        ),
        differences=tuple(d for one in results for d in one.differences if d.is_fault),
        not_compared=tuple(name for one in results for name in one.not_compared),
        cautions=tuple(caution for one in results for caution in one.cautions),
        gaps=tuple(gaps),
        metrics={
            words.output_name(name, row.model.name): figures
            for row in run.rows
            for name, figures in row.result.metrics.items()
        },
        exit_code=run.course.exit_code,
        calls=run.calls,
        first=turning.place if turning and is_turn_first else shown.result.first if shown else None,
        parts={row.model.name: row.result for row in run.rows if row.result.fails},
    )
    if turning and is_turn_first and (after := turning.after):
        return ProgramRow(result, run.logs, after.model, after)
    return (
        ProgramRow(result, run.logs, shown.model, shown.call)
        if shown
        else ProgramRow(result, run.logs)
    )


def _reason(run: ProgramRun, found: ProgramJudgement, deciding: ModelRow | None, first: str) -> str:
    if found.verdict == "differs":
        return first
    if deciding:
        return deciding.result.reason
    if run.obstacle:
        return run.obstacle.problem.rstrip(".")
    said = last_lines(run.logs)[-1:] if found.reason == "exit_code" else []
    return words.course_text(found.reason, run.course, run.calls, len(run.rows), first, *said)


def _own_findings(
    run: ProgramRun, found: ProgramJudgement, reason: str, turning: Turning | None
) -> list[Finding]:
    """Return the findings that are about the program as a whole."""
    if found.reason == "obstructed" and run.obstacle:
        return [Finding(cause="host", summary=run.obstacle.problem, workaround=run.obstacle.remedy)]
    own = [Finding(cause="output_differs", summary=statement(turning.text))] if turning else []
    if found.reason in ("exit_code", "program_hangs"):
        cause: Cause = "run_error" if found.reason == "exit_code" else "timeout"
        own.insert(0, Finding(cause=cause, summary=statement(reason)))
    return own
