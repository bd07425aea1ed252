"""How numbers, lists and untrusted text read in messages."""

import difflib
import os
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

# GitHub Actions takes a line that starts with the first, or holds the second, for a command.
_WORKFLOW_COMMAND = re.compile(r"^(\s*:)(?=:)|(##)(?=\[)")


VERDICT_WORDS: dict[str, str] = {
    "ok": "ok",
    "unverified": "unverified",
    "differs": "DIFFERS",
    "run_failed": "won't run",
    "load_failed": "won't load",
    "unavailable": "unavailable",
}


def printable(text: str) -> str:
    """Make one line of a text, which can neither move the cursor nor give a log a command."""
    flat = text.replace("\r\n", " ").replace("\n", " ").replace("\t", " ")
    if not flat.isprintable():
        flat = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in flat)
    return without_commands(flat)


def without_commands(line: str) -> str:
    return _WORKFLOW_COMMAND.sub(r"\g<0>\\", line)


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def every(number: int, noun: str) -> str:
    return f"both {noun}s" if number == 2 else f"all {count(number, noun)}"


def listing(items: Iterable[str], most: int = 6) -> str:
    names = list(items)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def as_list(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def spans(numbers: Sequence[int]) -> str:
    """Write [7, 8, 9, 13] as "7-9, 13"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ", ".join(f"{r[0]}-{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs) or "none"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    """Give two digits, and all of them from 100% on."""
    return f"{figure(100 * share if share >= 1 else float(f'{100 * share:.2g}'))}%"


def byte_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:,.1f} GB"


def sentence(text: str) -> str:
    return text if not text or text.endswith((".", "?")) else text + "."


def statement(text: str) -> str:
    """Make a sentence. A name that opens it, such as a file's, stays as it is spelt."""
    is_a_word = re.match(r"(?!onnx|ortmatrix|pip |npm )[a-z]+(?:['-][a-z]+)*(?:[ ,:;]|\.?$)", text)
    return sentence(text[:1].upper() + text[1:] if is_a_word else text)


def did_you_mean(word: str, known: Iterable[str], ending: str = "") -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f"Did you mean '{by_lower[close[0]]}{ending}'? " if close else ""


def domain_name(domain: str) -> str:
    return domain or "ai.onnx"


def command_line(words: Iterable[str]) -> str:
    """Quote the words as this machine's shell would need them typed."""
    return " ".join(map(quoted_for_windows if os.name == "nt" else _quoted, words))


def quoted_for_windows(word: str) -> str:
    """Quote a word for cmd, which also acts on > and |. list2cmdline quotes only for a program."""
    quoted = subprocess.list2cmdline([word])
    return f'"{quoted}"' if quoted == word and re.search(r"[<>|&^(),;@]", word) else quoted


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # bash, zsh and POSIX 2024 read these escapes; the character itself cannot be shown.
    plain = (c if c.isprintable() and c not in "'\\" else _escape(c) for c in word)
    return f"$'{''.join(plain)}'"


def _escape(character: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogateescape"))


def path_argument(path: str) -> str:
    """Write a path so that no command can take it for a flag."""
    return os.path.join(".", path) if path.startswith("-") else path


def shape_text(dims: Sequence[int | str | None] | None) -> str:
    if dims is None:
        return "any shape"
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in dims) + "]"


def command_words(command: str) -> list[str]:
    """Split a command line where a line may break: not inside quotes."""
    return re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command)


def shapes_text(shapes: Mapping[str, Sequence[int]]) -> str:
    """Write the shapes of several inputs. Those of one shape are named together."""
    names = defaultdict(list)
    for name, shape in shapes.items():
        names[tuple(shape)].append(f"'{name}'")
    groups = [
        f"{listing(own, 3)} {shape_text(shape) if shape else '(a scalar)'}"
        for shape, own in names.items()
    ]
    return listing(groups, 4)


def duration(seconds: float) -> str:
    if seconds < 90:
        return count(max(1, round(seconds)), "second")
    return count(round(seconds / 60), "minute")
