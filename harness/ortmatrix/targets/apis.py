"""What matrix/apis.toml says of each product, as values for the judge."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import msgspec

from ortmatrix.judge.criteria import ApiUse, Binding, Passes, Versions
from ortmatrix.workspace.files import read_toml
from ortmatrix.workspace.paths import MATRIX


@dataclass(frozen=True, kw_only=True)
class _Note(Versions):
    text: str


@dataclass(frozen=True)
class _Api:
    title: str
    passes: tuple[Passes, ...] = ()
    notes: tuple[_Note, ...] = ()


@cache
def _apis() -> dict[str, _Api]:
    return msgspec.convert(read_toml(MATRIX / "apis.toml"), dict[str, _Api])


def bindings_of(uses: Mapping[str, ApiUse], versions: Iterable[str]) -> tuple[Binding, ...]:
    """Return the APIs that a target uses, at the product's versions that it can have."""
    apis, own = _apis(), tuple(versions)
    return tuple(
        Binding(name=name, title=apis[name].title, use=use, versions=own, passes=apis[name].passes)
        for name, use in uses.items()
        if name in apis
    )


def notes_on(name: str, versions: Iterable[str]) -> str:
    notes = (note for version in versions for note in _apis()[name].notes if note.holds(version))
    return " ".join(dict.fromkeys(note.text for note in notes))
