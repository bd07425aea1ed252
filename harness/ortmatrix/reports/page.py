"""A matrix as one self-contained HTML page."""

from pathlib import Path

import jinja2

from ortmatrix import wording
from ortmatrix.reports import phrases, series
from ortmatrix.reports.chart import chart_of
from ortmatrix.reports.next_step import next_step
from ortmatrix.reports.overview import Overview
from ortmatrix.results.matrix import Matrix

_MARKS = {
    "ok": ("✓", "works", "loads, runs and agrees with the baseline"),
    "unverified": ("~", "unverified", "loads; its outputs were not verified"),
    "differs": ("≠", "differs", "runs, and gives other answers than the baseline"),
    "run_failed": ("!", "won't run", "loads, then fails or crashes"),
    "load_failed": ("✕", "won't load", "refuses the file or crashes on it"),
    "unavailable": ("?", "not measured", "could not be measured here; says nothing of the model"),
}


def render_index(overview: Overview) -> str:
    title = wording.count(len(overview.entries), "model")
    return _templates().get_template("index.html").render(title=title, overview=overview)


def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )


def render_page(matrix: Matrix, name: str = "") -> str:
    sweeps = [row.scan for row in matrix.runtimes if row.scan]
    # Each reason is on the page once, however many cells point to it.
    reasons = dict.fromkeys(refusal.reason for sweep in sweeps for refusal in sweep.refusals)
    return (
        _templates()
        .get_template("page.html")
        .render(
            matrix=matrix,
            model=matrix.model,
            every=series.series_in(matrix),
            headline=_headline(matrix),
            opsets=sorted({opset for sweep in sweeps for opset in sweep.ok + sweep.failed}),
            reasons={reason: f"r{number}" for number, reason in enumerate(reasons)},
            step=next_step(matrix, name),
            chart=chart_of(matrix),
            marks=_MARKS,
            phrases=phrases,
            release_name=series.release_name,
            wording=wording,
        )
    )


def _headline(matrix: Matrix) -> str:
    measured = [row for row in matrix.runtimes if row.verdict != "unavailable"]
    working = [row for row in measured if row.works]
    if not measured:
        return "No runtime was measured."
    of_all = f"{wording.count(len(measured), 'runtime')} measured"
    if not working:
        return f"Works on none of the {of_all}."
    verb = "Works" if all(row.verdict == "ok" for row in working) else "Runs"
    verb = verb if all(row.run.ok for row in working) else "Loads"
    share = "all" if len(working) == len(measured) > 1 else f"{len(working)} of"
    return f"{verb} on {share} {of_all}."
