"""What every format says around its tables."""

import re
from collections.abc import Iterator

from ortmatrix.policy.baselines import pairs_where
from ortmatrix.policy.pins import beside
from ortmatrix.reports.series import SeriesView, Span, ids_folded, series_in
from ortmatrix.results.matrix import (
    Caution,
    Cost,
    Matrix,
    Measurement,
    ModelFacts,
    RuntimeResult,
    TargetResult,
    Verdict,
)
from ortmatrix.wording import count, domain_name, figure, listing, sentence, spans

VERDICT_WORDS: dict[Verdict, str] = {
    "ok": "ok",
    "unverified": "unverified",
    "differs": "DIFFERS",
    "run_failed": "won't run",
    "load_failed": "won't load",
    "unavailable": "unavailable",
}
STATUS_WORDS = {"met": "met", "not_met": "NOT MET", "unknown": "COULD NOT TELL"}
STAMP_WARNING = (
    "A stamp only relabels the file. One that opens is not a conversion, and may compute "
    "something else."
)
COST_HEADERS = ("load ms", "first run ms", "run ms", "interval", "peak MB")
_ON_AN_EDGE = {"ok": "differ", "error": "fail", "crash": "crash", "timeout": "hang"}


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


def caution_line(span: Span, cautions: list[Caution], series: SeriesView, matrix: Matrix) -> str:
    title = f"{series.title} " if series_in(matrix)[1:] else ""
    running = tuple(row for row in series.rows if row.run.ok)
    is_everywhere = len(running) > 1 and span.rows == running
    releases = f"On every {title}release, the model" if is_everywhere else title + span.releases
    when = with_axes_named(" or ".join(caution.when for caution in cautions), matrix.model)
    when = when.replace("runs on ", "runs on inputs of shape ")
    accepted = (
        f" Accepted: {span.first.accepted}"
        if all(r.accepted and r.works for r in span.rows)
        else ""
    )
    if cautions[0].kind != "edge_input":
        releases = releases.removesuffix(", the model")
        return f"{releases}, when {when}: {cautions[0].summary}{accepted}"
    whens = {caution.when for caution in cautions}
    statuses = {one.status for row in span.rows for one in row.cautions if one.when in whens}
    verbs = [verb for status, verb in _ON_AN_EDGE.items() if status in statuses] or ["fail"]
    if len(span.rows) == 1 or is_everywhere:
        verbs = [verb + ("es" if verb.endswith("sh") else "s") for verb in verbs]
    return f"{releases} {' or '.join(verbs)} when {when}.{accepted}"


def caution_lines(matrix: Matrix) -> list[str]:
    return [
        caution_line(span, cautions, series, matrix)
        for series in series_in(matrix)
        for span, cautions in series.cautions()
    ]


def warning_lines(matrix: Matrix) -> list[str]:
    """List what working runtimes logged. Messages that differ in a name or a number are one."""
    kinds: dict[str, tuple[str, dict[str, None]]] = {}
    for row in (row for row in matrix.runtimes if row.load.ok and not row.run.failed):
        for text in row.warnings:
            kinds.setdefault(re.sub(r"'[^']*'|\S*\d\S*", "", text), (text, {}))[1][row.id] = None
    return [f"{ids_folded(list(ids))}: {sentence(text)}" for text, ids in kinds.values()]


def not_exercised_in(matrix: Matrix, *, gaps_only: bool = False) -> list[str]:
    gaps = [gap.what for row in matrix.runtimes for gap in row.gaps]
    others = [text for measurement in matrix.measurements for text in measurement.not_exercised]
    wanted = dict.fromkeys(gaps if gaps_only else others)
    return [with_axes_named(text, matrix.model) for text in wanted]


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


def subject_text(matrix: Matrix) -> str:
    """Describe what was measured: a model by its header, and a program by its models."""
    if not matrix.command:
        return header_text(matrix.model)
    return listing((f"{one.name} ({count(one.calls, 'call')})" for one in matrix.models), 8)


def header_text(model: ModelFacts) -> str:
    if model.ir_version is None:
        return "onnxruntime's .ort format"
    opsets = [f"{domain_name(domain)} {version}" for domain, version in model.opsets.items()]
    return ", ".join([f"IR {model.ir_version}", *opsets])


def comparisons_in(matrix: Matrix) -> list[str]:
    return list(dict.fromkeys(_comparison_text(one, matrix) for one in matrix.measurements))


def _comparison_text(measurement: Measurement, matrix: Matrix) -> str:
    inputs, baseline = measurement.inputs, measurement.baseline
    if matrix.command:
        samples = "Each call's outputs, the integers and strings that go into it, and the exit code"
    elif inputs:
        edges = f" and {count(inputs.edge_samples, 'edge sample')}" if inputs.edge_samples else ""
        samples = f"{count(inputs.samples, 'sample')}{edges} ({inputs.source})"
    else:
        return "The model was not run, so no outputs were compared."
    if baseline is None:
        return f"Nothing: no release ran the {samples} to give outputs to compare with."
    own = measurement.tolerances or {"": measurement.tolerance or 0}
    rules = measurement.rules
    replaced = [name for name in measurement.limits if not rules or rules.of(name).limits_replace]
    values = sorted({value for name, value in own.items() if name not in replaced})
    judged = ["the limits"] if measurement.limits else []
    judged += [f"tolerance {' or '.join(f'{v:g}' for v in values)} (relative L2)"] if values else []
    is_a_file = baseline.version is None and baseline.ran_on
    name = f"the outputs in {baseline.name}" if is_a_file else plain_name(baseline.name)
    how = (", else " if replaced else " and ").join(judged)
    return f"{samples}. The baseline is {name}. Judged by {how}."


def cache_text(matrix: Matrix) -> str:
    cached = sum(row.cached for row in matrix.runtimes)
    return f"{cached} of {len(matrix.runtimes)} results are cached" if cached else ""


def notes_in(matrix: Matrix, *, with_cache: bool = True) -> list[str]:
    notes = [note for measurement in matrix.measurements for note in measurement.notes]
    notes += _baseline_notes(matrix)
    if with_cache and (cached := cache_text(matrix)):
        notes.append(f"{cached}; --no-cache measures again.")
    if skipped := matrix.unscanned:
        notes.append(f"This stored pin admits minors that were not scanned: {listing(skipped)}.")
    return list(dict.fromkeys(notes))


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


def plain_name(stored: str) -> str:
    """Return a baseline's name for a reader, to whom the selector "primary" means nothing."""
    return stored.replace(" (primary)", "").replace("(primary, ", "(")


def target_text(target: TargetResult) -> str:
    pin = f"An older release does work: pin {target.pin}" if target.pin else ""
    pin += f" (below 1.19, with {also})" if (also := beside(target.pin)) else ""
    return " ".join(filter(None, (sentence(target.reason), target.caveat, pin)))
