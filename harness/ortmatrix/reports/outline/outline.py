"""The outline of an answer. The terminal, Markdown and the page each lay out this one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ortmatrix.judge.gate.needs import rows_of
from ortmatrix.judge.kinds import Verdict
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.outline import extent, phrases
from ortmatrix.reports.outline.figures import HEADERS, figure_rows
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.next_step import NextStep, next_step
from ortmatrix.reports.outline.pins import pin_lines
from ortmatrix.reports.outline.problems import Problem, problems_in, verdict_spans
from ortmatrix.reports.outline.series import SeriesView, series_in
from ortmatrix.reports.sentences.ranges import release_name
from ortmatrix.wording import VERDICT_WORDS, figure

_MOST_REMARKS = 3
LENIENT = "The exit code is 0. To fail on a release, name it with --target."


@dataclass(frozen=True)
class Scope:
    """A result's place in its job, which can have other models."""

    # Of its report folder, and of the page of all models in the folder above.
    name: str = ""
    index: str = ""
    # Of the whole job. None where that is the result's own.
    exit_code: int | None = None


ALONE = Scope()


@dataclass(frozen=True)
class Line:
    label: str
    text: str
    # A pin or a command, which stays whole so that it can be pasted.
    to_copy: str = ""
    # The verdict whose colour it takes.
    tone: Verdict | None = None


@dataclass(frozen=True)
class Grid:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class Outline:
    matrix: Matrix
    headline: list[str]
    # One of each for a series, where it has any rows.
    verdicts: list[Grid]
    figures: list[Grid]
    costs: list[Grid]
    # For those of which the headline does not say all.
    targets: list[Line]
    problems: list[Problem]
    # The first line of a program's output that differs.
    printed: list[Line]
    # Cautions, gaps and caveats.
    doubts: list[Line]
    tested: list[Line]
    pins: list[Line]
    notes: list[Line]
    # For those who ask: the terminal shows these with --verbose.
    details: list[Line]
    next: NextStep

    @property
    def needs_a_table(self) -> bool:
        """Whether the verdicts say more than the headline and the problems do."""
        rows = [row for grid in self.verdicts for row in grid.rows]
        return len(rows) > 1 or (not self.problems and any(note for *_, note in rows))


def outline_of(matrix: Matrix, scope: Scope) -> Outline:
    every, problems = series_in(matrix), problems_in(matrix)
    figures = (Grid(series.title, HEADERS, figure_rows(series, matrix)) for series in every)
    return Outline(
        matrix=matrix,
        headline=headline(matrix),
        verdicts=[_verdicts(series, problems) for series in every],
        figures=[grid for grid in figures if grid.rows],
        costs=[grid for series in every if (grid := _costs(series, matrix)).rows],
        targets=[
            _target(target, matrix, problems)
            for target in matrix.targets
            if phrases.says_more_than_the_headline(target, matrix)
        ],
        problems=problems,
        printed=list(_printed(matrix)),
        doubts=list(_doubts(matrix)),
        tested=[Line("Tested", text) for text in extent.tested_lines(matrix)],
        pins=[Line("Pin", words, pin) for pin, words in pin_lines(matrix)],
        notes=list(_notes(matrix, scope)),
        details=list(_details(matrix)),
        next=next_step(matrix, scope.name),
    )


def _verdicts(series: SeriesView, problems: Sequence[Problem]) -> Grid:
    rows = [
        (span.releases, VERDICT_WORDS[span.first.verdict], note)
        for span, note in verdict_spans(series, problems)
    ]
    return Grid(series.title, ("release", "verdict", "note"), rows)


def _costs(series: SeriesView, matrix: Matrix) -> Grid:
    if not matrix.command:
        rows = [(release_name(r), *phrases.cost_cells(r.cost)) for r in series.rows if r.cost]
        return Grid(series.title, ("release", *phrases.COST_HEADERS), rows)
    baseline = matrix.measurement_of(series.rows[0]).baseline
    timed = [(release_name(row), row.costs) for row in series.rows if row.costs]
    if timed and baseline:
        timed.insert(0, (f"{baseline.version} (baseline)", baseline.costs))
    rows = [
        (
            model.name,
            release,
            figure(cost.load_ms),
            figure(cost.run_ms),
            phrases.cost_cells(cost)[-1],
        )
        for model in matrix.models
        for release, costs in timed
        if (cost := costs.get(model.name))
    ]
    return Grid(series.title, ("model", "release", "load ms", "run ms", "peak MB"), rows)


def _target(target: TargetResult, matrix: Matrix, problems: Sequence[Problem]) -> Line:
    status = phrases.STATUS_WORDS[target.status]
    if target.met and any(row.verdict == "unverified" for row in rows_of(target, matrix)):
        status = "passes, but is not verified"
    text = f"{target.name}: {status}. {phrases.target_line(target, matrix, problems)}"
    return Line("Target", text, tone=phrases.tone_of(target, matrix))


def _doubts(matrix: Matrix) -> Iterator[Line]:
    for text in phrases.caution_lines(matrix):
        yield Line("Caution", text, tone="unverified")
    for text in extent.gap_lines(matrix.runtimes, matrix):
        yield Line("Untested", text, tone="unverified")
    yield from (Line("Caveat", text) for text in extent.caveat_lines(matrix))


def _printed(matrix: Matrix) -> Iterator[Line]:
    rows = [row for row in matrix.runtimes if row.fails] or matrix.runtimes
    if row := next((row for row in rows if row.printed), None):
        usual, own = row.printed
        yield Line("Printed", f'"{usual}" on the baseline, and "{own}" on {row.id}.')


def _notes(matrix: Matrix, scope: Scope) -> Iterator[Line]:
    yield from (Line("Timed on", m.timed_on) for m in matrix.measurements if m.timed_on)
    yield from (Line("Logged", text) for text in phrases.warning_lines(matrix)[:_MOST_REMARKS])
    yield from (Line("Note", note) for note in phrases.notes_in(matrix))
    passes = not (scope.exit_code or matrix.exit_code or matrix.targets or matrix.strict)
    if passes and any(row.fails and not row.accepted for row in matrix.runtimes):
        yield Line("Note", LENIENT)


def _details(matrix: Matrix) -> Iterator[Line]:
    yield from (Line("Method", text) for text in dict.fromkeys(extent.method_lines(matrix)))
    shown = extent.gap_lines(matrix.runtimes, matrix)
    gaps = extent.gap_lines(matrix.runtimes, matrix, is_whole=True)
    yield from (Line("Untested", text) for text in gaps if text not in shown)
    yield from (Line("Logged", text) for text in phrases.warning_lines(matrix)[_MOST_REMARKS:])
    yield from (Line("Left out", text) for text in extent.left_out_lines(matrix))
    yield Line("Left out", extent.elsewhere_text(matrix))
    for one in matrix.models or [matrix.model]:
        yield Line("Model", f"{one.name}: {phrases.header_text(one)}; SHA-256 {one.sha256[:16]}.")
    places = (
        f"On {m.host.platform} ({m.host.cpu}), {m.date[:10]}, by ortmatrix {m.tool_version}."
        for m in matrix.measurements
    )
    yield from (Line("Measured", text) for text in dict.fromkeys(places))
    if cached := phrases.cache_text(matrix):
        yield Line("Cached", cached)
