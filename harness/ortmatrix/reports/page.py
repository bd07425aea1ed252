"""A matrix as one self-contained HTML page, and an index of such pages."""

import base64
import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from ortmatrix import wording
from ortmatrix.reports import figures, phrases, plots
from ortmatrix.reports.headline import headline
from ortmatrix.reports.next_step import next_step, step_for
from ortmatrix.reports.overview import Overview
from ortmatrix.reports.pin_words import pin_lines
from ortmatrix.reports.series import ids_folded, release_name, series_in
from ortmatrix.results.deployment import CPUS
from ortmatrix.results.local_paths import for_others
from ortmatrix.results.matrix import Matrix, Verdict

_TEMPLATES = Path(__file__).with_name("templates")
_MARKS: dict[Verdict, tuple[str, str]] = {
    "ok": ("✓", "loads, runs and agrees with the baseline"),
    "unverified": ("~", "loads; its outputs were not verified"),
    "differs": ("≠", "runs, and gives other answers than the baseline"),
    "run_failed": ("!", "loads, then fails or crashes"),
    "load_failed": ("✕", "refuses the file or crashes on it"),
    "unavailable": ("?", "could not be measured here; says nothing of the model"),
}


@dataclass(frozen=True)
class _StampReason:
    id: str
    where: str
    # It differs from an earlier one only in its numbers, and so is not worth paper.
    is_repeat: bool


def render_page(matrix: Matrix, name: str = "", index: str = "") -> str:
    """Draw the page. `index` names the page of all models, in the folder above."""
    matrix = for_others(matrix)
    sweeps = [row.scan for row in matrix.runtimes if row.scan]
    script = (_TEMPLATES / "grid.js").read_text("utf-8")
    return _render(
        "page.html",
        title=matrix.model.name,
        matrix=matrix,
        index=index,
        model=matrix.model,
        every=series_in(matrix),
        headline=headline(matrix),
        opsets=sorted({opset for sweep in sweeps for opset in sweep.ok + sweep.failed}),
        reasons=_stamp_reasons(matrix),
        step=next_step(matrix, name),
        target_steps=[None if t.met else step_for(t, matrix, name) for t in matrix.targets],
        script=script if sweeps else "",
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_index(overview: Overview) -> str:
    title = wording.count(len(overview.entries), "model")
    return _render("index.html", title=title, overview=overview.for_others(), script="")


def _stamp_reasons(matrix: Matrix) -> dict[tuple[str, str], _StampReason]:
    """Collect the grid's refusals. Each is on the page once, however many cells point to it."""
    cells: defaultdict[tuple[str, str], defaultdict[str, list[int]]]
    cells = defaultdict(lambda: defaultdict(list))
    for row in matrix.runtimes:
        for refusal in row.scan.refusals if row.scan else ():
            cells[refusal.reason, refusal.message][row.id].append(refusal.opset)

    def where(opsets: dict[str, list[int]]) -> str:
        ids = defaultdict(list)
        for name, numbers in opsets.items():
            ids[wording.spans(numbers)].append(name)
        return "; ".join(f"opset {spans} on {ids_folded(names)}" for spans, names in ids.items())

    firsts: dict[str, int] = {}
    return {
        key: _StampReason(
            f"r{n}", where(cells[key]), firsts.setdefault(re.sub(r"\d", "", key[1]), n) < n
        )
        for n, key in enumerate(cells)
    }


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.globals.update(
        marks={
            verdict: (sign, phrases.VERDICT_WORDS[verdict].lower(), meaning)
            for verdict, (sign, meaning) in _MARKS.items()
        },
        figures=figures,
        phrases=phrases,
        pin_lines=pin_lines,
        plots=plots,
        cpus=CPUS,
        release_name=release_name,
        wording=wording,
    )
    return environment
