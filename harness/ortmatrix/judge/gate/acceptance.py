"""Results that a team knows of and has accepted."""

from ortmatrix.judge.criteria import Acceptance
from ortmatrix.judge.judgement import Caution, Fault, Judgement, Row


def accepted_reason(row: Row, judgement: Judgement[Row]) -> str | None:
    """Return the entries' reasons, if they excuse all its faults, or else all its cautions."""
    flaws = row.faults or row.cautions
    excusing = [_excusing(flaw, row, judgement) for flaw in flaws]
    if not flaws or not all(excusing):
        return None
    return " ".join(dict.fromkeys(entries[0].reason for entries in excusing))


def is_open(flaw: Fault | Caution, row: Row, judgement: Judgement[Row]) -> bool:
    """Whether no accept entry excuses it."""
    return not _excusing(flaw, row, judgement)


def has_open_caution(row: Row, judgement: Judgement[Row]) -> bool:
    return any(is_open(caution, row, judgement) for caution in row.cautions)


def used_entries(judgement: Judgement[Row]) -> set[Acceptance]:
    return {
        entry
        for row in judgement.runtimes
        for flaw in _flaws_of(row)
        for entry in _excusing(flaw, row, judgement)
    }


def unused_entries(judgement: Judgement[Row]) -> list[Acceptance]:
    """Return the entries that name a measured runtime, and excuse nothing in any model."""
    # A row that was not run cannot show that a fault at run time is gone.
    rows = [row for row in judgement.runtimes if row.fails or row.evidence in ("runs", "agrees")]
    used = used_entries(judgement)
    unused = (entry for entry in judgement.accept if not (entry.serves_others or entry in used))
    return [e for e in unused if any(row.id in e.ids and _could_show(e, row) for row in rows)]


def _could_show(entry: Acceptance, row: Row) -> bool:
    return entry.cause not in ("slower", "memory", "leak") or row.cost is not None


def _flaws_of(row: Row) -> list[Fault | Caution]:
    return [*row.faults, *row.cautions]


def _excusing(flaw: Fault | Caution, row: Row, judgement: Judgement[Row]) -> list[Acceptance]:
    names = flaw.causes if isinstance(flaw, Fault) else (flaw.kind,)
    return [
        entry
        for entry in judgement.accept
        if row.id in entry.ids
        and entry.cause in (None, *names)
        and (entry.models is None or flaw.model in entry.models)
        and entry.output in (None, flaw.output)
        and (entry.up_to is None or (flaw.size is not None and flaw.size <= entry.up_to))
    ]
