"""Version ranges that admit only releases which were measured and work."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from packaging.version import Version

from ortmatrix.evidence.deployment import package_named
from ortmatrix.evidence.session import DEFAULT_SESSION
from ortmatrix.evidence.versions import needs_numpy_1, release_order
from ortmatrix.judge.gate.needs import is_proven
from ortmatrix.judge.judgement import Judgement, Row, Series

# Each measured release, ascending, and whether it is admitted.
Admitted = Mapping[str, bool]
# For each package, every release that is known to exist, ascending.
Releases = Mapping[str, Sequence[str]]


def admitted(rows: Iterable[Row], judgement: Judgement[Row]) -> dict[str, bool]:
    by_version = defaultdict(list)
    for row in sorted(rows, key=lambda row: release_order(row.version)):
        # A pin for pip stands for the whole package, and an engine row tested only its core.
        is_partial = row.mode == "engine" and row.deployment.package.ecosystem == "pypi"
        if row.verdict != "unavailable" and not is_partial:
            by_version[row.version.partition("+")[0]].append(row)
    return {v: all(is_proven(row, judgement) for row in own) for v, own in by_version.items()}


def requirement(
    package: str, rows: Iterable[Row], judgement: Judgement[Row], known: Releases
) -> str | None:
    return requirement_for(package, admitted(rows, judgement), known.get(package, ()))


def shared_pins(judgements: Sequence[Judgement[Row]], known: Releases) -> dict[Series, str | None]:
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
        pins[series] = requirement_for(series.package, shared, known.get(series.package, ()))
    return pins


def requirement_for(package: str, works: Admitted, known: Sequence[str]) -> str | None:
    """Return the line to copy, in the syntax of the package's own ecosystem."""
    if package_named(package).ecosystem == "npm":
        versions = npm_range(works, known)
        return versions and f'"{package}": "{versions}"'
    versions = specifier(works, known)
    return versions and package + versions


def beside(pin: str | None) -> str | None:
    """Return what has to be pinned with a Python package's requirement."""
    lowest = re.match(r"[\w-]+>=([\w.]+)", pin or "")
    return "numpy<2" if lowest and needs_numpy_1(lowest[1]) else None


def specifier(works: Admitted, known: Sequence[str]) -> str | None:
    """Write the version range of a Python package. Only past all known releases is it open."""
    good = sorted(release_order(version) for version in works if works[version])
    if not good:
        return None
    every = sorted({*map(release_order, (*works, *known))})
    first, last = good[0], good[-1]

    def patches_of(version: Version) -> list[Version]:
        return [other for other in every if other.release[:2] == version.release[:2]]

    is_whole_minor = first == patches_of(first)[0] and not first.is_prerelease
    clauses = [f">={first.major}.{first.minor}" if is_whole_minor else f">={first}"]
    for left_out in (one for one in every if first < one < last and one not in good):
        is_all_out = set(good).isdisjoint(patches_of(left_out))
        clauses.append(f"!={left_out.major}.{left_out.minor}.*" if is_all_out else f"!={left_out}")
    if last != patches_of(last)[-1]:
        clauses.append(f"<={last}")
    elif last != every[-1] or not known:
        clauses.append(f"<{last.major}.{last.minor + 1}")
    return ",".join(dict.fromkeys(clauses))


def npm_range(works: Admitted, known: Sequence[str]) -> str | None:
    every = sorted({one for one in (*works, *known) if "-" not in one}, key=release_order)
    alternatives = []
    for is_admitted, group in groupby(every, lambda version: works.get(version, False)):
        first, *others = group
        last = others[-1] if others else first
        if is_admitted and known and last == every[-1]:
            alternatives.append(f">={first}")
        elif is_admitted:
            alternatives.append(f">={first} <={last}" if others else first)
    # A range admits a dated build only by name.
    alternatives += [version for version in works if "-" in version and works[version]]
    return " || ".join(alternatives) or None
