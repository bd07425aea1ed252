"""Putting untrusted text into Markdown so that it stays text."""

import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from ortmatrix.wording import printable, without_commands

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# An underscore inside a word is plain text. The last two would become links on GitHub.
_ACTIVE = re.compile(r"[\\`*\[\]|~#$@<>&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_STARTS_BLOCK = re.compile(r"^(\s*\d*)([-+=]|(?<=\d)[.)])(?=[\s=-]|$)")


def escaped(text: str) -> str:
    return _ACTIVE.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), printable(text))


def code(text: str) -> str:
    """Mark our own text as code. Text that could leave the span is escaped instead."""
    is_safe = not re.search(r"[`\n]|<[A-Za-z/!]", text)
    return f"`{printable(text)}`" if is_safe else escaped(text)


def with_code(text: str) -> str:
    """Escape our own text, in which backticks mark commands."""
    pieces = text.split("`")
    return "".join(code(p) if number % 2 else escaped(p) for number, p in enumerate(pieces))


def code_block(*lines: str) -> str:
    text = "\n".join(map(printable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def paragraph(markdown: str, bullet: str = "") -> str:
    """Set escaped Markdown on one line, since a pull request's comment shows each line break."""
    return bullet + without_commands(_STARTS_BLOCK.sub(r"\1\\\2", markdown.strip()))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(paragraph(item, "- ") for item in items)


def pipe_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[escaped(cell) for cell in row] for row in rows]
    return tabulate(cells, list(map(escaped, headers)), tablefmt="github", disable_numparse=True)
