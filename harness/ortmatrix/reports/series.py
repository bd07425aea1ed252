"""Rows, grouped into series, and folded where neighbouring releases have the same to say."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

from ortmatrix.reports.remedies import HEADER_CAUSES
from ortmatrix.reports.targets import hidden_by
from ortmatrix.results.deployment import ASYNCIFY, CPU, JSEP, Deployment, from_id
from ortmatrix.results.matrix import Caution, Matrix, Pin, RuntimeResult, Series
from ortmatrix.results.session import session_of
from ortmatrix.results.versions import minor_of
from ortmatrix.wording import sentence, statement


@dataclass(frozen=True)
class Span:
    """Rows that a report shows as one."""

    rows: tuple[RuntimeResult, ...]

    @property
    def first(self) -> RuntimeResult:
        return self.rows[0]

    @property
    def releases(self) -> str:
        return _ranges([(row.deployment, release_name(row)) for row in self.rows])

    @property
    def why(self) -> str:
        row = self.first
        is_plain = row.reason_kind == "differs"
        if row.works and row.output_group:
            return "; ".join(filter(None, (row.reason, _apart(row))))
        return f"differs from the baseline in {row.reason}" if is_plain else row.reason

    @property
    def remedy(self) -> str:
        if self.first.accepted and self.first.fails:
            hidden = statement(hidden_by(self.first))
            return f"Accepted: {sentence(self.first.accepted)} {hidden}".strip()
        return self.first.findings[-1].remedy if self.first.findings else ""

    @property
    def option(self) -> str:
        """The end of the remedy, if that is a line of code."""
        last = self.first.findings[-1:]
        return last[0].workaround if last and last[0].session and not self.first.accepted else ""


@dataclass(frozen=True)
class SeriesView:
    title: str
    pin: str | None
    rows: tuple[RuntimeResult, ...]

    def spans(self) -> list[Span]:
        return self.folded(_what_it_says)

    def by_cause(self) -> list[Span]:
        """Join the spans that fail for one cause, even where they are not neighbours."""
        alike: defaultdict[Hashable, list[RuntimeResult]] = defaultdict(list)
        for span in self.spans():
            row = span.first
            causes = tuple((finding.cause, finding.op) for finding in row.findings)
            is_header = bool(causes) and causes[0][0] in HEADER_CAUSES
            words = (
                re.sub(r"\d[\d.e-]*", "", span.remedy + row.reason)
                if causes and not is_header
                else row.reason
            )
            alike[row.cpu, row.verdict, causes, words, row.accepted] += span.rows
        return [Span(tuple(rows)) for rows in alike.values()]

    def folded(self, key: Callable[[RuntimeResult], Hashable]) -> list[Span]:
        return [Span(tuple(rows)) for _, rows in groupby(self.rows, lambda r: (r.cpu, key(r)))]

    def cautions(self) -> list[tuple[Span, list[Caution]]]:
        """Group the cautions that concern the same rows, each as its newest row words it."""
        rows: defaultdict[tuple[str, str], list[RuntimeResult]] = defaultdict(list)
        newest: dict[tuple[str, str], Caution] = {}
        for row in self.rows:
            for caution in row.cautions:
                rows[caution.kind, caution.when].append(row)
                newest[caution.kind, caution.when] = caution
        together: dict[Hashable, tuple[Span, list[Caution]]] = {}
        for key, found in rows.items():
            place = (key[0], tuple(row.id for row in found))
            together.setdefault(place, (Span(tuple(found)), []))[1].append(newest[key])
        return list(together.values())


def _apart(row: RuntimeResult) -> str:
    size = next((d.size for d in row.differences if d.kind == "values"), None)
    return f"output group {row.output_group}" + (f", {size:.2g} from the baseline" if size else "")


def _what_it_says(row: RuntimeResult) -> Hashable:
    # Figures differ a little from one release to the next, where the finding is the same.
    causes = tuple((finding.cause, finding.remedy) for finding in row.findings)
    if row.verdict == "differs":
        is_unstable = any(cause == "unstable" for cause, _ in causes)
        return row.verdict, None if is_unstable else row.output_group, causes, row.accepted
    return row.verdict, row.reason, row.output_group, causes, row.accepted


def ids_folded(ids: Sequence[str]) -> str:
    return _ranges([(from_id(name), name) for name in ids])


def _ranges(named: Sequence[tuple[Deployment, str]]) -> str:
    """Write releases as ranges. A range has no unmeasured minor between its ends."""
    runs: list[list[tuple[Deployment, str]]] = []
    for one in named:
        if runs and _is_next(runs[-1][-1][0], one[0]):
            runs[-1].append(one)
        else:
            runs.append([one])
    return ", ".join(" - ".join(_ends([name for _, name in run])) for run in runs)


def _ends(names: list[str]) -> list[str]:
    """Return the first and the last name, with the CPU only on the last."""
    return [re.split("@| on ", names[0])[0], names[-1]] if len(names) > 1 else names


def _is_next(one: Deployment, later: Deployment) -> bool:
    (major, minor), (_, next_minor) = (minor_of(d.release.rpartition(":")[2]) for d in (one, later))
    is_alike = (one.package, one.cpu) == (later.package, later.cpu)
    return is_alike and major > 0 and next_minor - minor in (0, 1)


def release_name(row: RuntimeResult) -> str:
    name = row.version if row.is_a_release else f"{row.deployment.release} ({row.version})"
    name = row.id if row.deployment.package == ASYNCIFY else name
    return f"{name} on {row.cpu}" if row.cpu else name


def series_in(matrix: Matrix) -> list[SeriesView]:
    platforms = {matrix.platform_of(row) for row in matrix.runtimes}
    pins = {_series_of(pin): pin.requirement for pin in matrix.pins}
    return [
        SeriesView(series_title(series, len(platforms) > 1), pins.get(series), tuple(rows))
        for series, rows in groupby(matrix.runtimes, matrix.series_of)
    ]


def _series_of(pin: Pin) -> Series:
    return Series(pin.package, pin.provider, pin.emulated, pin.platform, session_of(pin.session))


def series_title(series: Series, names_platform: bool) -> str:
    provider = series.provider.replace(JSEP, "JSEP").removesuffix("ExecutionProvider")
    parts: Sequence[object] = (
        series.package + (f" ({provider})" if series.provider != CPU else ""),
        f"emulated {series.platform}" if series.is_emulated else names_platform and series.platform,
        series.session and f"with {series.session}",
    )
    return ", ".join(str(part) for part in parts if part)
