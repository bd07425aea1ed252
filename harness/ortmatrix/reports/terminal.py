"""A matrix for the terminal. The answer comes last, where the eye rests."""

from collections import defaultdict
from pathlib import Path

from ortmatrix.reports import phrases
from ortmatrix.reports.figures import HEADERS, figure_rows
from ortmatrix.reports.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.next_step import NextStep, next_step
from ortmatrix.reports.series import SeriesView, Span, release_name, series_in
from ortmatrix.results.matrix import Matrix, RuntimeResult
from ortmatrix.wording import printable

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt"}
VERDICT_COLOURS = {
    word: _ROLES.get(verdict, "bad") for verdict, word in phrases.VERDICT_WORDS.items()
}
_MOST_GAPS = 3


def render_terminal(matrix: Matrix, page: Path | None = None) -> str:
    title = "\n".join(wrapped(f"{matrix.model.name}   {phrases.header_text(matrix.model)}"))
    every = series_in(matrix)
    blocks = [paint(title, "title"), *map(_verdicts, every), *map(_costs, every)]
    blocks += [table(HEADERS, rows) for series in every if (rows := figure_rows(series, matrix))]
    lines = _stamps(matrix, every)
    lines += [labelled("Compared", text) for text in phrases.comparisons_in(matrix)]
    lines += [labelled("Timed on", how.timed_on) for how in matrix.measurements if how.timed_on]
    gaps = phrases.not_exercised_in(matrix)
    more = [f"And {len(gaps) - _MOST_GAPS} more, in the report."] * (len(gaps) > _MOST_GAPS)
    lines += [labelled("Not run", " ".join(gaps[:_MOST_GAPS] + more))] if gaps else []
    lines += [labelled("Logged", text) for text in phrases.warning_lines(matrix)[:_MOST_GAPS]]
    lines += [labelled("Note", note) for note in phrases.notes_in(matrix)]
    lines += [paint(labelled("Caution", text), "doubt") for text in phrases.caution_lines(matrix)]
    lines += [to_copy("Report", str(page))] if page else []
    for pin, words in phrases.pin_lines(matrix):
        lines += [to_copy("Pin", pin)] if pin else []
        lines += [labelled("" if pin else "Pin", words)] if words else []
    for target in matrix.targets:
        status = phrases.STATUS_WORDS[target.status]
        line = labelled("Target", f"{target.name}: {status}: {phrases.target_text(target)}")
        lines.append(paint(line, "good" if target.met else "bad"))
    lines.append(next_line(next_step(matrix, page.parent.name if page else "")))
    return "\n\n".join(filter(None, [*blocks, "\n".join(lines)]))


def next_line(step: NextStep) -> str:
    return to_copy("Next", step.command) if step.command else labelled("Next", step.words)


def _verdicts(series: SeriesView) -> str:
    rows = []
    for span in series.spans():
        why = "\n".join(
            printable(text) for text in (span.why, span.remedy.removesuffix(span.option)) if text
        )
        rows.append((span.releases, phrases.VERDICT_WORDS[span.first.verdict], why))
    is_short = len(series.title) <= 20
    headers = [series.title if is_short else "release", "verdict", "why"]
    drawn = table(headers, rows, most=22, colours=VERDICT_COLOURS)
    # A line of code would not fit the column unbroken.
    options: defaultdict[str, list[RuntimeResult]] = defaultdict(list)
    for span in series.spans():
        options[span.option] += span.rows
    lines = [
        labelled("Option", f"{Span(tuple(rows)).releases}: {text}")
        for text, rows in options.items()
        if text
    ]
    return "\n".join([*([] if is_short else wrapped(series.title)), drawn, *lines])


def _costs(series: SeriesView) -> str:
    rows = [(release_name(row), *phrases.cost_cells(row.cost)) for row in series.rows if row.cost]
    return table([series.rows[0].package, *phrases.COST_HEADERS], rows) if rows else ""


def _stamps(matrix: Matrix, every: list[SeriesView]) -> list[str]:
    parts = [
        f"{stamps} on {f'{series.title} ' * (len(every) > 1)}{releases}"
        for series in every
        for releases, stamps in phrases.sweeps_in(series, matrix.model)
    ]
    text = f"Opsets that open: {'; '.join(parts)}. {phrases.STAMP_WARNING}"
    return [labelled("Stamps", text)] if parts else []
