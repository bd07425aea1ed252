"""A matrix for a job summary or a model card."""

from collections.abc import Iterator

from ortmatrix.reports.formats.markdown_text import (
    bullets,
    code,
    code_block,
    escaped,
    paragraph,
    pipe_table,
    with_code,
)
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.privacy import for_others
from ortmatrix.reports.outline import phrases
from ortmatrix.reports.outline.figures import figures_key
from ortmatrix.reports.outline.outline import ALONE, Line, Outline, Scope, outline_of
from ortmatrix.reports.outline.problems import Problem
from ortmatrix.reports.outline.series import series_in
from ortmatrix.wording import listing


def render_markdown(matrix: Matrix, scope: Scope = ALONE) -> str:
    outline = outline_of(for_others(matrix), scope)
    lines = [*outline.targets, *outline.doubts, *outline.tested, *outline.pins]
    blocks = [
        f"## {escaped(matrix.model.name)} on onnxruntime",
        paragraph(escaped(" ".join(outline.headline))),
        bullets(map(line_as_markdown, lines)),
        *_tables(outline),
        paragraph(figures_key(matrix)),
        *(block for problem in outline.problems for block in _problem(problem)),
        "### Details",
        bullets(map(line_as_markdown, [*outline.notes, *outline.details])),
        *_sweep(outline.matrix),
        "### Next",
        paragraph(with_code(outline.next.words)),
        outline.next.command and code_block(outline.next.command),
    ]
    return "\n\n".join(filter(None, blocks))


def _tables(outline: Outline) -> Iterator[str]:
    for verdicts in outline.verdicts:
        yield f"### {escaped(verdicts.title)}"
        for grid in (verdicts, *outline.figures, *outline.costs):
            if grid.title == verdicts.title:
                yield pipe_table(grid.headers, grid.rows)


def line_as_markdown(line: Line) -> str:
    parts = f"**{line.label}:**", line.to_copy and code(line.to_copy), with_code(line.text)
    return " ".join(filter(None, parts))


def _problem(problem: Problem) -> list[str]:
    lines = [f"**Affects:** {escaped(listing(problem.targets))}"] if problem.targets else []
    lines += [f"**Why:** {with_code(text)}" for text in problem.causes]
    lines += [f"**Remedy:** {with_code(text)}" for text in problem.remedies]
    return [f"### {problem.name}", paragraph(escaped(problem.what)), bullets(lines)]


def _sweep(matrix: Matrix) -> list[str]:
    tables = [
        pipe_table([series.title, "loads as opset"], sweeps)
        for series in series_in(matrix)
        if (sweeps := phrases.sweeps_in(series, matrix.model))
    ]
    return tables and [
        f"### {phrases.SWEEP_QUESTION}",
        paragraph(f"{phrases.SWEEP_PURPOSE} {phrases.SWEEP_WARNING}"),
        *tables,
    ]
