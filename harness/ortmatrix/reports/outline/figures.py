"""Each output's figures, beside its limits."""

from collections.abc import Mapping, Sequence

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.rules import AT_LEAST, METRICS, Figures, metric_of
from ortmatrix.judge.gate.needs import needed_rows
from ortmatrix.judge.limits import breaches, worrying, worst_figure
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import DifferenceResult, RuntimeResult
from ortmatrix.reports.outline.series import SeriesView
from ortmatrix.reports.sentences.metrics import MEANINGS, figure_text, limit_text
from ortmatrix.wording import percent

HEADERS = ("release", "output", *METRICS)
MOST_OUTPUTS = 6


def figure_rows(series: SeriesView, matrix: Matrix) -> list[tuple[str, ...]]:
    """Return the table's rows: each output's limits, then its worst figures by release."""
    spans = [
        s for s in series.folded(lambda row: (row.verdict, row.output_group)) if s.first.metrics
    ]
    measurement = matrix.measurement_of(series.rows[0])
    limits, worst = measurement.limits, _worst(series.rows)

    def rank(name: str) -> tuple[bool, float]:
        return not breaches(worst[name], limits.get(name, {})), -worst[name]["l2"]

    rows: list[tuple[str, ...]] = []
    for name in sorted(worst, key=rank)[:MOST_OUTPUTS]:
        if bounds := _bounds(name, measurement):
            rows.append(("allowed", name, *_in_columns(bounds)))
        for span in spans:
            figures = _worst(span.rows).get(name, {})
            texts = {key: figure_text(key, value) for key, value in figures.items()}
            for one in (d for row in span.rows for d in row.differences if d.output == name):
                if one.part and one.size == figures.get("l2"):
                    texts["l2"] = percent(one.size or 0) + in_part(one)
            rows.append((span.releases, name, *_in_columns(texts)))
    return rows


def in_part(difference: DifferenceResult) -> str:
    return f" in {difference.part}" if difference.part else ""


def _bounds(output: str, measurement: Measurement) -> dict[str, str]:
    """Return what judged an output: the user's limits, and the tolerance where that applies."""
    limits = dict(measurement.limits.get(output, {}))
    tolerance = measurement.tolerances.get(output, measurement.tolerance)
    if tolerance is not None and output not in measurement.judged_by_limits:
        limits["l2"] = min(tolerance, limits.get("l2", tolerance))
    signs = {key: ">=" if metric_of(key) in AT_LEAST else "<=" for key in limits}
    return {key: f"{signs[key]} {limit_text(key, limit)}" for key, limit in limits.items()}


def figures_key(matrix: Matrix) -> str:
    if not any(row.metrics for row in matrix.runtimes):
        return ""
    meanings = " ".join(f"{metric} is {meaning}." for metric, meaning in MEANINGS.items())
    return f"{meanings} A line for several releases shows the worst figure among them."


def _in_columns(texts: Mapping[str, str]) -> list[str]:
    """Put each text under its metric. One along an axis that the user named comes in its place."""
    by_metric = {
        metric_of(key): texts[key] + (f" on axis {key.partition('@')[2]}" if "@" in key else "")
        for key in sorted(texts)
    }
    return [by_metric.get(metric, "") for metric in METRICS]


def figures_text(figures: Mapping[str, float]) -> str:
    return ", ".join(f"{metric} {figure_text(metric, value)}" for metric, value in figures.items())


def worry(matrix: Matrix) -> str:
    """Describe the worst figure of a runtime that passes, if a user would call it bad."""
    rows = [row for row in needed_rows(matrix) if row.works]
    limits = {
        name: own for measurement in matrix.measurements for name, own in measurement.limits.items()
    }
    sizes = (d for row in rows for d in row.differences if d.kind == "values" and not d.excuse)
    metrics = _worst(rows) or {
        d.output: {"l2": d.size or 0} for d in sorted(sizes, key=lambda d: d.size or 0)
    }
    if not (found := worrying(metrics, limits)):
        return ""
    name, breach = found[0]
    metric, value = breach.metric, breach.value
    return (
        f"{name} has {metric} {figure_text(metric, value)} against the baseline. If that is not "
        f"good enough, set a limit, such as `--limit {metric}={breach.limit:g}`."
    )


def _worst(rows: Sequence[RuntimeResult]) -> Figures:
    worst: Figures = {}
    for name, figures in (item for row in rows for item in row.metrics.items()):
        own = worst.setdefault(name, {})
        for metric, value in figures.items():
            own[metric] = worst_figure(metric, [value, own.get(metric, value)])
    return worst
