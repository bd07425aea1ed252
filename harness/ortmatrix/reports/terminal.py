"""A matrix for the terminal. The answer comes first."""

from collections import defaultdict
from pathlib import Path

from ortmatrix.reports import phrases
from ortmatrix.reports.figures import HEADERS, figure_rows
from ortmatrix.reports.headline import headline
from ortmatrix.reports.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.next_step import NextStep, next_step
from ortmatrix.reports.pin_words import pin_lines
from ortmatrix.reports.series import SeriesView, Span, release_name, series_in
from ortmatrix.results.matrix import Matrix, RuntimeResult
from ortmatrix.wording import printable, spans

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt"}
VERDICT_COLOURS = {
    word: _ROLES.get(verdict, "bad") for verdict, word in phrases.VERDICT_WORDS.items()
}
_MOST_GAPS = 3


def render_terminal(matrix: Matrix, page: Path | None = None, *, verbose: bool = False) -> str:
    """Lay out a matrix for the terminal.

    Where all is well, or nothing loaded, how it was measured is left to `verbose` and to the page.
    """
    answer = "\n".join(wrapped(" ".join(headline(matrix))))
    every = series_in(matrix)
    is_brief = not verbose and all(
        row.verdict == "ok" and not row.metrics for row in matrix.runtimes
    )
    header = [matrix.model.name, phrases.subject_text(matrix)]
    header += [f"({cached})"] if is_brief and (cached := phrases.cache_text(matrix)) else []
    title = "\n".join(wrapped("   ".join(header)))
    blocks = [f"{paint(title, 'title')}\n{answer}", *map(_verdicts, every), *map(_costs, every)]
    blocks += [table(HEADERS, rows) for series in every if (rows := figure_rows(series, matrix))]
    lines = [paint(labelled("Caution", text), "doubt") for text in phrases.caution_lines(matrix)]
    for target in matrix.targets:
        status = phrases.STATUS_WORDS[target.status]
        line = labelled("Target", f"{target.name}: {status}: {phrases.target_text(target)}")
        lines.append(paint(line, "good" if target.met else "bad"))
    for pin, words in pin_lines(matrix):
        lines += [to_copy("Pin", pin)] if pin else []
        lines += [labelled("" if pin else "Pin", words)] if words else []
    lines += _opsets(matrix, every, verbose=verbose)
    tells_how = verbose or (not is_brief and any(row.load.ok for row in matrix.runtimes))
    if tells_how:
        lines += [labelled("Compared", text) for text in phrases.comparisons_in(matrix)]
    lines += _remarks(matrix, tells_how=tells_how, verbose=verbose)
    lines += [labelled("Note", note) for note in phrases.notes_in(matrix, with_cache=not is_brief)]
    lines += [to_copy("Report", str(page))] if page else []
    lines.append(next_line(next_step(matrix, page.parent.name if page else "")))
    return ("\n" if is_brief else "\n\n").join(filter(None, [*blocks, "\n".join(lines)]))


def _remarks(matrix: Matrix, *, tells_how: bool, verbose: bool) -> list[str]:
    """Say what was timed, left untested or logged. A row's gaps are always shown."""
    lines = [
        labelled("Timed on", measurement.timed_on)
        for measurement in matrix.measurements
        if measurement.timed_on
    ]
    gaps = phrases.not_exercised_in(matrix, gaps_only=not tells_how)
    most = None if verbose else _MOST_GAPS
    if hidden := len(gaps) - len(gaps[:most]):
        gaps = [*gaps[:most], f"And {hidden} more, with --verbose."]
    lines += [labelled("Untested", " ".join(gaps))] if gaps else []
    return lines + [labelled("Logged", text) for text in phrases.warning_lines(matrix)[:most]]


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


def _opsets(matrix: Matrix, every: list[SeriesView], *, verbose: bool) -> list[str]:
    """Describe the sweep in one line, or with `verbose` for each release."""
    if not (sweeps := [row.scan for row in matrix.runtimes if row.scan]):
        return []
    if verbose:
        parts = (
            f"{opsets} on {f'{series.title} ' if every[1:] else ''}{releases}"
            for series in every
            for releases, opsets in phrases.sweeps_in(series, matrix.model)
        )
        text = f"Opsets that open: {'; '.join(parts)}. {phrases.STAMP_WARNING}"
    elif shared := set.intersection(*(set(sweep.ok) for sweep in sweeps)):
        label = f"opset {spans(sorted(shared))}"
        if lowered := {sweep.ir_version for sweep in sweeps} - {matrix.model.ir_version}:
            label += f" and IR {min(lowered)}"
        loads = "still loads" if all(row.load.ok for row in matrix.runtimes) else "loads"
        text = f"Relabelled as {label}, it {loads} on all (not a conversion)."
    else:
        text = "Relabelling its opset is not enough to make it load on all of these."
    return [labelled("Opsets", text)]
