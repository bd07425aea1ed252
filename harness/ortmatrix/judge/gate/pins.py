"""Version ranges that admit only minor releases which were measured and work."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby, pairwise

from packaging.version import Version

from ortmatrix.evidence.deployment import package_named
from ortmatrix.evidence.session import DEFAULT_SESSION
from ortmatrix.evidence.versions import minor_of, needs_numpy_1, release_order
from ortmatrix.judge.gate.needs import is_proven
from ortmatrix.judge.judgement import Judgement, Row, Series

# Each measured release, ascending, and whether it is admitted.
Admitted = Mapping[str, bool]
_MOST_UNTESTED_HOLES = 2


def admitted(rows: Iterable[Row], judgement: Judgement[Row]) -> dict[str, bool]:
    by_version = defaultdict(list)
    for row in sorted(rows, key=lambda row: release_order(row.version)):
        # A pin for pip stands for the whole package, and an engine row tested only its core.
        is_partial = row.mode == "engine" and row.deployment.package.ecosystem == "pypi"
        if row.verdict != "unavailable" and not is_partial:
            by_version[row.version.partition("+")[0]].append(row)
    return {v: all(is_proven(row, judgement) for row in own) for v, own in by_version.items()}


def requirement(
    package: str, rows: Iterable[Row], judgement: Judgement[Row], newest: Mapping[str, str]
) -> str | None:
    return requirement_for(package, admitted(rows, judgement), newest.get(package))


def shared_pins(
    judgements: Sequence[Judgement[Row]], newest: Mapping[str, str]
) -> dict[Series, str | None]:
    """Return, for each series, the pin that suits every model that was measured in it."""
    by_series: defaultdict[Series, list[Admitted]] = defaultdict(list)
    for judgement in judgements:
        for series, rows in groupby(judgement.runtimes, judgement.series_of):
            # One installed release serves models that each have their own session.
            by_series[series._replace(session=DEFAULT_SESSION)].append(admitted(rows, judgement))
    pins = {}
    for series, models in by_series.items():
        versions = sorted({version for works in models for version in works}, key=release_order)
        shared = {version: all(works.get(version) for works in models) for version in versions}
        pins[series] = requirement_for(series.package, shared, newest.get(series.package))
    return pins


def requirement_for(package: str, works: Admitted, newest: str | None) -> str | None:
    """Return the line to copy, in the syntax of the package's own ecosystem."""
    if package_named(package).ecosystem == "npm":
        versions = npm_range(works, newest)
        return versions and f'"{package}": "{versions}"'
    versions = specifier(works, newest)
    return versions and package + versions


def beside(pin: str | None) -> str | None:
    """Return what has to be pinned with a Python package's requirement."""
    lowest = re.match(r"[\w-]+>=([\w.]+)", pin or "")
    return "numpy<2" if lowest and needs_numpy_1(lowest[1]) else None


def untested_holes(pin: str, tested: Collection[tuple[int, int]]) -> list[tuple[int, int]]:
    holes = map(minor_of, re.findall(r"!=(\d+\.\d+)\.\*", pin))
    return [hole for hole in holes if hole not in tested]


def newest_stretch(pin: str, tested: Collection[tuple[int, int]]) -> str:
    """Cut a pin to its newest releases, where it would list many that were merely not tested."""
    name, _, clauses = pin.partition(">=")
    if len(untested := untested_holes(pin, tested)) <= _MOST_UNTESTED_HOLES:
        return pin
    major, minor = untested[-1]
    rest = clauses.partition(f"!={major}.{minor}.*")[2]
    while rest.startswith(hole := f",!={major}.{minor + 1}.*"):
        minor, rest = minor + 1, rest.removeprefix(hole)
    return f"{name}>={major}.{minor + 1}{rest}"


def specifier(works: Admitted, newest: str | None) -> str | None:
    """Write the version range of a Python package.

    `newest` is the newest release that is known to exist.
    """
    good = [release_order(version) for version in works if works[version]]
    if not good:
        return None
    first, last = good[0], good[-1]
    bad = [release_order(version) for version in works if not works[version]]

    def shares_minor(version: Version, others: Iterable[Version]) -> bool:
        return any(other.release[:2] == version.release[:2] for other in others)

    exact = first.is_prerelease or shares_minor(first, (v for v in bad if v < first))
    clauses = [f">={first}" if exact else f">={first.major}.{first.minor}"]
    for older, newer in pairwise(good):
        between = [version for version in bad if older < version < newer]
        clauses += [f"!={version}" for version in between if shares_minor(version, [older])]
        clauses += [f"!={older.major}.{n}.*" for n in range(older.minor + 1, newer.minor)]
        clauses += [f"!={version}" for version in between if shares_minor(version, [newer])]
    later = [version for version in bad if version > last]
    if shares_minor(last, later):
        clauses.append(f"<={last}")
    elif later or not _is_newest(last, newest):
        clauses.append(f"<{last.major}.{last.minor + 1}")
    return ",".join(dict.fromkeys(clauses))


def npm_range(works: Admitted, newest: str | None) -> str | None:
    stable = [version for version in works if "-" not in version]
    runs: list[list[str]] = []
    for is_admitted, group in groupby(stable, works.__getitem__):
        versions = list(group) if is_admitted else []
        for before, version in zip([None, *versions], versions, strict=False):
            if before is None or minor_of(version)[1] - minor_of(before)[1] > 1:
                runs.append([])
            runs[-1].append(version)
    alternatives = []
    for first, last in ((run[0], run[-1]) for run in runs):
        is_open = last == stable[-1] and _is_newest(release_order(last), newest)
        closed = first if first == last else f">={first} <={last}"
        alternatives.append(f">={first}" if is_open else closed)
    # A range admits a dated build only by name.
    alternatives += [version for version in works if "-" in version and works[version]]
    return " || ".join(alternatives) or None


def _is_newest(version: Version, newest: str | None) -> bool:
    return newest is not None and version >= release_order(newest)
