"""The first words of an answer: does it work where it will be deployed?"""

from ortmatrix.judge.costs import cheaper_release
from ortmatrix.judge.gate.needs import needed_rows
from ortmatrix.judge.kinds import EvidenceLevel
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline.extent import open_gaps
from ortmatrix.reports.outline.figures import worry
from ortmatrix.reports.outline.problems import failures_text
from ortmatrix.reports.sentences.disputes import SETTLE_IT, SETTLE_IT_IN_A_PROGRAM, dispute_text
from ortmatrix.reports.sentences.ranges import releases_of
from ortmatrix.reports.sentences.remedies import is_the_model_at_fault
from ortmatrix.reports.sentences.targets import open_cautions
from ortmatrix.wording import count, every, figure, listing, statement

_CLAIMS: dict[EvidenceLevel, str] = {
    "agrees": "{} works on {}",
    "runs": "Not verified: {} runs on {}, but its outputs could not all be compared",
    "loads": "Not verified: {} loads on {}, but it never ran",
}


def headline(matrix: Matrix) -> list[str]:
    """Return the answer, then what a reader should know with it."""
    words = _on_targets(matrix)
    if dispute := dispute_text(matrix):
        return [dispute, *words, SETTLE_IT_IN_A_PROGRAM if matrix.command else SETTLE_IT]
    failing = [row for row in matrix.runtimes if row.fails]
    if failing and all(is_the_model_at_fault(row, matrix) for row in failing):
        return [
            *words,
            "The model's outputs are too far from your expected values.",
            "That is so on every runtime tested, so suspect the export, not onnxruntime.",
        ]
    facts = [_on_runtimes(matrix)]
    if failing:
        facts.append(f"It {failures_text(failing, matrix)}.")
    # Where a target fails, how it fails matters more than how many other runtimes work.
    words += facts[::-1] if matrix.targets and matrix.exit_code else facts
    unavailable = sum(row.verdict == "unavailable" for row in matrix.runtimes)
    if 0 < unavailable < len(matrix.runtimes):
        words.append(f"{unavailable} more could not be tested here.")
    if (doubts := _doubts(matrix)) and not any(doubts in text for text in words):
        words.append(f"But {doubts}: see below.")
    return words + _on_speed(matrix)


def _on_targets(matrix: Matrix) -> list[str]:
    if not matrix.targets:
        return []
    if missed := [target.name for target in matrix.targets if target.status == "not_met"]:
        return [f"Not ready for {listing(missed, 3)}."]
    if doubtful := [target.name for target in matrix.targets if not target.met]:
        return [f"Could not tell whether it works for {listing(doubtful, 3)}."]
    names = listing((target.name for target in matrix.targets), 3)
    if any(row.verdict == "unverified" for row in needed_rows(matrix)):
        return [f"Not verified for {names}: its outputs were not all compared."]
    if matrix.exit_code:
        return [f"It works for {names}, but does not pass --strict."]
    if worry(matrix):
        return [f"It runs for {names}, but its outputs are far from the baseline."]
    doubts = _doubts(matrix)
    return [f"It works for {names}, but {doubts}." if doubts else f"Ready for {names}."]


def _doubts(matrix: Matrix) -> str:
    rows = [row for row in needed_rows(matrix) if row.works]
    holds = {
        "part of it was not tested": any(open_gaps(row) for row in rows if row.verdict == "ok"),
        "there is a caution": any(open_cautions(row, matrix) for row in rows),
    }
    return ", and ".join(words for words, does in holds.items() if does)


def _on_runtimes(matrix: Matrix) -> str:
    tested = [row for row in matrix.runtimes if row.verdict != "unavailable"]
    if not tested:
        return "No runtime could be tested here."
    levels = [row.evidence for row in tested if row.works]
    subject = "your program" if matrix.command else "it"
    of_all = f"{count(len(tested), 'runtime')} tested"
    for level, claim in _CLAIMS.items():
        if number := levels.count(level):
            is_all = number == len(tested)
            share = f"{every(number, 'runtime')} tested" if is_all else f"{number} of {of_all}"
            text = claim.format(subject, share if tested[1:] else "the one runtime tested")
            if others := len(levels) - number:
                text += f", and is unverified on {others}"
            return statement(text)
    where = f"any of the {of_all}" if tested[1:] else "the one runtime tested"
    return f"{subject.capitalize()} does not work on {where}."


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
