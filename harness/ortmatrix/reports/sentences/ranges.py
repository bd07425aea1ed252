"""Releases, written as ranges."""

import re
from collections.abc import Iterable, Sequence

from ortmatrix.evidence.deployment import ASYNCIFY, Deployment, from_id
from ortmatrix.evidence.versions import minor_of
from ortmatrix.reports.matrix.row import RuntimeResult


def release_name(row: RuntimeResult) -> str:
    name = row.version if row.is_a_release else f"{row.deployment.release} ({row.version})"
    name = row.id if row.deployment.package == ASYNCIFY else name
    return f"{name} on {row.cpu}" if row.cpu else name


def releases_of(rows: Iterable[RuntimeResult]) -> str:
    return _ranges([(row.deployment, release_name(row)) for row in rows])


def ids_folded(ids: Sequence[str]) -> str:
    return _ranges([(from_id(name), name) for name in ids])


def _ranges(named: Sequence[tuple[Deployment, str]]) -> str:
    """Write releases as ranges. A range has no unmeasured minor between its ends."""
    runs: list[list[tuple[Deployment, str]]] = []
    for one in named:
        if runs and _is_next(runs[-1][-1][0], one[0]):
            runs[-1].append(one)
        else:
            runs.append([one])
    return ", ".join(" - ".join(_ends([name for _, name in run])) for run in runs)


def _ends(names: list[str]) -> list[str]:
    """Return the first and the last name, with the CPU only on the last."""
    return [re.split("@| on ", names[0])[0], names[-1]] if len(names) > 1 else names


def _is_next(one: Deployment, later: Deployment) -> bool:
    (major, minor), (_, next_minor) = (minor_of(d.release.rpartition(":")[2]) for d in (one, later))
    is_alike = (one.package, one.cpu) == (later.package, later.cpu)
    return is_alike and major > 0 and next_minor - minor in (0, 1)
