"""What every format tells: rows folded into stories, and the facts around them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import groupby

from ortmatrix.results.matrix import (
    CPU,
    Matrix,
    Measurement,
    ModelFacts,
    RuntimeResult,
    TargetResult,
    Verdict,
)
from ortmatrix.results.pins import minor_of
from ortmatrix.wording import (
    count,
    domain_name,
    listing,
    sentence,
    spans,
)

VERDICT_WORDS: dict[Verdict, str] = {
    "ok": "ok",
    "unverified": "unverified",
    "differs": "DIFFERS",
    "run_failed": "won't run",
    "load_failed": "won't load",
    "unavailable": "unavailable",
}
STATUS_WORDS = {"met": "met", "not_met": "NOT MET", "unknown": "NOT MET (could not tell)"}
STAMP_WARNING = (
    "A stamp only relabels the file. One that opens is not a conversion, and may compute "
    "something else."
)


@dataclass(frozen=True)
class Story:
    """Neighbouring releases with the same thing to say."""

    rows: tuple[RuntimeResult, ...]

    @property
    def first(self) -> RuntimeResult:
        return self.rows[0]

    @property
    def releases(self) -> str:
        """A range only where no minor between its ends went unmeasured."""
        runs: list[list[RuntimeResult]] = []
        for row in self.rows:
            if runs and _is_next(runs[-1][-1], row):
                runs[-1].append(row)
            else:
                runs.append([row])
        ends = ([run[0], run[-1]] if len(run) > 1 else run for run in runs)
        return ", ".join(" - ".join(map(release_name, pair)) for pair in ends)

    @property
    def why(self) -> str:
        opening = "differs from the baseline in " if self.first.verdict == "differs" else ""
        return opening + self.first.reason

    @property
    def remedy(self) -> str:
        return self.first.findings[-1].remedy if self.first.findings else ""


@dataclass(frozen=True)
class Series:
    title: str
    pin: str | None
    rows: tuple[RuntimeResult, ...]

    def stories(self) -> list[Story]:
        return self._folded(_plot)

    def sweeps(self, model: ModelFacts) -> list[tuple[str, str]]:
        stories = self._folded(lambda row: stamps_text(row, model))
        return [(s.releases, stamps_text(s.first, model)) for s in stories if s.first.scan]

    def _folded(self, key: Callable[[RuntimeResult], Hashable]) -> list[Story]:
        return [Story(tuple(rows)) for _, rows in groupby(self.rows, key)]


def _plot(row: RuntimeResult) -> Hashable:
    # Outputs of one group agree, though their distances from the baseline are not quite equal.
    reason = row.output_group if row.verdict == "differs" else row.reason
    return row.verdict, reason, tuple(finding.remedy for finding in row.findings)


def _is_installed(row: RuntimeResult) -> bool:
    return row.id.rpartition(":")[2] == row.version


def _is_next(row: RuntimeResult, later: RuntimeResult) -> bool:
    step = minor_of(later.version)[1] - minor_of(row.version)[1]
    return _is_installed(row) and _is_installed(later) and step in (0, 1)


def release_name(row: RuntimeResult) -> str:
    return row.version if _is_installed(row) else f"{row.id} ({row.version})"


def series_in(matrix: Matrix) -> list[Series]:
    platforms = {measurement.host.platform for measurement in matrix.measurements}
    pins = {(pin.package, pin.provider, pin.platform): pin.requirement for pin in matrix.pins}
    series = []
    for key, rows in groupby(matrix.runtimes, matrix.series_of):
        package, provider, platform = key
        title = (
            package
            if provider == CPU
            else f"{package} ({provider.removesuffix('ExecutionProvider')})"
        )
        title += f", {platform}" if len(platforms) > 1 else ""
        series.append(Series(title, pins.get(key), tuple(rows)))
    return series


def pin_lines(matrix: Matrix) -> list[tuple[str, str]]:
    """Each series' pin, if it has one, and the words that go with it."""
    every = series_in(matrix)
    lines = []
    for series in every:
        name = series.title if len(every) > 1 else ""
        has_twin = sum(other.rows[0].package == series.rows[0].package for other in every) > 1
        if not series.pin:
            is_measured = any(row.fails for row in series.rows)
            verdict = "no measured release works" if is_measured else "nothing could be measured"
            lines.append(("", f"none for {name}: {verdict}" if name else f"none: {verdict}"))
        else:
            lines.append((series.pin, f"for {name}" if has_twin else ""))
    return lines


def stamps_text(row: RuntimeResult, model: ModelFacts) -> str:
    if row.scan is None:
        return ""
    crashes = [refusal.opset for refusal in row.scan.refusals if refusal.status != "error"]
    text = spans(row.scan.ok)
    text += f" (as IR {row.scan.ir_version})" if row.scan.ir_version != model.ir_version else ""
    return text + (f"; {spans(crashes)} crash or hang" if crashes else "")


def header_text(model: ModelFacts) -> str:
    if model.ir_version is None:
        return "onnxruntime's .ort format"
    opsets = [f"{domain_name(domain)} {version}" for domain, version in model.opsets.items()]
    return ", ".join([f"IR {model.ir_version}", *opsets])


def comparison_text(measurement: Measurement) -> str:
    inputs, baseline = measurement.inputs, measurement.baseline
    if inputs is None:
        return "The model was not run, so no outputs were compared."
    samples = f"{count(inputs.samples, 'sample')} ({inputs.source})"
    if baseline is None:
        return f"No baseline ran on {samples}, so no outputs were compared."
    return f"{samples}, against {baseline.name}; tolerance {measurement.tolerance:g} (relative L2)."


def comparisons_in(matrix: Matrix) -> list[str]:
    return list(dict.fromkeys(map(comparison_text, matrix.measurements)))


def notes_in(matrix: Matrix) -> list[str]:
    notes = [note for measurement in matrix.measurements for note in measurement.notes]
    if cached := sum(row.cached for row in matrix.runtimes):
        notes.append(
            f"{cached} of {len(matrix.runtimes)} results are cached; --no-cache measures again."
        )
    if missing := sum(row.verdict == "unavailable" for row in matrix.runtimes):
        notes.append(f"The pin says nothing about the {count(missing, 'runtime')} not measured.")
    if skipped := _admitted_unmeasured(matrix):
        notes.append(f"The pin also admits minors that were not scanned: {listing(skipped)}.")
    return list(dict.fromkeys(notes))


def _admitted_unmeasured(matrix: Matrix) -> list[str]:
    minors = {minor_of(row.version) for row in matrix.runtimes if row.package == "onnxruntime"}
    good = [minor_of(r.version) for r in matrix.runtimes if r.package == "onnxruntime" and r.works]
    if not good:
        return []
    major, lowest = min(good)
    return [f"{major}.{n}" for n in range(lowest, max(good)[1]) if (major, n) not in minors]


def target_text(target: TargetResult) -> str:
    pin = f"An older release does work: pin {target.pin}" if target.pin else ""
    return " ".join(filter(None, (sentence(target.reason), target.caveat, pin)))
