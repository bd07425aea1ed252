"""A matrix for the terminal: does it work, how far was that tested, and what now?"""

from collections.abc import Iterator
from pathlib import Path

from ortmatrix.reports.formats.layout import WIDTH, labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline import phrases
from ortmatrix.reports.outline.figures import figures_key
from ortmatrix.reports.outline.next_step import NextStep
from ortmatrix.reports.outline.outline import ALONE, Grid, Line, Scope, outline_of
from ortmatrix.reports.outline.problems import Problem
from ortmatrix.reports.outline.series import series_in
from ortmatrix.wording import VERDICT_WORDS, listing, printable

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt", "differs": "wrong"}
VERDICT_COLOURS = {word: _ROLES.get(verdict, "bad") for verdict, word in VERDICT_WORDS.items()}


def render_terminal(
    matrix: Matrix, scope: Scope = ALONE, page: Path | None = None, *, verbose: bool = False
) -> str:
    """Lay out an answer for the terminal. `page` is where its report is."""
    outline = outline_of(matrix, scope)
    answer = [paint(line, "title") for line in wrapped(" ".join(outline.headline))]
    figures = [table(grid.headers, grid.rows) for grid in outline.figures]
    lines = [*outline.doubts, *outline.tested, *outline.pins, *outline.notes]
    if verbose:
        lines += [*outline.details, *_opsets(matrix)]
        figures += wrapped(figures_key(matrix))
    if page:
        lines.append(Line("Report", "", str(page)))
    is_alone = not (outline.needs_a_table or outline.targets)
    problems = [_problem(one, is_alone=is_alone) for one in outline.problems]
    blocks = [
        "\n".join(answer),
        *(map(_verdicts, outline.verdicts) if verbose or outline.needs_a_table else ()),
        "\n".join(map(_line, outline.targets)),
        "\n".join([*problems, *map(_line, outline.printed)]),
        *(table(grid.headers, grid.rows) for grid in outline.costs),
        "\n".join(figures),
        "\n".join([*map(_line, lines), *next_lines(outline.next)]),
    ]
    return "\n\n".join(filter(None, blocks))


def _line(line: Line) -> str:
    if not line.to_copy:
        text = labelled(line.label, line.text)
        return paint(text, _ROLES.get(line.tone, "bad")) if line.tone else text
    copied = to_copy(line.label, line.to_copy)
    if not line.text:
        return copied
    beside = f"{copied}   ({printable(line.text[0].lower() + line.text[1:-1])})"
    return (
        beside
        if len(beside) <= WIDTH and ". " not in line.text
        else f"{copied}\n{labelled('', line.text)}"
    )


def next_lines(step: NextStep) -> list[str]:
    if step.command:
        return [to_copy("Next", step.command)]
    return [labelled("To do", step.words)] if step.words else []


def _verdicts(grid: Grid) -> str:
    is_short, has_notes = len(grid.title) <= 20, any(row[2] for row in grid.rows)
    headers = [grid.title if is_short else "release", "verdict", "note" if has_notes else ""]
    drawn = table(headers, grid.rows, most=32, colours=VERDICT_COLOURS)
    return drawn if is_short else "\n".join([*wrapped(grid.title), drawn])


def _problem(problem: Problem, *, is_alone: bool) -> str:
    """Where the problem is all that there is, the headline has said what happens."""
    label, (first, *others) = "Why", problem.causes
    if not is_alone:
        label, first = problem.name, f"{problem.what} {first}"
    lines = [paint(labelled(label, first), _ROLES.get(problem.rows[0].verdict, "bad"))]
    lines += [labelled("", text) for text in others]
    lines += [labelled("Affects", listing(problem.targets))] if problem.targets else []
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
