"""Releases, written as ranges."""

import re
from collections.abc import Iterable, Sequence

from packaging.version import Version

from ortmatrix.evidence.deployment import ASYNCIFY, Deployment, from_id
from ortmatrix.evidence.versions import release_order
from ortmatrix.reports.matrix.row import RuntimeResult


def release_name(row: RuntimeResult) -> str:
    name = row.version if row.is_a_release else f"{row.deployment.release} ({row.version})"
    name = row.id if row.deployment.package == ASYNCIFY else name
    return f"{name} on {row.cpu}" if row.cpu else name


def releases_of(rows: Iterable[RuntimeResult], among: Iterable[RuntimeResult] = ()) -> str:
    """Write rows as ranges. No range spans one of the rows `among` which they are."""
    named = [(row.deployment, release_name(row)) for row in rows]
    return _ranges(named, [row.deployment for row in among])


def ids_folded(ids: Sequence[str], among: Iterable[str] = ()) -> str:
    return _ranges([(from_id(name), name) for name in ids], list(map(from_id, among)))


def _ranges(named: Sequence[tuple[Deployment, str]], among: Sequence[Deployment]) -> str:
    runs: list[list[tuple[Deployment, str]]] = []
    for one in named:
        if runs and _is_next(runs[-1][-1][0], one[0], among):
            runs[-1].append(one)
        else:
            runs.append([one])
    return ", ".join(" - ".join(_ends([name for _, name in run])) for run in runs)


def _ends(names: list[str]) -> list[str]:
    """Return the first and the last name, with the CPU only on the last."""
    return [re.split("@| on ", names[0])[0], names[-1]] if len(names) > 1 else names


def _is_next(one: Deployment, later: Deployment, among: Sequence[Deployment]) -> bool:
    """Whether no other minor, and none of `among`, lies between two releases of one package."""

    def version(deployment: Deployment) -> Version:
        return release_order(deployment.release.rpartition(":")[2])

    first, last, place = version(one), version(later), (one.package, one.cpu)
    if (
        place != (later.package, later.cpu)
        or not first.major
        or last.minor - first.minor not in (0, 1)
    ):
        return False
    return not any((d.package, d.cpu) == place and first < version(d) < last for d in among)
