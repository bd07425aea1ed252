"""A matrix for a job summary or a model card."""

from ortmatrix.reports import phrases
from ortmatrix.reports.figures import HEADERS, figure_rows
from ortmatrix.reports.headline import headline
from ortmatrix.reports.markdown_text import (
    bullets,
    code,
    code_block,
    escaped,
    paragraph,
    pipe_table,
    with_code,
)
from ortmatrix.reports.next_step import next_step
from ortmatrix.reports.pin_words import pin_lines
from ortmatrix.reports.series import SeriesView, release_name, series_in
from ortmatrix.results.local_paths import for_others
from ortmatrix.results.matrix import Matrix
from ortmatrix.wording import sentence


def render_markdown(matrix: Matrix, name: str = "") -> str:
    matrix = for_others(matrix)
    model = matrix.model
    blocks = [f"## {escaped(model.name)} on onnxruntime"]
    blocks += [paragraph(escaped(" ".join(headline(matrix)))), bullets(_answer(matrix))]
    for series in series_in(matrix):
        blocks += [f"### {escaped(series.title)}", *_verdicts(series)]
        if figures := figure_rows(series, matrix):
            blocks.append(pipe_table(HEADERS, figures))
        if costs := [(release_name(r), *phrases.cost_cells(r.cost)) for r in series.rows if r.cost]:
            blocks.append(pipe_table(["release", *phrases.COST_HEADERS], costs))
        if sweeps := phrases.sweeps_in(series, model):
            blocks.append(pipe_table(["release", "opset stamps that open"], sweeps))
    if any(row.scan for row in matrix.runtimes):
        blocks.append(paragraph(phrases.STAMP_WARNING))
    facts = [
        f"Model {one.name}: {phrases.header_text(one)}; SHA-256 {one.sha256[:16]}."
        for one in matrix.models or [model]
    ]
    facts += [f"Compared: {text}" for text in phrases.comparisons_in(matrix)]
    facts += [
        f"Timed on: {measurement.timed_on}."
        for measurement in matrix.measurements
        if measurement.timed_on
    ]
    facts += [f"Untested: {text}" for text in phrases.not_exercised_in(matrix)]
    facts += [f"Logged by {text}" for text in phrases.warning_lines(matrix)]
    facts += dict.fromkeys(
        f"Measured on {m.host.platform} ({m.host.cpu}), {m.date[:10]}, "
        f"by ortmatrix {m.tool_version}."
        for m in matrix.measurements
    )
    blocks += [
        "### How it was measured",
        bullets([*map(escaped, facts + phrases.notes_in(matrix))]),
    ]
    step = next_step(matrix, name)
    blocks += [
        "### Next",
        code_block(step.command) if step.command else paragraph(with_code(step.words)),
    ]
    return "\n\n".join(filter(None, blocks))


def pin_as_markdown(pin: str, words: str) -> str:
    return " ".join(filter(None, ("**Pin:**", pin and code(pin), escaped(words))))


def _answer(matrix: Matrix) -> list[str]:
    lines = [pin_as_markdown(pin, words) for pin, words in pin_lines(matrix)]
    for target in matrix.targets:
        status = f"**Target {escaped(target.name)}: {phrases.STATUS_WORDS[target.status]}:**"
        lines.append(f"{status} {escaped(phrases.target_text(target))}")
    return lines + [f"**Caution:** {with_code(text)}" for text in phrases.caution_lines(matrix)]


def _verdicts(series: SeriesView) -> list[str]:
    spans = series.spans()
    rows = [(span.releases, phrases.VERDICT_WORDS[span.first.verdict]) for span in spans]
    reasons = [
        f"**{escaped(span.releases)}:** {escaped(sentence(span.why))} " + with_code(span.remedy)
        for span in spans
        if span.first.reason
    ]
    return [pipe_table(["release", "verdict"], rows), bullets(reasons)]
