"""A matrix as one self-contained HTML page, and an index of such pages."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jinja2

from ortmatrix import wording
from ortmatrix.evidence.deployment import CPUS
from ortmatrix.judge.kinds import Verdict
from ortmatrix.reports.formats import plots
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.privacy import for_others
from ortmatrix.reports.matrix.row import Refusal
from ortmatrix.reports.outline import figures, phrases
from ortmatrix.reports.outline.next_step import step_for
from ortmatrix.reports.outline.outline import ALONE, Scope, outline_of
from ortmatrix.reports.outline.overview import Overview
from ortmatrix.reports.outline.problems import verdict_spans
from ortmatrix.reports.outline.series import series_in, where
from ortmatrix.reports.sentences.ranges import ids_folded, release_name
from ortmatrix.wording import VERDICT_WORDS

_TEMPLATES = Path(__file__).with_name("templates")
_MARKS: dict[Verdict, tuple[str, str]] = {
    "ok": ("✓", "loads, runs, and gives the same answers as the baseline"),
    "unverified": ("~", "loads, but its outputs could not all be compared"),
    "differs": ("≠", "runs with no error, but gives different answers"),
    "run_failed": ("!", "loads, then fails or crashes"),
    "load_failed": ("✕", "refuses the file or crashes on it"),
    "unavailable": ("?", "could not be tested here, which says nothing about the model"),
}


def render_page(matrix: Matrix, scope: Scope = ALONE) -> str:
    matrix = for_others(matrix)
    outline = outline_of(matrix, scope)
    of_targets = (step_for(one, matrix, scope.name) for one in matrix.targets if not one.met)
    sweeps = [row.scan for row in matrix.runtimes if row.scan]
    refusals = [(one.reason, one.message) for sweep in sweeps for one in sweep.refusals]
    script = (_TEMPLATES / "grid.js").read_text("utf-8")
    return _render(
        "page.html",
        title=matrix.model.name,
        matrix=matrix,
        index=scope.index,
        outline=outline,
        model=matrix.model,
        every=series_in(matrix),
        opsets=sorted({opset for sweep in sweeps for opset in sweep.ok + sweep.failed}),
        refusals={key: f"r{n}" for n, key in enumerate(dict.fromkeys(refusals))},
        refusal_kinds=list(_refusal_kinds(matrix)),
        steps=[step for step in dict.fromkeys([outline.next, *of_targets]) if step and step.words],
        script=script if sweeps else "",
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_index(overview: Overview) -> str:
    title = wording.count(len(overview.entries), "model")
    return _render("index.html", title=title, overview=overview.for_others(), script="")


def _refusal_kinds(matrix: Matrix) -> Iterator[tuple[Refusal, str]]:
    """Yield an example of each reason that the sweep met, and where. Numbers make no new reason."""
    examples: dict[str, Refusal] = {}
    cells: defaultdict[Refusal, defaultdict[str, list[int]]]
    cells = defaultdict(lambda: defaultdict(list))
    for row in matrix.runtimes:
        for refusal in row.scan.refusals if row.scan else ():
            example = examples.setdefault(re.sub(r"\d+", "", refusal.reason), refusal)
            cells[example][row.id].append(refusal.opset)
    for example, opsets in cells.items():
        ids = defaultdict(list)
        for name, numbers in opsets.items():
            ids[wording.spans(numbers)].append(name)
        every = [row.id for row in matrix.runtimes]
        places = (f"opset {n} on {ids_folded(names, every)}" for n, names in ids.items())
        yield example, "; ".join(places)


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
            verdict: (sign, VERDICT_WORDS[verdict].lower(), meaning)
            for verdict, (sign, meaning) in _MARKS.items()
        },
        # What stands in backticks, or a flag.
        code_pattern=re.compile(r"(`[^`]*`|(?<!\S)--[a-z][a-z-]*)"),
        figures=figures,
        phrases=phrases,
        plots=plots,
        cpus=CPUS,
        release_name=release_name,
        verdict_spans=verdict_spans,
        where=where,
        wording=wording,
    )
    return environment
