"""Laying text out for a terminal: 80 columns, ASCII of our own, colour only as a help."""

import os
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence

from tabulate import tabulate

from ortmatrix.wording import printable, without_commands

WIDTH = 80
_LABEL_WIDTH = 10
_GAP = 2
_COMMAND = re.compile(r"`(?:ortmatrix|modelmeta) [^`]*`")
_COLOURS = {"good": "32", "doubt": "33", "bad": "1;31", "wrong": "1;35", "title": "1"}


def paint(text: str, role: str) -> str:
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    # Windows' old console prints escape codes as they are; its new terminal sets WT_SESSION.
    is_able = os.environ.get("TERM") != "dumb" and (os.name != "nt" or "WT_SESSION" in os.environ)
    return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if is_wanted and is_able else text


def wrapped(text: str, width: int = WIDTH, indent: str = "") -> list[str]:
    # Escaped here, so that a console that lacks a character does not make the line longer.
    encoding = sys.stdout.encoding or "utf-8"
    safe = printable(text).encode(encoding, "backslashreplace").decode(encoding)
    # A command stays on one line, however long, so that it can be pasted.
    commands = _COMMAND.findall(safe)
    safe = _COMMAND.sub(lambda found: found[0].replace(" ", "\0"), safe)
    lines = textwrap.wrap(
        safe, width - len(indent), break_on_hyphens=False, break_long_words=not commands
    )
    return [indent + without_commands(line.replace("\0", " ")) for line in lines]


def labelled(label: str, text: str) -> str:
    first, *rest = wrapped(text, indent=" " * _LABEL_WIDTH) or [""]
    return "\n".join([label.ljust(_LABEL_WIDTH) + first.lstrip(), *rest])


def to_copy(label: str, text: str) -> str:
    """Lay out a command, a pin or a path on one line, so that it can be pasted."""
    return label.ljust(_LABEL_WIDTH) + printable(text)


def table(
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    most: int = 20,
    colours: Mapping[str, str] | None = None,
) -> str:
    """Lay out a table in 80 columns.

    The last column takes the width that is left. A newline in a cell starts a new line. `colours`
    has the role of each word that can stand in the second column.
    """
    columns = list(zip(headers, *rows, strict=True))[:-1]
    widths = [min(most, max(len(printable(cell)) for cell in column)) for column in columns]
    widths = [
        max(width, len(header) + _GAP) for width, header in zip(widths, headers, strict=False)
    ]
    widths.append(WIDTH - sum(widths) - _GAP * len(widths))
    cells = [
        [
            "\n".join(line for part in cell.split("\n") for line in wrapped(part, width))
            for cell, width in zip(row, widths, strict=True)
        ]
        for row in rows
    ]
    for row in cells if colours else ():
        row[1] = paint(row[1], (colours or {})[row[1]])
    return tabulate(cells, headers if any(headers) else (), tablefmt="plain", disable_numparse=True)
