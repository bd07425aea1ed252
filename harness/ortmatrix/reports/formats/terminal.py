"""A matrix for the terminal: does it work, how far was that tested, and what now?"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ortmatrix.reports.formats.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline import extent, phrases
from ortmatrix.reports.outline.figures import HEADERS, figure_rows, figures_key
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.next_step import NextStep, next_step
from ortmatrix.reports.outline.pins import pin_lines
from ortmatrix.reports.outline.problems import Problem, problems_in, verdict_spans
from ortmatrix.reports.outline.series import SeriesView, series_in
from ortmatrix.reports.sentences.ranges import release_name
from ortmatrix.wording import listing

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt", "differs": "wrong"}
VERDICT_COLOURS = {
    word: _ROLES.get(verdict, "bad") for verdict, word in phrases.VERDICT_WORDS.items()
}
_MOST_REMARKS = 3


def render_terminal(matrix: Matrix, page: Path | None = None, *, verbose: bool = False) -> str:
    """Lay out a matrix for the terminal. The opset sweep is left to `verbose` and to the page."""
    every, problems = series_in(matrix), problems_in(matrix)
    is_brief = not verbose and all(r.verdict == "ok" and not r.metrics for r in matrix.runtimes)
    header = [f"{matrix.model.name}:", phrases.subject_text(matrix)]
    header += [f"({cached})"] if is_brief and (cached := phrases.cache_text(matrix)) else []
    answer = [paint(line, "title") for line in wrapped(" ".join(header))]
    answer += wrapped(" ".join(headline(matrix)))
    figures = [table(HEADERS, rows) for series in every if (rows := figure_rows(series, matrix))]
    lines = [*_extent(matrix, verbose=verbose), *_pins(matrix)]
    lines += [labelled("Note", note) for note in phrases.notes_in(matrix, with_cache=not is_brief)]
    lines += [to_copy("Report", str(page))] if page else []
    lines.append(next_line(next_step(matrix, page.parent.name if page else "")))
    blocks = [
        "\n".join(answer),
        *(_verdicts(series, problems) for series in every),
        "\n".join(_targets(matrix, problems)),
        *map(_problem, problems),
        *map(_costs, every),
        "\n".join([*figures, *wrapped(figures_key(matrix))]),
        "\n".join(lines),
    ]
    return ("\n" if is_brief else "\n\n").join(filter(None, blocks))


def next_line(step: NextStep) -> str:
    if not step.command:
        return labelled("Next", step.words)
    return (f"{labelled('To do', step.words)}\n" if step.words else "") + to_copy(
        "Next", step.command
    )


def _verdicts(series: SeriesView, problems: Sequence[Problem]) -> str:
    rows = [
        (span.releases, phrases.VERDICT_WORDS[span.first.verdict], note)
        for span, note in verdict_spans(series, problems)
    ]
    is_short = len(series.title) <= 20
    headers = [series.title if is_short else "release", "verdict", "note" * any(r[2] for r in rows)]
    drawn = table(headers, rows, most=32, colours=VERDICT_COLOURS)
    return "\n".join([*([] if is_short else wrapped(series.title)), drawn])


def _targets(matrix: Matrix, problems: Sequence[Problem]) -> Iterator[str]:
    for target in matrix.targets:
        status = f"{target.name}: {phrases.STATUS_WORDS[target.status]}."
        line = labelled("Target", f"{status} {phrases.target_line(target, matrix, problems)}")
        yield paint(line, _ROLES.get(phrases.tone_of(target, matrix), "bad"))


def _problem(problem: Problem) -> str:
    lines = [
        paint(labelled(problem.name, problem.what), _ROLES.get(problem.rows[0].verdict, "bad"))
    ]
    lines += [labelled("Affects", listing(problem.targets))] if problem.targets else []
    lines += [labelled("Why" * (not n), text) for n, text in enumerate(problem.causes)]
    return "\n".join([*lines, *(labelled("Remedy", text) for text in problem.remedies)])


def _extent(matrix: Matrix, *, verbose: bool) -> Iterator[str]:
    """Say what to beware of, what was tested, and what was not."""
    gaps = extent.gap_lines(matrix.runtimes, matrix, is_whole=verbose)
    yield from (paint(labelled("Caution", t), "doubt") for t in phrases.caution_lines(matrix))
    yield from (paint(labelled("Untested", text), "doubt") for text in gaps)
    yield from (labelled("Tested", text) for text in extent.tested_lines(matrix))
    yield from (labelled("Caveat", text) for text in extent.caveat_lines(matrix))
    yield from (labelled("Timed on", m.timed_on) for m in matrix.measurements if m.timed_on)
    most = None if verbose else _MOST_REMARKS
    yield from (labelled("Logged", text) for text in phrases.warning_lines(matrix)[:most])
    if verbose or any(row.fails for row in matrix.runtimes):
        yield from (labelled("Left out", text) for text in extent.left_out_lines(matrix)[:most])
    if verbose:
        yield labelled("Left out", extent.elsewhere_text(matrix))
        yield from _opsets(matrix)


def _pins(matrix: Matrix) -> Iterator[str]:
    for pin, words in pin_lines(matrix):
        yield from [to_copy("Pin", pin)] if pin else []
        yield from [labelled("" if pin else "Pin", words)] if words else []


def _costs(series: SeriesView) -> str:
    rows = [(release_name(row), *phrases.cost_cells(row.cost)) for row in series.rows if row.cost]
    return table([series.rows[0].package, *phrases.COST_HEADERS], rows) if rows else ""


def _opsets(matrix: Matrix) -> Iterator[str]:
    every = series_in(matrix)
    if parts := [
        f"{opsets} on {f'{series.title} ' if every[1:] else ''}{releases}"
        for series in every
        for releases, opsets in phrases.sweeps_in(series, matrix.model)
    ]:
        answer = f"Yes, as opset {'; '.join(parts)}."
        yield labelled("Opsets", f"{phrases.SWEEP_QUESTION} {answer} {phrases.SWEEP_WARNING}")
