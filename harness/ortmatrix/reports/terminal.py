"""A matrix for the terminal. The answer comes last, where the eye rests."""

import re

from ortmatrix.reports import stories
from ortmatrix.reports.layout import labelled, paint, table, to_copy, wrapped
from ortmatrix.reports.next_step import next_step
from ortmatrix.results.matrix import Matrix
from ortmatrix.wording import printable

_ROLES = {"ok": "good", "unverified": "doubt", "unavailable": "doubt"}
_VERDICT_CELL = re.compile(
    rf"^(\S.*?  )({'|'.join(stories.VERDICT_WORDS.values())})(?=  |$)", re.MULTILINE
)


def render_terminal(matrix: Matrix, report: str | None = None) -> str:
    title = "\n".join(wrapped(f"{matrix.model.name}   {stories.header_text(matrix.model)}"))
    every = stories.series_in(matrix)
    blocks = [paint(title, "title"), *map(_verdicts, every), _sweeps(matrix, every)]
    lines = [labelled("Compared", text) for text in stories.comparisons_in(matrix)]
    lines += [labelled("Note", note) for note in stories.notes_in(matrix)]
    lines += [to_copy("Report", report)] if report else []
    for pin, words in stories.pin_lines(matrix):
        lines += [to_copy("Pin", pin)] if pin else []
        lines += [labelled("" if pin else "Pin", words)] if words else []
    for target in matrix.targets:
        status = stories.STATUS_WORDS[target.status]
        line = labelled("Target", f"{target.name}: {status}: {stories.target_text(target)}")
        lines.append(paint(line, "good" if target.met else "bad"))
    step = next_step(matrix)
    lines.append(to_copy("Next", step.command) if step.command else labelled("Next", step.words))
    return "\n\n".join(filter(None, [*blocks, "\n".join(lines)]))


def _verdicts(series: stories.Series) -> str:
    rows = []
    for story in series.stories():
        why = "\n".join(printable(text) for text in (story.why, story.remedy) if text)
        rows.append((story.releases, stories.VERDICT_WORDS[story.first.verdict], why))
    is_short = len(series.title) <= 20
    drawn = table([series.title if is_short else "release", "verdict", "why"], rows)
    drawn = _VERDICT_CELL.sub(lambda m: m[1] + paint(m[2], _ROLES.get(m[2], "bad")), drawn)
    return drawn if is_short else "\n".join([*wrapped(series.title), drawn])


def _sweeps(matrix: Matrix, every: list[stories.Series]) -> str:
    rows = [
        (f"{series.title} {releases}" if len(every) > 1 else releases, stamps)
        for series in every
        for releases, stamps in series.sweeps(matrix.model)
    ]
    if not rows:
        return ""
    drawn = table(["release", "opset stamps that open"], rows, most=44)
    return "\n".join([drawn, *wrapped(stories.STAMP_WARNING)])
