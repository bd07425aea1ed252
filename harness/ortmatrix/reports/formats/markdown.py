"""A matrix for a job summary or a model card."""

from collections.abc import Iterator, Sequence

from ortmatrix.reports.formats.markdown_text import (
    bullets,
    code,
    code_block,
    escaped,
    paragraph,
    pipe_table,
    with_code,
)
from ortmatrix.reports.matrix.local_paths import for_others
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline import extent, phrases
from ortmatrix.reports.outline.figures import HEADERS, figure_rows, figures_key
from ortmatrix.reports.outline.headline import headline
from ortmatrix.reports.outline.next_step import next_step
from ortmatrix.reports.outline.pins import pin_lines
from ortmatrix.reports.outline.problems import Problem, problems_in, verdict_spans
from ortmatrix.reports.outline.series import series_in
from ortmatrix.reports.sentences.ranges import release_name
from ortmatrix.wording import listing


def render_markdown(matrix: Matrix, name: str = "") -> str:
    matrix = for_others(matrix)
    problems, step = problems_in(matrix), next_step(matrix, name)
    blocks = [
        f"## {escaped(matrix.model.name)} on onnxruntime",
        paragraph(escaped(" ".join(headline(matrix)))),
        bullets(_answer(matrix, problems)),
        *_tables(matrix, problems),
        *(block for problem in problems for block in _problem(problem)),
        "### Details",
        bullets(map(with_code, _details(matrix))),
        *_sweep(matrix),
        "### Next",
        paragraph(with_code(step.words)),
        step.command and code_block(step.command),
    ]
    return "\n\n".join(filter(None, blocks))


def pin_as_markdown(pin: str, words: str) -> str:
    return " ".join(filter(None, ("**Pin:**", pin and code(pin), escaped(words))))


def _answer(matrix: Matrix, problems: Sequence[Problem]) -> Iterator[str]:
    for target in matrix.targets:
        status = f"**Target {escaped(target.name)}: {phrases.STATUS_WORDS[target.status]}.**"
        yield f"{status} {escaped(phrases.target_line(target, matrix, problems))}"
    labelled = {
        "Caution": phrases.caution_lines(matrix),
        "Untested": extent.gap_lines(matrix.runtimes, matrix, is_whole=True),
        "Tested": extent.tested_lines(matrix),
        "Caveat": extent.caveat_lines(matrix),
    }
    yield from (f"**{label}:** {with_code(t)}" for label, texts in labelled.items() for t in texts)
    yield from (pin_as_markdown(pin, words) for pin, words in pin_lines(matrix))


def _tables(matrix: Matrix, problems: Sequence[Problem]) -> Iterator[str]:
    for series in series_in(matrix):
        yield f"### {escaped(series.title)}"
        rows = [
            (span.releases, phrases.VERDICT_WORDS[span.first.verdict], note)
            for span, note in verdict_spans(series, problems)
        ]
        yield pipe_table(["release", "verdict", "note"], rows)
        if figures := figure_rows(series, matrix):
            yield pipe_table(HEADERS, figures)
        if costs := [(release_name(r), *phrases.cost_cells(r.cost)) for r in series.rows if r.cost]:
            yield pipe_table(["release", *phrases.COST_HEADERS], costs)
    yield paragraph(figures_key(matrix))


def _problem(problem: Problem) -> list[str]:
    lines = [f"**Affects:** {escaped(listing(problem.targets))}"] if problem.targets else []
    lines += [f"**Why:** {with_code(text)}" for text in problem.causes]
    lines += [f"**Remedy:** {with_code(text)}" for text in problem.remedies]
    return [f"### {problem.name}", paragraph(escaped(problem.what)), bullets(lines)]


def _details(matrix: Matrix) -> Iterator[str]:
    for one in matrix.models or [matrix.model]:
        yield f"Model {one.name}: {phrases.header_text(one)}; SHA-256 {one.sha256[:16]}."
    yield from (f"Timed on: {m.timed_on}." for m in matrix.measurements if m.timed_on)
    yield from (*extent.left_out_lines(matrix), extent.elsewhere_text(matrix))
    yield from (f"Logged by {text}" for text in phrases.warning_lines(matrix))
    yield from dict.fromkeys(
        f"Measured on {m.host.platform} ({m.host.cpu}), {m.date[:10]}, "
        f"by ortmatrix {m.tool_version}."
        for m in matrix.measurements
    )
    yield from phrases.notes_in(matrix)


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
