"""An output's metrics, and the user's limits on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ortmatrix.evidence.rules import AT_LEAST, Figures, Rule, metric_of
from ortmatrix.evidence.table import Cell
from ortmatrix.judge.column import Column
from ortmatrix.judge.differences import Breach, Difference, worst_by_output
from ortmatrix.judge.thresholds import FLOAT32_TOLERANCE, WORRYING


def metrics_of(cells: Sequence[Cell]) -> dict[str, float]:
    """Join the figures of several samples: top1 over all their rows, else the worst."""
    cells = [cell for cell in cells if cell.figures]
    metrics = {"l2": max(cell.l2 for cell in cells)} if cells else {}
    for key in dict.fromkeys(key for cell in cells for key in cell.figures):
        own = [cell for cell in cells if key in cell.figures]
        if metric_of(key) == "top1":
            hits = sum(round(cell.figures[key] * cell.rows[key]) for cell in own)
            metrics[key] = hits / sum(cell.rows[key] for cell in own)
        else:
            metrics[key] = worst_figure(key, [cell.figures[key] for cell in own])
    return metrics


def deciding_metrics(cells: Sequence[Cell], differences: Iterable[Difference]) -> dict[str, float]:
    """Return the cells' metrics. Where one small row or column decides, `l2` is its figure."""
    metrics = metrics_of(cells)
    if slices := [one.size for one in differences if one.is_in_slice and metrics]:
        metrics["l2"] = max(metrics["l2"], *slices)
    return metrics


def worst_figure(key: str, values: Sequence[float]) -> float:
    return min(values) if metric_of(key) in AT_LEAST else max(values)


def breaches(metrics: Mapping[str, float], limits: Mapping[str, float]) -> list[Breach]:
    return [
        Breach(key, metrics[key], limit)
        for key, limit in limits.items()
        if key in metrics and worst_figure(key, [metrics[key], limit]) != limit
    ]


def worrying(metrics: Figures, limits: Figures) -> list[tuple[str, Breach]]:
    """Return the figures that a user would call bad, of the outputs that have no limit."""
    return [
        (name, breach)
        for name, figures in metrics.items()
        if name not in limits and figures["l2"] > FLOAT32_TOLERANCE
        for breach in breaches(figures, WORRYING)
    ]


def under_limits(column: Column, differences: list[Difference]) -> list[Difference]:
    """Make the worst difference a fault if it breaks a limit, and excuse what the limits allow."""
    rule = column.rule
    if not rule.limits:
        return differences
    ordinary = [r for r in differences if r.kind == "values" and r.cell.sample not in column.edges]
    together = breaches(deciding_metrics(column.counted, ordinary), rule.limits)
    worst = worst_by_output(ordinary)

    def judged(difference: Difference) -> Difference:
        found = together if difference in worst else []
        if difference.cell.sample in column.edges and difference.is_beyond:
            found = breaches(deciding_metrics([difference.cell], [difference]), rule.limits)
        if found:
            return replace(difference, is_beyond=True, breach=found[0])
        is_allowed = difference.is_beyond and _is_judged_by_limits(difference.cell, rule)
        return replace(difference, excuse="limit") if is_allowed else difference

    return [judged(one) if one.kind == "values" else one for one in differences]


def _is_judged_by_limits(cell: Cell, rule: Rule) -> bool:
    """A limit that could not be measured, as top1 on one column, leaves the tolerance in force."""
    return rule.limits_replace and rule.limits.keys() <= metrics_of([cell]).keys()
