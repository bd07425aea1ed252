"""What goes wrong. Each cause is said once, with all the releases and targets that it touches."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ortmatrix.evidence.symptom import HEADER_CAUSES
from ortmatrix.judge.gate.needs import rows_of
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.series import SeriesView, Span, where
from ortmatrix.reports.sentences.remedies import with_remedy
from ortmatrix.reports.sentences.targets import hidden_by, how_it_fails
from ortmatrix.wording import listing, percent, sentence, statement

Key = TypeVar("Key", bound=Hashable)
# These have a gap that says more, and what to do about it.
_TOLD_BY_A_GAP = ("not_compared", "out_of_time", "baseline_crashed")


@dataclass(frozen=True)
class Problem:
    name: str
    rows: tuple[RuntimeResult, ...]
    # What happens, and where.
    what: str
    causes: list[str]
    # Those that it touches, where the scan has several.
    targets: list[str]
    # Each says whom it is for, where there are several.
    remedies: list[str]


def problems_in(matrix: Matrix) -> list[Problem]:
    groups = _grouped((row for row in matrix.runtimes if not row.works), _cause_of).values()
    return [
        Problem(
            name=f"Problem {number}" if len(groups) > 1 else "Problem",
            rows=tuple(rows),
            what=_what(rows, matrix),
            causes=_causes(rows, matrix),
            targets=[
                t.name for t in matrix.targets if matrix.targets[1:] and _among(rows, t, matrix)
            ],
            remedies=_remedies(rows, matrix),
        )
        for number, rows in enumerate(groups, 1)
    ]


def _what(rows: Sequence[RuntimeResult], matrix: Matrix) -> str:
    return f"It {failures_text(rows, matrix)}."


def failures_text(rows: Iterable[RuntimeResult], matrix: Matrix) -> str:
    """Say how these rows fail, as in "won't load on 1.16.3, and hangs on 1.26.0"."""
    kinds = _grouped(rows, how_it_fails)
    return ", and ".join(f"{verb} on {where(own, matrix)}" for verb, own in kinds.items())


def pointer_to(rows: Iterable[RuntimeResult], problems: Sequence[Problem]) -> str:
    wanted = set(map(id, rows))
    names = [one.name.lower() for one in problems if not wanted.isdisjoint(map(id, one.rows))]
    return "see " + (listing(names) if problems[1:] else "below") if names else ""


def verdict_spans(series: SeriesView, problems: Sequence[Problem]) -> list[tuple[Span, str]]:
    """Fold a series into the lines of its table, each with its note."""

    def note(row: RuntimeResult) -> str:
        if not row.works:
            return ("accepted; " if row.accepted else "") + pointer_to([row], problems)
        if row.reason_kind in _TOLD_BY_A_GAP and row.gaps:
            return "see Untested, below"
        if row.verdict == "ok" and row.calls is not None:
            return ""
        size = next((d.size for d in row.differences if d.kind == "values"), None)
        is_apart = row.output_group and size and not row.reason
        return (
            f"{percent(size or 0)} from the baseline, which is allowed" if is_apart else row.reason
        )

    # Releases that pass, and differ from each other, keep lines of their own.
    spans = series.folded(lambda r: (r.verdict, note(r), r.works and r.output_group))
    return [(span, note(span.first)) for span in spans]


def _grouped(
    rows: Iterable[RuntimeResult], key: Callable[[RuntimeResult], Key]
) -> dict[Key, list[RuntimeResult]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _cause_of(row: RuntimeResult) -> Hashable:
    if row.findings and (cure := row.main_finding.session):
        return row.verdict, str(cure)
    return _symptom_of(row)


def _symptom_of(row: RuntimeResult) -> Hashable:
    faults = frozenset((f.reason, f.causes, f.op, f.model) for f in row.faults)
    obstacles = tuple(finding.cause for finding in row.findings if not row.faults)
    return row.verdict, row.load.status, row.run.status, faults, obstacles


def _summary(row: RuntimeResult) -> str:
    # A program's reason tells its whole story, of which each finding has a part.
    findings = row.findings if row.calls is None else ()
    return " ".join(finding.summary for finding in findings) or statement(row.reason)


def _causes(rows: Sequence[RuntimeResult], matrix: Matrix) -> list[str]:
    """Word each symptom as its newest release has it. Each ceiling and obstacle is named."""
    is_each_named = not rows[0].faults or rows[0].faults[0].causes[0] in HEADER_CAUSES
    symptoms = _grouped(rows, _summary if is_each_named else _symptom_of).values()
    lines = []
    for own in symptoms:
        text = _summary(own[-1])
        alike = [row for row in own if _summary(row) == text]
        lines.append(f"On {where(alike, matrix)}: {text}" if len(alike) < len(rows) else text)
    return lines


def _among(
    rows: Sequence[RuntimeResult], target: TargetResult, matrix: Matrix
) -> list[RuntimeResult]:
    needed = set(map(id, rows_of(target, matrix)))
    return [row for row in rows if id(row) in needed]


def _remedies(rows: Sequence[RuntimeResult], matrix: Matrix) -> list[str]:
    """Word the remedy for each target, since one may change its release and another may not."""

    def remedy(row: RuntimeResult, *targets: TargetResult) -> str:
        if row.accepted:
            return f"Accepted: {sentence(row.accepted)} {statement(hidden_by(row))}".strip()
        if targets and matrix.targets[1:] and row.findings:
            return with_remedy(row.main_finding, row, replace(matrix, targets=targets)).remedy
        return row.main_finding.remedy if row.findings else ""

    needs = [(target, row) for target in matrix.targets for row in _among(rows, target, matrix)]
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for target, row in needs:
        names[remedy(row, target)][target.name] = None
    whom = {text: f"For {listing(own)}" for text, own in names.items()}
    others = (row for row in rows if not any(row is needed for _, needed in needs))
    for text, own in _grouped(others, remedy).items():
        whom.setdefault(text, f"On {where(own, matrix)}")
    return [f"{who}: {text}" if len(whom) > 1 else text for text, who in whom.items() if text]
