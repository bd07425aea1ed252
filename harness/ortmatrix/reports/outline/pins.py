"""A pin, with what a reader must know to use it."""

from collections.abc import Sequence

from ortmatrix.evidence.deployment import JSEP, WEBGPU
from ortmatrix.judge.gate.pins import beside
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.series import SeriesView, series_in
from ortmatrix.reports.sentences.disputes import disputing_witness
from ortmatrix.reports.sentences.ranges import releases_of
from ortmatrix.reports.sentences.targets import pin_text


def pin_lines(matrix: Matrix) -> list[tuple[str, str]]:
    """Return each series' pin, if it has one, and the words that go with it.

    Where a target runs on Arm, its pin comes first.
    """
    is_for_arm = any(target.on_cpus for target in matrix.targets)
    every = sorted(series_in(matrix), key=lambda one: not (is_for_arm and one.rows[0].emulated))
    if not any(series.pin for series in every):
        return [("", f"None: {_why_no_pin(matrix.runtimes, matrix)}.")]
    lines, has_webgpu_pin = [], any(s.pin and s.rows[0].provider == WEBGPU for s in every)
    for series in every:
        if series.pin:
            for one in (one for one in series.pins if one.requirement):
                pin = one.requirement or ""
                words = words_for(pin, leaves_out_untested=one.leaves_out_untested)
                if one.tool:
                    words = pin_text(one.tool)
                lines.append((pin, f"{_whom(series, matrix)} {words}".strip()))
        elif series.rows[0].provider != JSEP or not has_webgpu_pin:
            lines.append(
                (
                    "",
                    f"None for {series.label or series.title}: {_why_no_pin(series.rows, matrix)}.",
                )
            )
    return lines


def words_for(pin: str, *, leaves_out_untested: bool) -> str:
    """Say what a reader must know to use a pin for pip or npm."""
    words = ["Test more releases for a wider pin."] if leaves_out_untested else []
    if also := beside(pin):
        words.append(f"Below 1.19, add {also}.")
    return " ".join(words)


def _whom(series: SeriesView, matrix: Matrix) -> str:
    first, every = series.rows[0], series_in(matrix)
    if first.provider == WEBGPU:
        main = (row for other in every for row in other.rows if row.provider == JSEP)
        failing = releases_of([row for row in main if row.fails], matrix.runtimes)
        whom = "Only if you import 'onnxruntime-web/webgpu'."
        if failing:
            whom += f" The plain import, 'onnxruntime-web', does not work on {failing}."
        return whom
    has_twin = sum(other.rows[0].package == first.package for other in every) > 1
    is_named = has_twin or first.session or first.emulated
    return f"This pin is only for {series.label or series.title}." if is_named else ""


def _why_no_pin(rows: Sequence[RuntimeResult], matrix: Matrix) -> str:
    if disputing_witness(matrix):
        return "the baseline is disputed"
    if any(row.works and row.mode == "engine" for row in rows):
        return "no release's Python API was tested"
    if any(row.works and row.is_unmeasured for row in rows):
        return "no release could be tested to the end"
    if any(row.works and row.run.ok for row in rows):
        if any(row.cpu for row in rows):
            return "no release works on all of these CPUs"
        return "the target can use no release that works"
    if any(row.works for row in rows):
        return "the model loads, but never ran"
    if not any(row.fails for row in rows):
        return "no release could be tested"
    if len(matrix.targets) == 1:
        return f"{matrix.targets[0].name} allows no release that works"
    if matrix.targets:
        return "no release that the targets allow works"
    return "no release that was tested works"
