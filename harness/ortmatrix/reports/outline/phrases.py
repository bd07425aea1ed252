"""What every format says around its tables."""

import re
from collections.abc import Iterator, Sequence

from ortmatrix.evidence.measurement import Cost
from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.judge.gate.baselines import pairs_where
from ortmatrix.judge.gate.needs import rows_of
from ortmatrix.judge.gate.pins import beside
from ortmatrix.judge.gate.targets import is_barred_anyway
from ortmatrix.judge.kinds import Verdict
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import CautionResult, RuntimeResult
from ortmatrix.reports.outline.problems import Problem, failures_text, pointer_to
from ortmatrix.reports.outline.series import SeriesView, Span, series_in, where
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.reports.sentences.ranges import ids_folded
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import figure, listing, sentence, spans, statement

STATUS_WORDS = {"met": "met", "not_met": "NOT MET", "unknown": "COULD NOT TELL"}
SWEEP_QUESTION = "Extra test: would it load if only its opset number were changed?"
SWEEP_PURPOSE = "It helps you choose an opset for your next export, and changes no verdict."
SWEEP_WARNING = (
    "A model that loads under another opset number can compute something else. To lower the opset "
    "safely, use `ortmatrix fix`."
)
COST_HEADERS = ("load ms", "first run ms", "run ms", "interval", "peak MB")
_ON_AN_EDGE = {
    "ok": "gives different answers",
    "error": "fails",
    "crash": "crashes",
    "timeout": "hangs",
}


def with_axes_named(text: str, model: ModelFacts) -> str:
    """Name each axis whose size a text gives by its input: exporters write unk__67 and the like."""
    places = {
        dim: f"axis {axis} of {port.name} ({dim})"
        for port in reversed(model.inputs)
        for axis, dim in enumerate(port.dims or ())
        if dim and isinstance(dim, str)
    }

    def named(found: re.Match[str]) -> str:
        size = "is empty" if found[2] == "0" else f"has size {found[2]}"
        return f"{places.get(found[1], found[1])} {size}"

    axes = "|".join([r"axis \d+ of \S+", *map(re.escape, places)])
    return re.sub(rf"(?<!\S)({axes}) is (\d+)\b", named, text)


def caution_line(span: Span, cautions: list[CautionResult], matrix: Matrix) -> str:
    running = [row for row in matrix.runtimes if row.run.ok]
    is_everywhere = len(running) > 1 and list(span.rows) == running
    place = "On every runtime tested" if is_everywhere else f"On {where(span.rows, matrix)}"
    when = with_axes_named(" or ".join(caution.when for caution in cautions), matrix.model)
    is_accepted = all(row.accepted and row.works for row in span.rows)
    accepted = f" Accepted: {span.first.accepted}" if is_accepted else ""
    if cautions[0].kind != "edge_input":
        return f"{place}, when {when}: {cautions[0].summary}{accepted}"
    subjects = {caution.subject for caution in cautions}
    statuses = {one.status for row in span.rows for one in row.cautions if one.subject in subjects}
    verbs = [verb for status, verb in _ON_AN_EDGE.items() if status in statuses] or ["fails"]
    action = accepted or " If real inputs can be so, check for it before the call."
    return f"{place}, {cautions[0].model or 'it'} {' or '.join(verbs)} when {when}.{action}"


def caution_lines(matrix: Matrix) -> list[str]:
    return [
        caution_line(span, cautions, matrix)
        for series in series_in(matrix)
        for span, cautions in series.cautions()
    ]


def warning_lines(matrix: Matrix) -> list[str]:
    """List what working runtimes logged. Messages that differ in a name or a number are one."""
    kinds: dict[str, tuple[str, dict[str, None]]] = {}
    for row in (row for row in matrix.runtimes if row.load.ok and not row.run.failed):
        for text in row.warnings:
            kinds.setdefault(re.sub(r"'[^']*'|\S*\d\S*", "", text), (text, {}))[1][row.id] = None
    every = [row.id for row in matrix.runtimes]
    return [f"{ids_folded(list(ids), every)}: {sentence(text)}" for text, ids in kinds.values()]


