"""The models of one scan side by side, with the pin that suits them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.judge.gate.needs import is_proven, needed_rows
from ortmatrix.judge.judgement import Series, joint_exit_code
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.privacy import for_others, without_folders
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.extent import open_gaps
from ortmatrix.reports.outline.outline import LENIENT, Scope
from ortmatrix.reports.outline.phrases import STATUS_WORDS, caution_lines
from ortmatrix.reports.outline.pins import words_for
from ortmatrix.reports.outline.problems import failures_text
from ortmatrix.reports.outline.series import SeriesView, series_in, series_title, where
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import count, every, listing, statement

_GATE_WORDS = {0: "works", 1: "FAILS", 2: "UNUSABLE", 3: "could not tell"}
# By result: its colour in the terminal, and its class on the page.
TONES = {
    "works": ("good", "ok"),
    "check it": ("doubt", "unverified"),
    "could not tell": ("doubt", "unverified"),
    "DIFFERS": ("wrong", "differs"),
    "FAILS": ("bad", "load_failed"),
    "UNUSABLE": ("bad", "load_failed"),
    "DIFFERS on some": ("wrong", "differs"),
    "fails on some": ("bad", "load_failed"),
}
HEADERS = ("model", "result", "details")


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
        """The result in a word. A model that passes the gate need not work everywhere."""
        rows = needed_rows(self.matrix) if self.matrix else []
        failing = {row.verdict for row in rows if row.fails and not row.accepted}
        if self.exit_code or not self.matrix:
            return "DIFFERS" if "differs" in failing else _GATE_WORDS[self.exit_code]
        if failing:
            return "DIFFERS on some" if "differs" in failing else "fails on some"
        doubts = (
            r.verdict == "unverified" or r.gaps or open_cautions(r, self.matrix) for r in rows
        )
        return "check it" if any(doubts) else "works"

    def is_printed(self, *, verbose: bool) -> bool:
        """Whether its whole answer follows the overview in the terminal."""
        return verbose or bool(self.exit_code)

    @property
    def tone(self) -> str:
        return TONES[self.gate][1]

    @property
    def series(self) -> list[SeriesView]:
        return series_in(self.matrix) if self.matrix else []

    @property
    def where(self) -> str:
        if (matrix := self.matrix) is None:
            return self.error.problem if self.error else ""
        rows = matrix.runtimes
        groups = {
            "works": [row for row in rows if row.verdict == "ok"],
            "is unverified": [
                r for r in rows if r.verdict == "unverified" and is_proven(r, matrix)
            ],
            "has an accepted fault": [row for row in rows if row.fails and row.accepted],
        }
        parts = [failures_text((r for r in rows if not r.works and not r.accepted), matrix)]
        parts += [f"{words} on {where(own, matrix)}" for words, own in groups.items() if own]
        parts = list(filter(None, parts)) or ["was not seen to run"]
        parts += [f"{t.name}: {STATUS_WORDS[t.status]}" for t in matrix.targets]
        doubts = [f"Caution: {text}" for text in caution_lines(matrix)[:1]]
        if any(map(open_gaps, rows)):
            doubts.append("Part of it was not tested.")
        return " ".join([statement("; ".join(parts)), *doubts])


@dataclass(frozen=True)
class Overview:
    entries: Sequence[Entry]
    pins: Mapping[Series, str | None]
    page: Path

    @property
    def exit_code(self) -> int:
        return joint_exit_code(entry.exit_code for entry in self.entries)

    def scope_of(self, entry: Entry) -> Scope:
        return Scope(entry.name, self.page.name if self.entries[1:] else "", self.exit_code)

    @property
    def answer(self) -> str:
        total, plain = len(self.entries), sum(entry.gate == "works" for entry in self.entries)
        if plain == total:
            return statement(f"{every(total, 'model')} work")
        need = "needs" if total - plain == 1 else "need"
        return f"{total - plain} of {total} models {need} your attention."

    @property
    def rule(self) -> str:
        """Say why the exit code is 0, where a model fails somewhere."""
        is_lenient = not self.exit_code and any(" on some" in entry.gate for entry in self.entries)
        return LENIENT if is_lenient else ""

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
        lines = []
        for series, pin in self.pins.items():
            title = series_title(series, self.pins)
            is_named = title != series.package or (not pin and len(self.pins) > 1)
            whom = self._models_in(series) + (f", on {title}" if is_named else "")
            if pin:
                words = words_for(pin, leaves_out_untested=False)
                lines.append((pin, f"For {whom}. {words}".strip()))
            else:
                lines.append(("", f"None: no release works for {whom}{self._blockers(series)}."))
        return lines

    def _rows_in(self, series: Series) -> list[tuple[str, list[RuntimeResult]]]:
        """Return each model that could be read, with its rows in this series under any session."""
        return [
            (
                entry.name,
                [
                    row
                    for row in entry.matrix.runtimes
                    if entry.matrix.series_of(row)._replace(session=series.session) == series
                ],
            )
            for entry in self.entries
            if entry.matrix
        ]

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
        read = self._rows_in(series)
        names = [name for name, rows in read if rows]
        if len(names) < len(read):
            return f"{listing(names)} only"
        is_all = len(read) == len(self.entries)
        return (
            every(len(read), "model")
            if is_all
            else f"the {count(len(read), 'model')} that could be read"
        )

    @property
    def worst_first(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: (not entry.exit_code, entry.gate == "works"))

    def rows(self) -> list[tuple[str, str, str]]:
        return [(entry.name, entry.gate, entry.where) for entry in self.worst_first]


def _reworded(error: OrtmatrixError, problem: str) -> OrtmatrixError:
    return (UnavailableError if isinstance(error, UnavailableError) else OrtmatrixError)(problem)
