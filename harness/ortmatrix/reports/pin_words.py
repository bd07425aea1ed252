"""A pin, with the reason for each of its bounds."""

from ortmatrix.policy.pins import beside
from ortmatrix.reports.series import SeriesView, Span, series_in
from ortmatrix.results.matrix import Matrix
from ortmatrix.results.versions import minor_of, release_order


def pin_lines(matrix: Matrix) -> list[tuple[str, str]]:
    """Return each series' pin, if it has one, and the words that go with it.

    Where a target runs on Arm, its pin comes first.
    """
    is_for_arm = any(target.on_cpus for target in matrix.targets)
    every = sorted(series_in(matrix), key=lambda one: not (is_for_arm and one.rows[0].emulated))
    lines = []
    for series in every:
        first = series.rows[0]
        has_twin = sum(other.rows[0].package == first.package for other in every) > 1
        if not series.pin:
            name = f" for {series.title}" if len(every) > 1 else ""
            lines.append(("", f"none{name}: {_why_no_pin(series)}"))
        else:
            whom = f"For {series.title}." if has_twin or first.session or first.emulated else ""
            lines.append(
                (
                    series.pin,
                    " ".join(filter(None, (whom, numpy_text(series.pin), _why_bounded(series)))),
                )
            )
    return lines


def numpy_text(pin: str | None) -> str:
    return f"Below 1.19, also pin {also}." if (also := beside(pin)) else ""


def _why_bounded(series: SeriesView) -> str:
    working = [row for row in series.rows if row.works]
    if not working:
        return ""
    scanned = {minor_of(row.version) for row in series.rows if row.verdict != "unavailable"}
    (major, first), (_, last) = (
        bound(minor_of(row.version) for row in working) for bound in (min, max)
    )
    newest = max(release_order(row.version) for row in working)
    later = [row for row in series.rows if row.fails and release_order(row.version) > newest]
    reasons = []
    if any((major, minor) not in scanned for minor in range(first, last)):
        fail = " fail or" if len(working) < len(series.rows) else ""
        reasons.append(f"The releases that it leaves out{fail} were not scanned.")
    if later:
        reasons.append(f"It ends there because {later[0].version} fails.")
    elif not reasons and "<" in (series.pin or ""):
        reasons.append("It ends there because no later release was scanned.")
    return " ".join(reasons)


def _why_no_pin(series: SeriesView) -> str:
    if any(row.reason_kind == "disputed" for row in series.rows):
        return "the shards' baselines disagree"
    if any(row.works and row.run.ok for row in series.rows):
        return "no release works on all of these CPUs"
    if any(row.works for row in series.rows):
        return "it loads, but never ran"
    if failing := tuple(row for row in series.rows if row.fails):
        rest = "no other release was scanned"
        if unavailable := tuple(row for row in series.rows if row.verdict == "unavailable"):
            rest = f"{Span(unavailable).releases} could not be measured"
        return f"it fails on {Span(failing).releases}, and {rest}"
    return "nothing could be measured"
