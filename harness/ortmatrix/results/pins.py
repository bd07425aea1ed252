"""Version ranges that admit exactly the measured releases that work."""

import re
from collections.abc import Iterable
from itertools import groupby

from packaging.version import InvalidVersion, Version

from ortmatrix.results.matrix import RuntimeResult

NPM_PACKAGES = ("onnxruntime-web", "onnxruntime-node")


def release_order(version: str) -> Version:
    """Orders PyPI's and npm's versions alike; text that is no version sorts first."""
    # npm's dated builds, such as 1.22.0-dev.20250409-89f8206ba4, are not PEP 440.
    if dated := re.fullmatch(r"(\d+\.\d+\.\d+)-[a-zA-Z]\D*(\d*).*", version):
        return Version(f"{dated[1]}.dev{dated[2] or 0}")
    try:
        return Version(Version(version).public)
    except InvalidVersion:
        return Version("0")


def minor_of(version: str) -> tuple[int, int]:
    order = release_order(version)
    return order.major, order.minor


def _measured(rows: Iterable[RuntimeResult]) -> dict[str, bool]:
    """Each release, ascending, and whether it works everywhere that it was measured."""
    works: dict[str, bool] = {}
    for row in sorted(rows, key=lambda row: release_order(row.version)):
        if row.verdict != "unavailable":
            version = row.version.partition("+")[0]
            works[version] = works.get(version, True) and row.works
    return works


def specifier(rows: Iterable[RuntimeResult]) -> str | None:
    works = _measured(rows)
    good = [version for version in works if works[version]]
    if not good:
        return None
    first, last = release_order(good[0]), release_order(good[-1])
    good_minors = {minor_of(version) for version in good}
    bad = {release_order(version): minor_of(version) for version in works if not works[version]}

    def splits_minor(edge: Version, beyond: Iterable[Version]) -> bool:
        return any(bad[version] == (edge.major, edge.minor) for version in beyond)

    exact = first.is_prerelease or splits_minor(first, (v for v in bad if v < first))
    clauses = [f">={first}" if exact else f">={first.major}.{first.minor}"]
    for version, minor in bad.items():
        if first < version < last:
            clauses.append(f"!={version}" if minor in good_minors else "!={}.{}.*".format(*minor))
    if later := [version for version in bad if version > last]:
        exact = splits_minor(last, later)
        clauses.append(f"<={last}" if exact else f"<{last.major}.{last.minor + 1}")
    return ",".join(dict.fromkeys(clauses))


def npm_range(rows: Iterable[RuntimeResult]) -> str | None:
    works = _measured(rows)
    stable = [version for version in works if "-" not in version]
    alternatives = []
    for run_works, run in groupby(stable, works.__getitem__):
        versions = list(run)
        if run_works:
            upper = "" if versions[-1] == stable[-1] else f" <={versions[-1]}"
            alternatives.append(f">={versions[0]}{upper}")
    # A range admits a dated build only by name.
    alternatives += [version for version in works if "-" in version and works[version]]
    return " || ".join(alternatives) or None


def requirement(package: str, rows: Iterable[RuntimeResult]) -> str | None:
    """The line to copy, in the syntax of the package's own ecosystem."""
    if package in NPM_PACKAGES:
        versions = npm_range(rows)
        return versions and f'"{package}": "{versions}"'
    versions = specifier(rows)
    return versions and package + versions
