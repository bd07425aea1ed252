"""The first words of an answer: does it work where it will be deployed?"""

from collections.abc import Sequence

from ortmatrix.judge.costs import cheaper_release
from ortmatrix.judge.gate.needs import needed_rows
from ortmatrix.judge.gate.targets import is_barred_anyway
from ortmatrix.judge.kinds import EvidenceLevel
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline.extent import open_gaps
from ortmatrix.reports.outline.figures import worry
from ortmatrix.reports.outline.problems import failures_text
from ortmatrix.reports.outline.series import where
from ortmatrix.reports.sentences.disputes import SETTLE_IT, SETTLE_IT_IN_A_PROGRAM, dispute_text
from ortmatrix.reports.sentences.ranges import releases_of
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import count, every, figure, listing, sentence, statement

_CLAIMS: dict[EvidenceLevel, str] = {
    "agrees": "{} works on {}",
    "runs": "{} runs on {}, but its outputs could not all be compared",
    "loads": "{} loads on {}, but it never ran",
}
_ON_THE_ENGINE = "the models of {} run on {}, but that release's Python API was not tested"


def headline(matrix: Matrix) -> list[str]:
    """Return the answer, then what a reader should know with it."""
    if dispute := dispute_text(matrix):
        settle = SETTLE_IT_IN_A_PROGRAM if matrix.command else SETTLE_IT
        held = [target.name for target in matrix.targets if not target.met]
        standing = f"Without a trusted baseline, {listing(held, 3)} cannot be approved."
        return list(filter(None, (dispute, standing if held else _standing(matrix), settle)))
    needed = needed_rows(matrix)
    failing = [row for row in needed if row.fails and not row.accepted]
    is_lost = failing and (matrix.targets or not any(row.works for row in needed))
    fact = f"{subject_of(matrix)} {failures_text(failing, matrix)}" if is_lost else ""
    fact = fact or _on_runtimes(needed, matrix)
    standing = _standing(matrix)
    words = [
        f"{standing[:-1]}: {sentence(fact)}" if standing and fact else standing or statement(fact)
    ]
    if (met := [one.name for one in matrix.targets if one.met]) and len(met) < len(matrix.targets):
        words.append(f"The other {'targets are' if met[1:] else 'target is'} met: {listing(met)}.")
    unavailable = sum(row.verdict == "unavailable" for row in matrix.runtimes)
    if 0 < unavailable < len(matrix.runtimes):
        words.append(f"{unavailable} more could not be tested here.")
    if worry(matrix):
        words.append("But its outputs are far from the baseline's.")
    if doubts := _doubts(matrix):
        words.append(f"But {doubts}.")
    return words + _on_speed(matrix)


def subject_of(matrix: Matrix) -> str:
    return "your program" if matrix.command else matrix.model.name


def _standing(matrix: Matrix) -> str:
    """Say how the targets stand, if there are any."""
    if not matrix.targets:
        return ""
    if missed := [target.name for target in matrix.targets if target.status == "not_met"]:
        return f"Not ready for {listing(missed, 3)}."
    if doubtful := [target.name for target in matrix.targets if not target.met]:
        return f"Could not tell for {listing(doubtful, 3)}."
    names = listing((target.name for target in matrix.targets), 3)
    if any(row.verdict == "unverified" for row in needed_rows(matrix)):
        return f"Not verified for {names}."
    return f"Not ready for {names} under --strict." if matrix.exit_code else f"Passed for {names}."


def _doubts(matrix: Matrix) -> str:
    rows = [row for row in needed_rows(matrix) if row.works]
    holds = {
        "part of it was not tested": any(open_gaps(row) for row in rows if row.verdict == "ok"),
        "there is a caution": any(open_cautions(row, matrix) for row in rows),
    }
    return ", and ".join(words for words, does in holds.items() if does)


def _on_runtimes(rows: Sequence[RuntimeResult], matrix: Matrix) -> str:
    """Say where it works. Empty where the targets' own lines must tell."""
    tested = [row for row in rows if row.verdict != "unavailable"]
    if any(is_barred_anyway(target, matrix) for target in matrix.targets):
        return ""
    if not tested:
        return "" if matrix.targets else "no runtime could be tested here"
    levels = [row.evidence for row in tested if row.works]
    for level, claim in _CLAIMS.items():
        if number := levels.count(level):
            kinds = {row.reason_kind for row in tested if row.works and row.evidence == level}
            claim = _ON_THE_ENGINE if kinds == {"engine_only"} else claim
            text = claim.format(subject_of(matrix), _share(number, tested, matrix))
            others = len(levels) - number
            return f"{text}, and is unverified on {others}" if others else text
    return f"{subject_of(matrix)} has an accepted fault on {where(tested, matrix)}"


def _share(number: int, tested: Sequence[RuntimeResult], matrix: Matrix) -> str:
    is_one_series = len({(matrix.series_of(row), row.cpu) for row in tested}) == 1
    noun = "release" if is_one_series else "runtime"
    if number < len(tested):
        return f"{number} of {count(len(tested), noun)} tested"
    if not is_one_series:
        place = where(tested, matrix)
        return place if number <= 3 and len(place) <= 60 else f"{every(number, noun)} tested"
    # No range: it would speak for the patches within it that were not tested.
    if number <= 3:
        return listing(where([row], matrix) for row in tested)
    return f"{every(number, noun)} tested, from {tested[0].id} to {tested[-1].id}"


def _on_speed(matrix: Matrix) -> list[str]:
    slower = [
        (row, older) for row in matrix.runtimes if (older := cheaper_release(row, matrix, "run"))
    ]
    if not slower:
        return []
    (row, older), releases = slower[0], releases_of([row for row, _ in slower], matrix.runtimes)
    assert row.cost
    times = figure(row.cost.run_ms / older.cost.run_ms)
    return [f"It is {times} times as slow on {releases}: use {older.id} if speed matters."]
