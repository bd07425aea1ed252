"""Results that a team knows of and has accepted."""

from dataclasses import dataclass, replace

from ortmatrix.reports.matrix.matrix import Acceptance, Matrix
from ortmatrix.reports.matrix.row import Caution, Difference, RuntimeResult

_DIFFERS = frozenset({"output_differs"})
_CAUSES = {"error": "run_error", "crash": "crash", "timeout": "timeout"}


@dataclass(frozen=True)
class _Flaw:
    """One thing that is wrong with a row, by each name that an entry may give it."""

    causes: frozenset[str]
    output: str | None = None
    # Relative L2, if that is what is wrong.
    size: float | None = None
    # In a program.
    model: str | None = None


def accepted_reason(row: RuntimeResult, matrix: Matrix) -> str | None:
    """Return the entries' reasons, if they excuse all its failures, or else all its cautions."""
    flaws = _failures(row) or [_flaw_of(caution) for caution in row.cautions]
    excusing = [_excusing(flaw, row, matrix) for flaw in flaws]
    if not flaws or not all(excusing):
        return None
    return " ".join(dict.fromkeys(entries[0].reason for entries in excusing))


def open_cautions(row: RuntimeResult, matrix: Matrix) -> list[Caution]:
    return [caution for caution in row.cautions if not _excusing(_flaw_of(caution), row, matrix)]


def used_entries(matrix: Matrix) -> set[Acceptance]:
    return {
        entry
        for row in matrix.runtimes
        for flaw in (*_failures(row), *map(_flaw_of, row.cautions))
        for entry in _excusing(flaw, row, matrix)
    }


def unused_entries(matrix: Matrix) -> list[Acceptance]:
    """Return the entries that name a measured runtime, and excuse nothing in any model."""
    # A row that was not run cannot show that a fault at run time is gone.
    rows = [row for row in matrix.runtimes if row.fails or row.evidence in ("runs", "agrees")]
    used = used_entries(matrix)
    unused = (entry for entry in matrix.accept if not (entry.serves_others or entry in used))
    return [e for e in unused if any(row.id in e.ids and _could_show(e, row) for row in rows)]


def _could_show(entry: Acceptance, row: RuntimeResult) -> bool:
    return entry.cause not in ("slower", "memory", "leak") or row.cost is not None


def _flaw_of(caution: Caution) -> _Flaw:
    return _Flaw(frozenset({caution.kind}), caution.output, caution.size, caution.model)


def _failures(row: RuntimeResult) -> list[_Flaw]:
    if not row.fails:
        return []
    if row.calls is not None:
        return _failures_of_program(row)
    causes = frozenset(finding.cause for finding in row.findings)
    # A race in one output says nothing of another that is wrong every time.
    has_race = "unstable" in causes and any(d.is_unsteady for d in row.differences)

    def of_output(d: Difference) -> _Flaw:
        is_steady = has_race and not d.is_unsteady
        own = causes if row.verdict == "differs" and not is_steady else _DIFFERS
        return _Flaw(own, d.output, d.size if d.kind == "values" else None)

    differing = [of_output(d) for d in row.differences if d.is_fault]
    if row.verdict == "differs" and differing:
        return differing
    # It can fail on one sample, crash on another and differ on a third.
    others = (_Flaw(frozenset({_CAUSES[status]})) for status in row.run_failures[1:])
    return [_Flaw(causes), *others, *differing]


def _failures_of_program(row: RuntimeResult) -> list[_Flaw]:
    parts = row.parts.items()
    flaws = [replace(flaw, model=name) for name, part in parts for flaw in _failures(part)]
    own = (finding for finding in row.findings if finding.model is None)
    model = row.first.model if row.first else None
    return flaws + [_Flaw(frozenset({finding.cause}), model=model) for finding in own]


def _excusing(flaw: _Flaw, row: RuntimeResult, matrix: Matrix) -> list[Acceptance]:
    return [
        entry
        for entry in matrix.accept
        if row.id in entry.ids
        and entry.cause in (None, *flaw.causes)
        and (entry.models is None or flaw.model in entry.models)
        and entry.output in (None, flaw.output)
        and (entry.up_to is None or (flaw.size is not None and flaw.size <= entry.up_to))
    ]
