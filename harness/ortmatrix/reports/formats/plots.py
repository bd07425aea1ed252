"""The page's plots. Each has a line for each release, so that a narrow screen hides none."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.rules import AT_LEAST, metric_of
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import DifferenceResult, RuntimeResult
from ortmatrix.reports.outline.figures import MOST_OUTPUTS, in_part
from ortmatrix.reports.outline.series import SeriesView
from ortmatrix.reports.sentences.metrics import MEANINGS, figure_text, limit_text, metric_name
from ortmatrix.reports.sentences.ranges import release_name
from ortmatrix.wording import figure, percent

_SMALLEST_DIFFERENCE, _LARGEST_DIFFERENCE = 1e-9, 10.0
# Beyond this spread, the quick releases would be one dot on a plain scale.
_WIDEST_PLAIN_SPREAD = 8


@dataclass(frozen=True)
class Line:
    name: str
    text: str
    # A class of the style sheet.
    tone: str
    # Places across the plot, from 0 to 100.
    at: float | None
    low: float | None = None
    high: float | None = None
    limit: float | None = None


@dataclass(frozen=True)
class Plot:
    title: str
    lines: Sequence[Line]
    ticks: Sequence[tuple[float, str]]


def difference_plots(series: SeriesView, matrix: Matrix) -> Iterator[Plot]:
    """Draw each figure that decided, beside what it was judged by."""
    measurement = matrix.measurement_of(series.rows[0])
    for output, own in list(measurement.limits.items())[:MOST_OUTPUTS]:
        yield from (_limit_plot(series, output, key, limit) for key, limit in own.items())
    outputs = measurement.tolerances or {port.name for port in matrix.model.outputs}
    if set(outputs) - set(measurement.judged_by_limits):
        yield _tolerance_plot(series, measurement)


def _limit_plot(series: SeriesView, output: str, key: str, limit: float) -> Plot:
    def value(row: RuntimeResult) -> float | None:
        return row.metrics.get(output, {}).get(key)

    spans = series.folded(lambda row: figure_text(key, value(row) or 0) if row.metrics else "")
    found = [(span, one) for span in spans if (one := value(span.first)) is not None]
    values, is_a_floor = [limit, *(one for _, one in found)], metric_of(key) in AT_LEAST
    low, high = (min(2 * limit - 1, *values), 1.0) if is_a_floor else (0.0, max(2 * limit, *values))
    place = _plain(high, low)
    lines = [
        Line(
            span.releases,
            figure_text(key, one),
            "differs" if (one < limit if is_a_floor else one > limit) else "ok",
            place(one),
            limit=place(limit),
        )
        for span, one in found
    ]
    title = (
        f"Output '{output}', {metric_name(key)}: {MEANINGS[metric_of(key)]}. "
        f"The dashed line is your limit: at {'least' if is_a_floor else 'most'} "
        f"{limit_text(key, limit)}."
    )
    return Plot(
        title, lines, [(place(end), limit_text(key, float(f"{end:.4g}"))) for end in (low, high)]
    )


def _tolerance_plot(series: SeriesView, measurement: Measurement) -> Plot:
    place = _logarithmic(_SMALLEST_DIFFERENCE, _LARGEST_DIFFERENCE)

    def worst(row: RuntimeResult) -> DifferenceResult | None:
        own = (d for d in row.differences if d.output not in measurement.judged_by_limits)
        return next(own, None)

    def line(row: RuntimeResult, name: str = "") -> Line:
        found = worst(row)
        tolerance = measurement.tolerances.get(found.output if found else "", measurement.tolerance)
        limit = None if tolerance is None else place(tolerance)
        if found is None:
            is_same = row.evidence == "agrees" or bool(row.differences)
            return Line(
                name,
                "identical" if is_same else "not verified",
                "ok",
                0 if is_same else None,
                limit=limit,
            )
        if found.kind != "values":
            return Line(name, found.detail, row.verdict, None)
        size = found.size or 0
        is_within = row.fails and size <= (tolerance or 0)
        return Line(
            name,
            percent(size) + in_part(found),
            "ok" if is_within else row.verdict,
            place(size),
            limit=limit,
        )

    spans = series.folded(
        lambda row: row.output_group is not None and (line(row).text, row.verdict)
    )
    lines = [
        line(span.first, span.releases) for span in spans if span.first.output_group is not None
    ]
    title = "The largest difference of any output, as a share of its size (relative L2)."
    if any(one.limit for one in lines):
        title += " The dashed line is the most that is allowed."
    has_dots = any(one.at is not None for one in lines)
    return Plot(
        title, lines, [(place(size), percent(size)) for size in (1e-6, 1e-3, 1) if has_dots]
    )


def time_plot(series: SeriesView) -> Plot:
    timed = [(row, row.cost) for row in series.rows if row.cost]
    low = min((cost.run_ms_low for _, cost in timed), default=1) or 1e-3
    high = max((cost.run_ms_high for _, cost in timed), default=1) or 1e-3
    is_wide = high > _WIDEST_PLAIN_SPREAD * low
    place = _logarithmic(low, high) if is_wide else _plain(high)
    lines = [
        Line(
            release_name(row),
            f"{figure(cost.run_ms)} ms",
            _tone(row, "slower"),
            *map(place, (cost.run_ms, cost.run_ms_low, cost.run_ms_high)),
        )
        for row, cost in timed
    ]
    ends = (low, math.sqrt(low * high), high) if is_wide else (0, high / 2, high)
    title = f"{series.title}: time for a run" + (", on a logarithmic scale" if is_wide else "")
    return Plot(
        title, lines, [(place(end), f"{end:,.2g}" if end < 10 else f"{end:,.0f}") for end in ends]
    )


def memory_plot(series: SeriesView) -> Plot:
    peaks = [
        (row, row.cost.peak_mb) for row in series.rows if row.cost and row.cost.peak_mb is not None
    ]
    high = max((peak for _, peak in peaks), default=1) or 1
    place = _plain(high)
    lines = [
        Line(
            release_name(row), f"{peak:,.0f} MB", _tone(row, "memory"), place(peak), 0, place(peak)
        )
        for row, peak in peaks
    ]
    return Plot(f"{series.title}: peak memory", lines, [(0, "0"), (100, f"{high:,.0f}")])


def _tone(row: RuntimeResult, kind: str) -> str:
    return "caution" if any(caution.kind == kind for caution in row.cautions) else "plain"


def _plain(high: float, low: float = 0) -> Callable[[float], float]:
    return lambda value: round(100 * (value - low) / (high - low or 1), 1)


def _logarithmic(low: float, high: float) -> Callable[[float], float]:
    return lambda value: round(100 * math.log(min(max(value, low), high) / low, high / low), 1)
