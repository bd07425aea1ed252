"""The geometry of the page's chart: each release's distance from the baseline, on a log scale."""

import math
from dataclasses import dataclass

from ortmatrix.results.matrix import Matrix, RuntimeResult

_LEFT, _TOP, _PLOT_HEIGHT, _LABELS = 92, 34, 150, 78
_WIDTH, _NARROWEST_STEP = 760, 14
_LOWEST, _HIGHEST = -9, 1


@dataclass(frozen=True)
class Point:
    row: RuntimeResult
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class Chart:
    width: float
    height: float
    left: float
    bottom: float
    points: list[Point]
    ticks: list[tuple[float, str]]
    tolerances: list[tuple[float, float]]


def _y(size: float) -> float:
    power = min(max(math.log10(size), _LOWEST), _HIGHEST) if size > 0 else _LOWEST
    return round(_TOP + _PLOT_HEIGHT * (_HIGHEST - power) / (_HIGHEST - _LOWEST), 1)


def chart_of(matrix: Matrix) -> Chart | None:
    rows = [row for row in matrix.runtimes if row.output_group is not None]
    if not rows:
        return None
    step = max(_NARROWEST_STEP, (_WIDTH - _LEFT) / len(rows))
    other_kind, identical = _TOP - 22, _TOP + _PLOT_HEIGHT + 20
    points = []
    for index, row in enumerate(rows):
        x = round(_LEFT + step * (index + 0.5), 1)
        values = [d for d in row.differences if d.kind == "values"]
        others = [d for d in row.differences if d.kind != "values"]
        points += [Point(row, x, _y(d.size or 0), f"{d.output}: {d.detail}") for d in values[:1]]
        points += [Point(row, x, other_kind, f"{d.output}: {d.detail}") for d in others[:1]]
        points += [] if row.differences else [Point(row, x, identical, "identical")]
    ticks = [(_y(10.0**power), f"1e{power}" if power else "1") for power in range(-8, 1, 2)]
    limits = {m.tolerance for m in matrix.measurements if m.tolerance is not None}
    return Chart(
        width=_LEFT + step * len(rows),
        height=identical + _LABELS,
        left=_LEFT,
        bottom=identical + 16,
        points=points,
        ticks=[(other_kind, "labels, shape"), *ticks, (identical, "identical")],
        tolerances=[(_y(limit), limit) for limit in sorted(limits)],
    )
