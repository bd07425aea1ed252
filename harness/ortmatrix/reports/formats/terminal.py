"""A matrix for the terminal: does it work, how far was that tested, and what now?"""

from collections.abc import Iterator
from pathlib import Path

from ortmatrix.reports.formats.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline import phrases
from ortmatrix.reports.outline.figures import figures_key
from ortmatrix.reports.outline.next_step import NextStep
from ortmatrix.reports.outline.outline import ALONE, Grid, Line, Scope, outline_of
from ortmatrix.reports.outline.problems import Problem
from ortmatrix.reports.outline.series import series_in
from ortmatrix.wording import VERDICT_WORDS, listing

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt", "differs": "wrong"}
VERDICT_COLOURS = {word: _ROLES.get(verdict, "bad") for verdict, word in VERDICT_WORDS.items()}


def render_terminal(
    matrix: Matrix, scope: Scope = ALONE, page: Path | None = None, *, verbose: bool = False
) -> str:
    """Lay out an answer for the terminal. `page` is where its report is."""
    outline = outline_of(matrix, scope)
    header = f"{matrix.model.name}: {phrases.subject_text(matrix)}"
    answer = [paint(line, "title") for line in wrapped(header)]
    answer += wrapped(" ".join(outline.headline))
    figures = [table(grid.headers, grid.rows) for grid in outline.figures]
    lines = [*outline.doubts, *outline.tested, *outline.pins, *outline.notes]
    if verbose:
        lines += [*outline.details, *_opsets(matrix)]
    if page:
        lines.append(Line("Report", "", str(page)))
    blocks = [
        "\n".join(answer),
        *map(_verdicts, outline.verdicts),
        "\n".join(map(_line, outline.targets)),
        *map(_problem, outline.problems),
        *(table(grid.headers, grid.rows) for grid in outline.costs),
        "\n".join([*figures, *wrapped(figures_key(matrix))]),
        "\n".join([*map(_line, lines), *next_lines(outline.next)]),
    ]
    is_brief = not verbose and all(r.verdict == "ok" and not r.metrics for r in matrix.runtimes)
    return ("\n" if is_brief else "\n\n").join(filter(None, blocks))


def _line(line: Line) -> str:
    if not line.to_copy:
        text = labelled(line.label, line.text)
        return paint(text, _ROLES.get(line.tone, "bad")) if line.tone else text
    copied = to_copy(line.label, line.to_copy)
    return f"{copied}\n{labelled('', line.text)}" if line.text else copied


def next_lines(step: NextStep) -> list[str]:
    if step.command:
        return [to_copy("Next", step.command)]
    return [labelled("To do", step.words)] if step.words else []


def _verdicts(grid: Grid) -> str:
    is_short, has_notes = len(grid.title) <= 20, any(row[2] for row in grid.rows)
    headers = [grid.title if is_short else "release", "verdict", "note" if has_notes else ""]
    drawn = table(headers, grid.rows, most=32, colours=VERDICT_COLOURS)
    return drawn if is_short else "\n".join([*wrapped(grid.title), drawn])


def _problem(problem: Problem) -> str:
    lines = [
        paint(labelled(problem.name, problem.what), _ROLES.get(problem.rows[0].verdict, "bad"))
    ]
    lines += [labelled("Affects", listing(problem.targets))] if problem.targets else []
    lines += [labelled("" if n else "Why", text) for n, text in enumerate(problem.causes)]
    return "\n".join([*lines, *(labelled("Remedy", text) for text in problem.remedies)])


def _opsets(matrix: Matrix) -> Iterator[Line]:
    every = series_in(matrix)
    if parts := [
        f"{opsets} on {f'{series.title} ' if every[1:] else ''}{releases}"
        for series in every
        for releases, opsets in phrases.sweeps_in(series, matrix.model)
    ]:
        answer = f"Yes, as opset {'; '.join(parts)}."
        yield Line("Opsets", f"{phrases.SWEEP_QUESTION} {answer} {phrases.SWEEP_WARNING}")
