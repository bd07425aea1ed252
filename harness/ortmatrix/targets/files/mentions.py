"""Accounting for every mention of onnxruntime in the files that a reader opened.

A mention is understood if the reader does anything else once that one is spelt otherwise. So
the same test serves every format, and tells which line a release came from.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ortmatrix.errors import OrtmatrixError
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.reading import Reading, recorded
from ortmatrix.wording import clip

_MENTION = re.compile(r"[\w.:@/+-]*onnxruntime[\w.:@/+-]*", re.IGNORECASE)
_STRING = r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
_HASH, _SLASHES, _XML = r"(?<!\S)#[^\n]*", r"(?<!:)//[^\n]*|/\*.*?\*/", r"<!--.*?-->"
_COMMENTS = {".gradle": _SLASHES, ".kts": _SLASHES, ".json": "$^"}
# Other packages, Java's classes, and the libraries inside an archive.
_OTHER_THING = re.compile(
    r"onnxruntime[-_.]?(extensions|genai|common|tools|managed)|[a-z\d][-_]onnxruntime(?![\w-])"
    r"|ai[./]onnxruntime|libonnxruntime[\w*]*\.so",
    re.IGNORECASE,
)
# What stands before it on its line: it is an extra, an exclusion, or a package index.
_HARMLESS_PLACE = re.compile(r"[\w-]\[[\w,\s-]*$|\bexclude\b[^;{}]*$|index-url[\s=]+\S*$")


@dataclass(frozen=True)
class Mention:
    path: Path
    text: str
    start: int
    end: int

    @property
    def place(self) -> str:
        line = self.text.count("\n", 0, self.start) + 1
        return f"line {line} of {self.path.name}"

    @property
    def before(self) -> str:
        return self.text[: self.start].rpartition("\n")[2]

    @property
    def line(self) -> str:
        return clip(self.before[-80:].lstrip() + self.text[self.start :].partition("\n")[0], 160)

    def misspelt(self) -> str:
        other = re.sub("(?i)onnxruntime", "otherruntime", self.text[self.start : self.end])
        return self.text[: self.start] + other + self.text[self.end :]


def without_comments(text: str, suffix: str) -> str:
    """Replace comments with spaces, so that all else keeps its place."""
    is_xml = text.lstrip().startswith("<")
    pattern = f"(){_XML}" if is_xml else f"{_STRING}|{_COMMENTS.get(suffix, _HASH)}"
    return re.sub(pattern, lambda m: m[1] or re.sub(r"[^\n]", " ", m[0]), text, flags=re.DOTALL)


def mentions_in(texts: Mapping[Path, str]) -> Iterator[Mention]:
    """Yield the mentions that are neither in a comment nor plainly about something else."""
    for path, text in texts.items():
        for found in _MENTION.finditer(without_comments(text, path.suffix)):
            mention = Mention(path, text, *found.span())
            if not (_OTHER_THING.search(found[0]) or _HARMLESS_PLACE.search(mention.before)):
                yield mention


def is_mentioned(text: str) -> bool:
    return any(mentions_in({Path(): text}))


def account_for(
    reading: Reading,
    found: Sequence[Installed],
    read: Callable[[], list[Installed]],
    remedy: str,
) -> list[str]:
    """Return the places that decide the answer. Raises for a mention that is left over."""
    places = []
    for mention in mentions_in(reading.texts):
        with recorded(reading.texts | {mention.path: mention.misspelt()}) as again:
            try:
                decides = read() != list(found)
            except OrtmatrixError:
                decides = True
        if decides:
            places.append(mention.place)
        elif again.understood == reading.understood:
            raise OrtmatrixError(
                f"ortmatrix cannot tell what {mention.place} means for the release: "
                f"`{mention.line}`.",
                remedy,
            )
    return list(dict.fromkeys(places))


def places_in_lock(reading: Reading, found: Sequence[Installed]) -> list[str]:
    """Return the line of each version's entry in a lock file: the first mention near it."""
    mentions = list(mentions_in(reading.texts))
    near = (
        next((m.place for m in mentions if version in m.text[m.start : m.end + 80]), None)
        for one in found
        for version in one.versions[:1]
    )
    return list(dict.fromkeys(filter(None, near)))
