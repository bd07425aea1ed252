"""Rows, grouped into series, and folded where neighbouring releases have the same to say."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ortmatrix.evidence.deployment import CPU, JSEP, ONNXRUNTIME, WEB, WEBGPU
from ortmatrix.evidence.session import session_of
from ortmatrix.judge.judgement import Pin, Series
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import CautionResult, RuntimeResult
from ortmatrix.reports.sentences.ranges import releases_of

_WEB_TITLES = {
    CPU: "onnxruntime-web as WebAssembly",
    JSEP: "WebGPU, imported as 'onnxruntime-web'",
    WEBGPU: "WebGPU, imported as 'onnxruntime-web/webgpu'",
}


@dataclass(frozen=True)
class Span:
    """Rows that a report shows as one."""

    rows: tuple[RuntimeResult, ...]

    @property
    def first(self) -> RuntimeResult:
        return self.rows[0]

    @property
    def releases(self) -> str:
        return releases_of(self.rows)


@dataclass(frozen=True)
class SeriesView:
    title: str
    # One for each tool that its targets use.
    pins: tuple[Pin, ...]
    rows: tuple[RuntimeResult, ...]

    @property
    def pin(self) -> str | None:
        return next((one.requirement for one in self.pins if one.requirement), None)

    @property
    def label(self) -> str:
        """What tells it from the plain Python package. Empty for that one."""
        return (
            ""
            if self.title == ONNXRUNTIME.name
            else self.title.removeprefix(f"{ONNXRUNTIME.name}, ")
        )

    def folded(self, key: Callable[[RuntimeResult], Hashable]) -> list[Span]:
        return [Span(tuple(rows)) for _, rows in groupby(self.rows, lambda r: (r.cpu, key(r)))]

    def cautions(self) -> list[tuple[Span, list[CautionResult]]]:
        """Group the cautions that concern the same rows, each as its newest row words it."""
        rows: defaultdict[tuple[str, ...], list[RuntimeResult]] = defaultdict(list)
        newest: dict[tuple[str, ...], CautionResult] = {}
        for row in self.rows:
            for caution in row.cautions:
                key: tuple[str, ...] = caution.kind, caution.subject, caution.model or ""
                rows[key].append(row)
                newest[key] = caution
        together: dict[Hashable, tuple[Span, list[CautionResult]]] = {}
        for key, found in rows.items():
            # Only edge samples share a line: each other caution has a sentence of its own.
            kind = (key[0], key[2]) if key[0] == "edge_input" else key
            place = (kind, tuple(row.id for row in found))
            together.setdefault(place, (Span(tuple(found)), []))[1].append(newest[key])
        return list(together.values())


def series_in(matrix: Matrix) -> list[SeriesView]:
    pins = {series: tuple(own) for series, own in groupby(matrix.pins, _series_of)}
    every = set(map(matrix.series_of, matrix.runtimes))
    return [
        SeriesView(series_title(series, every), pins.get(series, ()), tuple(rows))
        for series, rows in groupby(matrix.runtimes, matrix.series_of)
    ]


def where(rows: Iterable[RuntimeResult], matrix: Matrix) -> str:
    """Name these rows' releases, each with what tells its series from the plain Python package."""
    wanted, places = set(map(id, rows)), []
    for series in series_in(matrix):
        own = [row for row in series.rows if id(row) in wanted]
        cpus = defaultdict(list)
        for cpu, on_it in groupby(own, lambda row: row.cpu):
            cpus[releases_of(on_it, series.rows).replace(f" on {cpu}", "")].append(cpu)
        for releases, names in cpus.items():
            label = ": ".join(filter(None, (series.label, ", ".join(filter(None, names)))))
            places.append(f"{releases} ({label})" if label else releases)
    return " and on ".join(places)


def _series_of(pin: Pin) -> Series:
    return Series(pin.package, pin.provider, pin.emulated, pin.platform, session_of(pin.session))


def series_title(series: Series, among: Collection[Series]) -> str:
    provider = series.provider.removesuffix("ExecutionProvider")
    name = series.package if series.provider == CPU else f"{series.package} ({provider})"
    names_platform = len({one.platform for one in among}) > 1
    parts: Sequence[object] = (
        _WEB_TITLES.get(series.provider, name) if series.package == WEB.name else name,
        "emulated Arm" if series.is_emulated else names_platform and series.platform,
        series.session and f"with {series.session}",
    )
    return ", ".join(str(part) for part in parts if part)
