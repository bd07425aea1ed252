"""Dockerfiles, CMake files and shell scripts, where they name one release outright."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice, product
from pathlib import Path

from packaging.utils import canonicalize_name

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.files import Installed, uncertain
from ortmatrix.targets.files.mentions import without_comments
from ortmatrix.targets.files.reading import read_text, understood
from ortmatrix.targets.files.requirements import is_measurable

_SETTINGS = (
    re.compile(r"""(?:^|[\s;])(\w+)=["']?([^\s"';&]+)"""),
    re.compile(r"""(?im)^\s*(?:ENV\s+|set\s*\(\s*)(\w+)\s+["']?([^\s"')=]+)"""),
    re.compile(r"\$\{(\w+):?[-=]([^}]+)\}"),
)
_VARIABLE = re.compile(r"(\$\{\w+(?::?[-=][^}]*)?\}|\$\w+)")
_TRITON = re.compile(r"tritonserver:(\d\d\.\d\d)")
_REQUIREMENT = re.compile(r"(onnxruntime[\w-]*)==(\d+\.\d+\.\d+)$", re.IGNORECASE)
_ARCHIVE = re.compile(r"microsoft/onnxruntime/releases/download/v(\d+\.\d+\.\d+)(?:/(.*))?", re.I)
# A line with none of these only builds against, copies or names what was fetched elsewhere.
_FETCHES = re.compile(
    r"(?i)(?<!un)install\b(?!\s*\()|\b(?:wget|curl|git_repository|clone|from|add)\s|://|=="
)
_NOTE = "The wheel of the same release stands in for the archive."
_MOST_DEPTH = 5


def read_script(path: Path, _: Catalogue) -> Iterator[Installed]:
    code = re.sub(r"\\[ \t]*\n", " ", without_comments(read_text(path), ""))
    values = defaultdict(set)
    for name, value in (pair for pattern in _SETTINGS for pair in pattern.findall(code)):
        values[name].add(value)
    for command in re.split(r"\n|&&|;|\|", code):
        words = re.findall(r"""[^\s"'()]+""", command)
        if not _FETCHES.search(command) and not _TRITON.search(command):
            understood(command)
            continue
        for word in words:
            spellings = _expanded(word, values, _MOST_DEPTH)
            found = [one for text in spellings if (one := _named_by(text))]
            if found and len(found) < len(spellings):
                raise uncertain(path, f"'{word}' is not always one fixed release", "")
            # An archive's local name, or a folder, fetches nothing itself.
            if found or (re.search(r"^[/.$]|\.(tgz|zip|gz)$", word) and "://" not in word):
                understood(word)
            yield from found


def _expanded(word: str, values: Mapping[str, set[str]], depth: int) -> list[str]:
    """A variable can be set in several places, and each counts."""

    def choices(part: str) -> list[str]:
        name = re.match(r"\$\{?(\w+)", part) if depth and _VARIABLE.fullmatch(part) else None
        own = (
            [v for v in sorted(values.get(name[1], ())) if not re.match(rf"\$\{{?{name[1]}\b", v)]
            if name
            else []
        )
        return [text for value in own for text in _expanded(value, values, depth - 1)] or [part]

    return ["".join(parts) for parts in islice(product(*map(choices, _VARIABLE.split(word))), 200)]


def _named_by(word: str) -> Installed | None:
    if image := _TRITON.search(word):
        return Installed("triton", (image[1],))
    if archive := _ARCHIVE.search(word):
        is_gpu = re.search("gpu|cuda", archive[2] or "")
        return Installed("onnxruntime-gpu" if is_gpu else "onnxruntime", (archive[1],), _NOTE)
    wanted = _REQUIREMENT.match(word)
    if wanted and is_measurable(wanted[1]):
        return Installed(canonicalize_name(wanted[1]), (wanted[2],))
    return None
