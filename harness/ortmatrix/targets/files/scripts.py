"""Dockerfiles, CMake files and shell scripts, where they name what they install outright.

That is a Triton image, a pip requirement, a wheel or one of Microsoft's release archives.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

from packaging.utils import canonicalize_name

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.files import Installed, uncertain, unmeasurable
from ortmatrix.targets.files.mentions import is_mentioned, without_comments
from ortmatrix.targets.files.python_markers import installed_by
from ortmatrix.targets.files.reading import read_text, understood
from ortmatrix.targets.files.requirements import (
    dependencies_in,
    dependency_in,
    is_measurable,
    lines_of,
)

_SETTINGS = (
    re.compile(r"""(?:^|[\s;])(\w+)\+?=("[^"\n]*"|'[^'\n]*'|\([^)]*\)|[^\s"';&]+)"""),
    re.compile(r"""(?im)^\s*(?:ENV\s+|set\s*\(\s*)(\w+)\s+("[^"\n]*"|[^\s"')=]+)"""),
    re.compile(r"\$\{(\w+):?[-=]([^}]+)\}"),
    re.compile(r"\bfor\s+(\w+)\s+in\s+([^;\n]+)"),
)
_VARIABLE = re.compile(r"(\$\{\w+(?::?[-=][^}]*)?\}|\$\w+)")
_SEPARATOR = re.compile(r"\n|&&|;|\|")
_WORD = re.compile(r"""[^\s"'()]+""")
# What is only shown to a person: not written to a file, piped on, or made by running something.
# A single word can be what a function returns.
_PROSE = re.compile(
    r"""\bmessage\s*\((?:"[^"]*"|[^"()])*\)|(?<![(`])\b(?:echo|printf|LABEL)[ \t]"""
    r"(?![^\s;]+[ \t]*(?:[\n;]|$))"
    r"""(?:"(?:(?!\$\()[^"`\n])*"|'[^'\n]*'|[^"'`()\n;&|>])*(?=[\n;]|&&|\|\||>&2|$)"""
)
_COMPARISON = re.compile(r"""(,?)[ \t]*([<>=!~]=|[<>](?=\s*\d+\.\d))[ \t"']*(?=[\d$])""")
_TRITON = re.compile(r"tritonserver:(\d\d\.\d\d)(?!\S*-(?:sdk|min)\b)")
_EXACT = re.compile(
    r"(?i)(onnxruntime[\w-]*)==(\d+\.\d+\.\d+)$|(?:.*/)?(onnxruntime\w*)-(\d+\.\d+\.\d+)-.*\.whl$"
)
_RANGE = re.compile(r"(?i)onnxruntime[\w-]*(?:,?(?:[<>=!~]=|[<>])\d[\w.*]*)*")
PIP = re.compile(r"\bpip[\d.]*\s+(?:-\S+\s+)*install\b|\b(?:uv|poetry|pdm)\s+add\b")
_INCLUDE = re.compile(r"""\s(?:-r|--requirement)[\s=]*["']?([^\s"']+)""")
_ARCHIVE = re.compile(r"microsoft/onnxruntime/releases/download/v(\d+\.\d+\.\d+)(?:/(.*))?", re.I)
_OTHER_ARCHIVE = re.compile(r"(?i)training|directml|rocm|qnn|openvino|mobile")
_LOCAL_COPY = re.compile(r"onnxruntime-(?:linux|osx|win)[\w${}-]*-(\d+\.\d+\.\d+)")
# A folder, an archive's local name, or the name of a variable.
_LOCAL_NAME = re.compile(r"^[/.$](?!.*\.(?:whl|deb|rpm)$)|\.(?:tgz|zip|gz)$")
# A line with none of these only builds against, copies or names what was fetched elsewhere.
_FETCHES = re.compile(
    r"(?i)\binstall\b(?!\s*\()|\b(?:wget|curl|git_repository|clone|from|add)\s|://|==|tritonserver:"
)
_NOTE = "The wheel of the same release stands in for the archive."
_MOST_DEPTH = 5


