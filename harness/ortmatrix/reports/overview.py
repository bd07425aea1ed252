"""The models of one scan side by side, with the pin that suits them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.policy.needs import is_proven
from ortmatrix.reports.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.markdown import pin_as_markdown
from ortmatrix.reports.markdown_text import bullets, pipe_table
from ortmatrix.reports.phrases import STATUS_WORDS
from ortmatrix.reports.pin_words import numpy_text
from ortmatrix.reports.series import SeriesView, Span, series_in, series_title
from ortmatrix.results.local_paths import for_others, without_folders
from ortmatrix.results.matrix import Matrix, Series
from ortmatrix.wording import count, listing

_GATE_WORDS = {0: "passes", 1: "FAILS", 2: "UNUSABLE", 3: "could not tell"}
_GATE_COLOURS = dict(zip(_GATE_WORDS.values(), ("good", "bad", "bad", "doubt"), strict=True))
HEADERS = ("model", "result", "where")


@dataclass(frozen=True)
class Entry:
    """A model's result, or the reason why it has none."""

    model: Path
    page: Path
    matrix: Matrix | None = None
    error: OrtmatrixError | None = None

    @property
    def name(self) -> str:
        return self.page.parent.name

    @property
    def exit_code(self) -> int:
        return self.matrix.exit_code if self.matrix else self.error.exit_code if self.error else 3

    @property
    def gate(self) -> str:
        return _GATE_WORDS[self.exit_code]

    @property
    def series(self) -> list[SeriesView]:
        return series_in(self.matrix) if self.matrix else []

    @property
    def where(self) -> str:
        if (matrix := self.matrix) is None:
            return self.error.problem if self.error else ""
        every, parts = self.series, []
        for series in every:
            title = f"{series.title} " if len(every) > 1 else ""
            groups = {
                "works on": [r for r in series.rows if r.verdict == "ok"],
                "unverified on": [
                    r for r in series.rows if r.verdict == "unverified" and is_proven(r, matrix)
                ],
                "accepted on": [r for r in series.rows if r.fails and r.accepted],
            }
            parts += [
                f"{w} {title}{Span(tuple(rows)).releases}" for w, rows in groups.items() if rows
            ]
        failing = tuple(row for row in matrix.runtimes if row.fails and not row.accepted)
        if failing and len(every) == 1:
            crashes = all("crash" in (row.load.status, row.run.status) for row in failing)
            parts.append(f"{'crashes' if crashes else 'fails'} on {Span(failing).releases}")
        unavailable = tuple(row for row in matrix.runtimes if row.verdict == "unavailable")
        if unavailable and len(every) == 1:
            parts.append(f"could not be measured on {Span(unavailable).releases}")
        parts = parts or ["fails everywhere" if failing else "was not seen to run"]
        parts += [f"{t.name}: {STATUS_WORDS[t.status]}" for t in matrix.targets]
        if cautions := sum(len(series.cautions()) for series in every):
            parts.append(count(cautions, "caution"))
        return "; ".join(parts)


@dataclass(frozen=True)
class Overview:
    entries: Sequence[Entry]
    pins: Mapping[Series, str | None]
    page: Path

    @property
    def exit_code(self) -> int:
        codes = {entry.exit_code for entry in self.entries}
        return next((code for code in (2, 1, 3) if code in codes), 0)

    @property
    def answer(self) -> str:
        passing, total = sum(not entry.exit_code for entry in self.entries), len(self.entries)
        return f"All {total} pass." if passing == total else f"{passing} of {total} pass."

    @property
    def rule(self) -> str:
        """Say what it takes to pass."""
        rules = dict.fromkeys(_rule_for(entry.matrix) for entry in self.entries if entry.matrix)
        either = " or, with no target, ".join(sorted(rules))
        return f"A model passes if it {either}." if rules else ""

    def for_others(self) -> "Overview":
        hide = without_folders(entry.model.absolute().parent for entry in self.entries)
        entries = [
            replace(
                entry,
                matrix=entry.matrix and for_others(entry.matrix),
                error=entry.error and _reworded(entry.error, hide(entry.error.problem)),
            )
            for entry in self.entries
        ]
        return replace(self, entries=entries)

    def pin_lines(self) -> list[tuple[str, str]]:
        lines, platforms = [], {series.platform for series in self.pins}
        for series, pin in self.pins.items():
            whom = self._models_in(series)
            title = series_title(series, names_platform=len(platforms) > 1)
            which = (
                f", on {title}"
                if title != series.package or (not pin and len(self.pins) > 1)
                else ""
            )
            lines.append(
                (pin, f"for {whom}{which}. {numpy_text(pin)}".strip())
                if pin
                else (
                    "",
                    f"none: no scanned release works for {whom}{which}{self._blockers(series)}",
                )
            )
        return lines

    def _blockers(self, series: Series) -> str:
        """Name the models that have no pin of their own, or else say that the pins do not meet."""
        names = [
            entry.name
            for entry in self.entries
            if any(not own.pin and own.rows[0].package == series.package for own in entry.series)
        ]
        return f", because of {listing(names)}" if names else "; each needs other releases"

    def _models_in(self, series: Series) -> str:
        """Name the models that were measured in a series. Their own targets can leave some out."""
        read = [(entry.name, entry.matrix) for entry in self.entries if entry.matrix]
        names = [
            name
            for name, matrix in read
            if any(
                matrix.series_of(row)._replace(session=series.session) == series
                for row in matrix.runtimes
            )
        ]
        if len(names) < len(read):
            return f"{listing(names)} only"
        is_all = len(read) == len(self.entries)
        return (
            f"all {len(read)} models"
            if is_all
            else f"the {count(len(read), 'model')} that could be read"
        )

    def rows(self) -> list[tuple[str, str, str]]:
        return [(entry.name, entry.gate, entry.where) for entry in self.entries]


def _rule_for(matrix: Matrix) -> str:
    untargeted = "works on every release" if matrix.strict else "works on at least one release"
    rule = "meets every target" if matrix.targets else untargeted
    return f"{rule} under --strict" if matrix.strict else rule


def _reworded(error: OrtmatrixError, problem: str) -> OrtmatrixError:
    return (UnavailableError if isinstance(error, UnavailableError) else OrtmatrixError)(problem)


def overview_for_terminal(overview: Overview) -> str:
    lines = [
        paint(count(len(overview.entries), "model"), "title"),
        *wrapped(f"{overview.answer} {overview.rule}"),
        "",
    ]
    lines += [table(HEADERS, overview.rows(), most=28, colours=_GATE_COLOURS), ""]
    lines.append(to_copy("Report", str(overview.page)))
    for pin, words in overview.pin_lines():
        lines += [to_copy("Pin", pin), labelled("", words)] if pin else [labelled("Pin", words)]
    return "\n".join(lines)


def overview_as_markdown(overview: Overview) -> str:
    overview = overview.for_others()
    pins = [pin_as_markdown(pin, words) for pin, words in overview.pin_lines()]
    blocks = [
        f"## All {len(overview.entries)} models",
        pipe_table(HEADERS, overview.rows()),
        bullets(pins),
    ]
    return "\n\n".join(blocks)
