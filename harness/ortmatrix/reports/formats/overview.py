"""The overview of several models, for the terminal and as Markdown."""

from ortmatrix.reports.formats.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.formats.markdown import line_as_markdown
from ortmatrix.reports.formats.markdown_text import bullets, paragraph, pipe_table
from ortmatrix.reports.outline.outline import Line
from ortmatrix.reports.outline.overview import HEADERS, TONES, Overview


def overview_for_terminal(overview: Overview, *, verbose: bool) -> str:
    colours = {word: colour for word, (colour, _) in TONES.items()}
    lines = [paint(overview.answer, "title"), *wrapped(overview.rule), ""]
    lines += [table(HEADERS, overview.rows(), most=28, colours=colours), ""]
    for pin, words in overview.pin_lines():
        lines += [to_copy("Pin", pin), labelled("", words)] if pin else [labelled("Pin", words)]
    lines.append(to_copy("Report", str(overview.page)))
    others = (entry for entry in overview.entries if entry.gate != "works")
    if not all(entry.is_printed(verbose=verbose) for entry in others):
        lines.append(labelled("", "It has each cause and remedy. --verbose prints them here."))
    return "\n".join(lines)


def overview_as_markdown(overview: Overview) -> str:
    overview = overview.for_others()
    pins = [line_as_markdown(Line("Pin", words, pin)) for pin, words in overview.pin_lines()]
    blocks = [
        f"## All {len(overview.entries)} models",
        paragraph(f"{overview.answer} {overview.rule}"),
        pipe_table(HEADERS, overview.rows()),
        bullets(pins),
    ]
    return "\n\n".join(blocks)