def read_script(path: Path, catalogue: Catalogue) -> list[Installed]:
    code, values = _code_of(path)
    commands = _SEPARATOR.split(code)
    found = [one for command in commands for one in _fetched(command, values, path, catalogue)]
    versions = {version for one in found for version in one.versions}
    for word in _WORD.findall(code):
        for copy in filter(None, map(_LOCAL_COPY.search, _expanded(word, values, _MOST_DEPTH))):
            if copy[1] not in versions:
                raise uncertain(path, f"'{word}' is not an archive that it downloads", "")
    # Which file is meant depends on the folder that the command runs in. So the one beside the
    # script can add candidates, but is never the whole answer.
    for name in [n for c in commands if found and PIP.search(c) for n in _INCLUDE.findall(c)]:
        if not (files := files_beside(path, name)):
            note = f"It also installs {name}, which was not found, and may name another release."
            found[0] = replace(found[0], note=f"{found[0].note} {note}".strip())
        for file in files:
            found += installed_by(dependencies_in(lines_of(file)), catalogue)
    return found


def commands_in(path: Path) -> Iterator[list[str]]:
    """Yield the words of each command. A variable gives one for each value that it can have."""
    code, values = _code_of(path)
    for command in _SEPARATOR.split(code):
        words = _WORD.findall(command)
        yield [text for word in words for text in _expanded(word, values, _MOST_DEPTH)]


def files_beside(path: Path, name: str) -> list[Path]:
    places = dict.fromkeys(path.parent / own for own in (name.lstrip("/"), Path(name).name))
    return list(filter(Path.is_file, places))


def _code_of(path: Path) -> tuple[str, Mapping[str, set[str]]]:
    """Return a script less its comments and prose, and the values of its variables."""
    # A comment, now blank, can stand between the lines of one command.
    code = re.sub(r"\\[ \t]*\n(?:[ \t]+\n)*", " ", without_comments(read_text(path), ""))
    understood(*_PROSE.findall(code))
    code = _COMPARISON.sub(r"\1\2", _PROSE.sub("", code))
    values: defaultdict[str, set[str]] = defaultdict(set)
    for name, value in (pair for pattern in _SETTINGS for pair in pattern.findall(code)):
        values[name] |= set(re.findall(r"""[^\s"']+""", value.strip("()")))
    return code, values


def _fetched(
    command: str, values: Mapping[str, set[str]], path: Path, catalogue: Catalogue
) -> Iterator[Installed]:
    if not _FETCHES.search(command):
        understood(command)
        return
    if setting := re.match(r"(?i)\s*set\s*\(\s*\w+", command):
        understood(setting[0])
        command = command[setting.end() :]
    is_pip = bool(PIP.search(command))
    for word in _WORD.findall(command):
        spellings = _expanded(word, values, _MOST_DEPTH)
        found, unread = [], []
        for text in spellings:
            if one := _named_by(text, path):
                found.append(one)
            elif (
                is_pip
                and _RANGE.fullmatch(text)
                and (dependencies := list(dependency_in(text, path)))
            ):
                found += installed_by(dependencies, catalogue)
            elif "://" in text or not _LOCAL_NAME.search(text):
                unread.append(text)
        # A variable hides the mention from the line that uses it.
        is_hidden = spellings != [word] and any(map(is_mentioned, unread))
        if is_hidden or (found and unread and not is_pip):
            raise uncertain(path, f"'{word}' is not always one fixed release", "")
        if found or not unread:
            understood(word)
        yield from found


def _expanded(word: str, values: Mapping[str, set[str]], depth: int) -> list[str]:
    """Return each text that a word's variables can expand to.

    A variable can be set in several places, and each counts. A caller's argument does not.
    """

    def choices(part: str) -> list[str]:
        name = re.match(r"\$\{?(\w+)", part) if depth and _VARIABLE.fullmatch(part) else None
        if not name:
            return [part]
        passed = re.compile(rf"\$\{{?(?:{name[1]}\b|(?:OPTARG|\d)\}}?$)")
        own = [value for value in sorted(values.get(name[1], ())) if not passed.match(value)]
        return [text for value in own for text in _expanded(value, values, depth - 1)] or [part]

    return ["".join(parts) for parts in islice(product(*map(choices, _VARIABLE.split(word))), 200)]


def _named_by(word: str, path: Path) -> Installed | None:
    if image := _TRITON.search(word):
        return Installed("triton", (image[1],))
    if archive := _ARCHIVE.search(word):
        if _OTHER_ARCHIVE.search(archive[2] or ""):
            raise unmeasurable(path, archive[2], "")
        is_gpu = re.search("(?i)gpu|cuda", archive[2] or "")
        return Installed("onnxruntime-gpu" if is_gpu else "onnxruntime", (archive[1],), _NOTE)
    if wanted := _EXACT.match(word):
        name, version = filter(None, wanted.groups())
        if is_measurable(name):
            return Installed(canonicalize_name(name), (version,))
    return None
