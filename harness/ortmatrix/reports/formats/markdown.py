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
from ortmatrix.reports.outline.figures import figures_key
from ortmatrix.reports.outline.outline import ALONE, Line, Outline, Scope, outline_of
from ortmatrix.reports.outline.problems import Problem
from ortmatrix.wording import listing


def render_markdown(matrix: Matrix, scope: Scope = ALONE) -> str:
    outline = outline_of(for_others(matrix), scope)
    lines = [*outline.doubts, *outline.tested, *outline.pins, *outline.notes]
    step = outline.next
    blocks = [
        f"## {escaped(matrix.model.name)} on onnxruntime",
        paragraph(escaped(" ".join(outline.headline))),
        bullets(map(line_as_markdown, outline.targets)),
        *_tables(outline),
        *(block for problem in outline.problems for block in _problem(problem)),
        "### How it was tested",
        bullets(map(line_as_markdown, lines)),
        "### Details",
        bullets(map(line_as_markdown, outline.details)),
        paragraph(figures_key(matrix)),
        step.words and f"### {'Next' if step.command else 'To do'}",
        paragraph(with_code(step.words)),
        step.command and code_block(step.command),
    ]
    return "\n\n".join(filter(None, blocks))


def _tables(outline: Outline) -> Iterator[str]:
    for verdicts in outline.verdicts:
        if outline.verdicts[1:] or verdicts.title != "onnxruntime":
            yield f"### {escaped(verdicts.title)}"
        for grid in (verdicts, *outline.figures, *outline.costs):
            if grid.title == verdicts.title:
                yield pipe_table(grid.headers, grid.rows)


def line_as_markdown(line: Line) -> str:
    parts = line.to_copy and code(line.to_copy), with_code(line.text)
    return f"**{line.label}:** " + ". ".join(filter(None, parts))


def _problem(problem: Problem) -> list[str]:
    lines = [f"**Affects:** {escaped(listing(problem.targets))}"] if problem.targets else []
    lines += [f"**Why:** {with_code(text)}" for text in problem.causes]
    lines += [f"**Remedy:** {with_code(text)}" for text in problem.remedies]
    return [f"### {problem.name}", paragraph(escaped(problem.what)), bullets(lines)]
