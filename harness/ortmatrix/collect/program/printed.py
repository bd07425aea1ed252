"""What a run of a program printed."""

import locale
import os
import re
from contextlib import ExitStack
from itertools import takewhile, zip_longest
from pathlib import Path

from ortmatrix.collect.program.command import STREAMS
from ortmatrix.evidence.program_run import Ending
from ortmatrix.wording import clip

_TAIL_BYTES, _TAIL_LINES = 200_000, 12
# Characters to show before the first one that differs.
_LEAD = 30
# As Python and pytest print it: the class, and the first line of its message.
_EXCEPTION = re.compile(
    r"(?:E\s+)?(?:[\w.]+\.)?(\w*(?:Error|Exception)|(?<=_state\.)[A-Z]\w+)(?:: (.*)|$)"
)


def last_lines(logs: Path) -> list[str]:
    """Return the end of what a run printed, with its errors last."""
    return [line for name in STREAMS for line in _tail(logs / name)[-_TAIL_LINES:]]


def ending_of(logs: Path, exit_code: int | None) -> Ending:
    """Tell how a run ended: with the last exception that it printed, or else its last line."""
    if exit_code == 0:
        return Ending()
    lines = [line for name in STREAMS for line in _tail(logs / name)]
    raised = next(filter(None, map(_EXCEPTION.match, reversed(lines))), None)
    if raised:
        return Ending(exit_code, raised[1], raised[2] or "")
    return Ending(exit_code, message="".join(lines[-1:]).strip(" ="))


def first_other_line(logs: Path, baseline: Path, again: Path) -> tuple[str, str] | None:
    """Return the first line of output that differs, as the baseline and this run print it.

    A line that differs between the baseline's two runs, such as a time, does not count.
    """
    with ExitStack() as stack:
        files = [
            stack.enter_context(
                (one / STREAMS[0]).open(encoding=locale.getencoding(), errors="replace")
            )
            for one in (logs, baseline, again)
        ]
        for ours, theirs, repeated in zip_longest(*files, fillvalue=""):
            if ours and theirs and ours != theirs == repeated:
                alike = takewhile(lambda pair: pair[0] == pair[1], zip(ours, theirs, strict=False))
                start = max(0, len(list(alike)) - _LEAD)
                return _excerpt(theirs, start), _excerpt(ours, start)
    return None


def _excerpt(line: str, start: int) -> str:
    return ("..." if start else "") + clip(line[start:].strip(), 2 * _LEAD)


def _tail(path: Path) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = file.read().decode(locale.getencoding(), errors="replace")
    return [line for line in text.splitlines() if line.strip()]
