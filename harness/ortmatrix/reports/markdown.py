"""A matrix for a job summary or a model card."""

from tabulate import tabulate

from ortmatrix.reports import stories
from ortmatrix.reports.markdown_text import code, code_block, escaped, paragraph, with_code
from ortmatrix.reports.next_step import next_step
from ortmatrix.results.matrix import Matrix
from ortmatrix.wording import sentence


def render_markdown(matrix: Matrix) -> str:
    model, every = matrix.model, stories.series_in(matrix)
    blocks = [f"## {escaped(model.name)} on onnxruntime", _bullets(_answer(matrix))]
    for series in every:
        blocks += [f"### {escaped(series.title)}", *_verdicts(series)]
        if sweeps := series.sweeps(model):
            blocks.append(_table(["release", "opset stamps that open"], sweeps))
    if any(row.scan for row in matrix.runtimes):
        blocks.append(paragraph(stories.STAMP_WARNING))
    facts = [f"Model: {stories.header_text(model)}; SHA-256 {model.sha256[:16]}."]
    facts += [f"Compared: {text}" for text in stories.comparisons_in(matrix)]
    facts += dict.fromkeys(
        f"Measured on {m.host.platform} ({m.host.cpu}), {m.date[:10]}, "
        f"by ortmatrix {m.tool_version}."
        for m in matrix.measurements
    )
    blocks += [
        "### How it was measured",
        _bullets([*map(escaped, facts + stories.notes_in(matrix))]),
    ]
    step = next_step(matrix)
    blocks += [
        "### Next",
        code_block(step.command) if step.command else paragraph(with_code(step.words)),
    ]
    return "\n\n".join(filter(None, blocks))


def _answer(matrix: Matrix) -> list[str]:
    lines = [
        f"**Pin:** {code(pin) if pin else ''} {escaped(words)}".replace("  ", " ")
        for pin, words in stories.pin_lines(matrix)
    ]
    for target in matrix.targets:
        status = f"**Target {escaped(target.name)}: {stories.STATUS_WORDS[target.status]}:**"
        lines.append(f"{status} {escaped(stories.target_text(target))}")
    return lines


def _verdicts(series: stories.Series) -> list[str]:
    told = series.stories()
    rows = [(story.releases, stories.VERDICT_WORDS[story.first.verdict]) for story in told]
    reasons = [
        f"**{escaped(story.releases)}:** {escaped(sentence(story.why))} " + with_code(story.remedy)
        for story in told
        if story.first.reason
    ]
    return [_table(["release", "verdict"], rows), _bullets(reasons)]


def _table(headers: list[str], rows: list[tuple[str, str]]) -> str:
    cells = [[escaped(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, tablefmt="github", disable_numparse=True)


def _bullets(items: list[str]) -> str:
    return "\n".join(paragraph(item, "- ") for item in items)