def sweeps_in(series: SeriesView, model: ModelFacts) -> list[tuple[str, str]]:
    folded = series.folded(lambda row: _stamps_text(row, model))
    return [(span.releases, _stamps_text(span.first, model)) for span in folded if span.first.scan]


def _stamps_text(row: RuntimeResult, model: ModelFacts) -> str:
    if row.scan is None:
        return ""
    crashes = [refusal.opset for refusal in row.scan.refusals if refusal.status != "error"]
    text = spans(row.scan.ok)
    text += f" (as IR {row.scan.ir_version})" if row.scan.ir_version != model.ir_version else ""
    return text + (f", and {spans(crashes)} crash or hang" if crashes else "")


def cost_cells(cost: Cost) -> tuple[str, ...]:
    times = [figure(ms) for ms in (cost.load_ms, cost.first_run_ms, cost.run_ms)]
    peak = "unknown" if cost.peak_mb is None else f"{cost.peak_mb:,.0f}"
    return *times, f"{figure(cost.run_ms_low)} - {figure(cost.run_ms_high)}", peak


def header_text(model: ModelFacts) -> str:
    if model.ir_version is None:
        return "onnxruntime's .ort format"
    opsets = [
        f"{domain} opset {version}".strip() for domain, version in sorted(model.opsets.items())
    ]
    return f"{listing(opsets, 20)}, file format IR {model.ir_version}"


def cache_text(matrix: Matrix) -> str:
    cached = sum(row.cached for row in matrix.runtimes)
    text = f"{cached} of {len(matrix.runtimes)} results are cached; --no-cache measures again."
    return text if cached else ""


def notes_in(matrix: Matrix) -> list[str]:
    notes = [note for measurement in matrix.measurements for note in measurement.notes]
    return list(dict.fromkeys([*notes, *_baseline_notes(matrix)]))


def _baseline_notes(matrix: Matrix) -> Iterator[str]:
    endings = {
        False: "The shards' baselines give different answers: {}.",
        None: "These files cannot tell whether the shards' baselines agree: {}.",
    }
    for answer, text in endings.items():
        if numbers := sorted({number for pair in pairs_where(matrix, answer) for number in pair}):
            scans = (matrix.measurements[number] for number in numbers)
            names = (
                f"{plain_name(m.baseline.name)} on {m.host.platform}" for m in scans if m.baseline
            )
            yield text.format(listing(dict.fromkeys(names)))


def target_text(target: TargetResult) -> str:
    return " ".join(filter(None, (sentence(target.reason), target.caveat, _older_pin(target))))


def target_line(target: TargetResult, matrix: Matrix, problems: Sequence[Problem]) -> str:
    """Say how a target stands. Where a problem is the reason, point to that."""
    failing = [row for row in rows_of(target, matrix) if row.fails and not row.accepted]
    is_theirs = failing and not is_barred_anyway(target, matrix)
    pointed = f"it {failures_text(failing, matrix)}; {pointer_to(failing, problems)}"
    return f"{statement(pointed if is_theirs else target.reason)} {_older_pin(target)}".strip()


def says_more_than_the_headline(target: TargetResult, matrix: Matrix) -> bool:
    """Whether the answer needs a line on this target."""
    if target.status == "unknown" or target.pin or is_barred_anyway(target, matrix):
        return True
    rows = rows_of(target, matrix)
    if target.met:
        is_plain = all(row.verdict == "ok" and not row.accepted for row in rows)
        return not is_plain or bool(target.fallbacks or target.session)
    return not any(row.fails and not row.accepted for row in rows)


def tone_of(target: TargetResult, matrix: Matrix) -> Verdict:
    """Return the verdict whose colour a target takes."""
    rows = rows_of(target, matrix)
    if target.status == "not_met":
        is_wrong = any(row.verdict == "differs" and not row.accepted for row in rows)
        return "differs" if is_wrong else "load_failed"
    is_plain = all(r.verdict == "ok" and not r.gaps and not open_cautions(r, matrix) for r in rows)
    return "ok" if target.met and is_plain else "unverified"


def _older_pin(target: TargetResult) -> str:
    also = f", and with a release below 1.19 {also}" if (also := beside(target.pin)) else ""
    return f"An older release does work: require {target.pin}{also}." if target.pin else ""
