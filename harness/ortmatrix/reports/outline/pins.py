"""A pin, with what a reader must know to use it."""

from collections.abc import Sequence

from ortmatrix.evidence.deployment import JSEP, WEBGPU
from ortmatrix.evidence.versions import minor_of
from ortmatrix.judge.gate.pins import beside, newest_stretch, untested_holes
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.series import SeriesView, series_in
from ortmatrix.reports.sentences.ranges import releases_of
from ortmatrix.reports.sentences.targets import pin_text


def pin_lines(matrix: Matrix) -> list[tuple[str, str]]:
    """Return each series' pin, if it has one, and the words that go with it.

    Where a target runs on Arm, its pin comes first.
    """
    is_for_arm = any(target.on_cpus for target in matrix.targets)
    every = sorted(series_in(matrix), key=lambda one: not (is_for_arm and one.rows[0].emulated))
    if not any(series.pin for series in every):
        return [("", f"None: {_why_no_pin(matrix.runtimes)}.")]
    lines, has_webgpu_pin = [], any(s.pin and s.rows[0].provider == WEBGPU for s in every)
    for series in every:
        if series.pin:
            for tool, line in ((one.tool, one.requirement) for one in series.pins):
                if line:
                    pin, words = (
                        (line, pin_text(tool)) if tool else pin_and_words(line, series.rows)
                    )
                    lines.append((pin, f"{_whom(series, matrix)} {words}".strip()))
        elif series.rows[0].provider != JSEP or not has_webgpu_pin:
            lines.append(
                ("", f"None for {series.label or series.title}: {_why_no_pin(series.rows)}.")
            )
    return lines


def pin_and_words(pin: str, rows: Sequence[RuntimeResult]) -> tuple[str, str]:
    """Return the pin to show. One that is mostly releases that were not tested is cut short."""
    tested = {minor_of(row.version) for row in rows if row.verdict != "unavailable"}
    shown, words = newest_stretch(pin, tested), []
    major, last = max(tested)
    if shown != pin:
        first = minor_of(shown.partition(">=")[2].partition(",")[0])
        failing = {row.version for row in rows if not row.works}
        older = {
            r.version: r for r in rows if minor_of(r.version) < first and r.version not in failing
        }
        words.append(
            f"It also works on {releases_of(older.values())}. The pin starts later, because the "
            "releases in between were not scanned. A scan with no --runtime and no --target "
            "tests every release."
        )
    elif untested_holes(pin, tested):
        words.append("It leaves out the releases that were not scanned.")
    elif "<" in pin and all(row.works for row in rows if minor_of(row.version) == max(tested)):
        words.append(f"Releases after {major}.{last} were not scanned, so the pin leaves them out.")
    if also := beside(shown):
        words.append(f"With a release below 1.19, also require {also}.")
    return shown, " ".join(words)


def _whom(series: SeriesView, matrix: Matrix) -> str:
    first, every = series.rows[0], series_in(matrix)
    if first.provider == WEBGPU:
        main = (row for other in every for row in other.rows if row.provider == JSEP)
        failing = releases_of(row for row in main if row.fails)
        whom = "Only if you import 'onnxruntime-web/webgpu'."
        if failing:
            whom += f" The plain import, 'onnxruntime-web', does not work on {failing}."
        return whom
    has_twin = sum(other.rows[0].package == first.package for other in every) > 1
    is_named = has_twin or first.session or first.emulated
    return f"This pin is only for {series.label or series.title}." if is_named else ""


def _why_no_pin(rows: Sequence[RuntimeResult]) -> str:
    if any(row.reason_kind == "disputed" for row in rows):
        return "the baseline is disputed"
    if any(row.works and row.run.ok for row in rows):
        if any(row.cpu for row in rows):
            return "no release works on all of these CPUs"
        return "the target can use no release that works"
    if any(row.works for row in rows):
        return "the model loads, but never ran"
    is_tested = any(row.fails for row in rows)
    return "no release that was tested works" if is_tested else "no release could be tested"
