"""Results that a team knows of and has accepted."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortmatrix.results.matrix import Acceptance, Caution, Matrix, RuntimeResult


@dataclass(frozen=True)
class _Flaw:
    """One thing that is wrong with a row, by each name that an entry may give it."""

    causes: frozenset[str]
    output: str | None = None


def accepted_reason(row: RuntimeResult, matrix: Matrix) -> str | None:
    """The entries' reasons, if they excuse all that makes it fail, or else all its cautions."""
    flaws = _failures(row, matrix) or list(map(_flaw_of, row.cautions))
    excusing = [_excusing(flaw, row, matrix) for flaw in flaws]
    if not flaws or not all(excusing):
        return None
    return " ".join(dict.fromkeys(entries[0].reason for entries in excusing))


def open_cautions(row: RuntimeResult, matrix: Matrix) -> list[Caution]:
    return [caution for caution in row.cautions if not _excusing(_flaw_of(caution), row, matrix)]


def idle_entries(matrices: Sequence[Matrix]) -> set[Acceptance]:
    """Those that name a runtime which was measured, and excuse nothing in any of the models."""
    tried, used = set(), set()
    for matrix in matrices:
        for row in matrix.runtimes:
            # A row that was not run cannot show that a fault at run time is gone.
            if row.fails or row.evidence in ("runs", "agrees"):
                tried |= {e for e in matrix.accept if row.id in e.ids and _could_show(e, row)}
            for flaw in (*_failures(row, matrix), *map(_flaw_of, row.cautions)):
                used.update(_excusing(flaw, row, matrix))
    return tried - used


def _could_show(entry: Acceptance, row: RuntimeResult) -> bool:
    return entry.cause not in ("slower", "memory") or row.cost is not None


def _flaw_of(caution: Caution) -> _Flaw:
    return _Flaw(frozenset({caution.kind}))


def _failures(row: RuntimeResult, matrix: Matrix) -> list[_Flaw]:
    if not row.fails:
        return []
    causes = frozenset(finding.cause for finding in row.findings)
    tolerance = matrix.measurement_of(row).tolerance or 0
    outputs = [d.output for d in row.differences if d.is_fault(tolerance)]
    if row.verdict == "differs" and outputs:
        return [_Flaw(causes, output) for output in outputs]
    # It can fail on one sample and differ on another.
    return [_Flaw(causes), *(_Flaw(frozenset({"output_differs"}), name) for name in outputs)]


def _excusing(flaw: _Flaw, row: RuntimeResult, matrix: Matrix) -> list[Acceptance]:
    return [
        entry
        for entry in matrix.accept
        if row.id in entry.ids
        and entry.cause in (None, *flaw.causes)
        and entry.output in (None, flaw.output)
    ]
