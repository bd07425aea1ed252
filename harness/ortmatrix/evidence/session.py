"""Session options, where they are not onnxruntime's defaults."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

Setting = str | int | bool


@dataclass(frozen=True)
class Session:
    settings: tuple[tuple[str, Setting], ...] = ()

    def changed(self, settings: Mapping[str, Setting]) -> "Session":
        return Session(tuple(sorted({**self.as_dict(), **settings}.items())))

    def as_dict(self) -> dict[str, Setting]:
        return dict(self.settings)

    @property
    def library(self) -> Path | None:
        """The library of custom operators."""
        name = self.as_dict().get("custom_ops")
        return Path(str(name)) if name else None

    def with_absolute_paths(self) -> dict[str, Setting]:
        """Return the settings for a process that works in another folder."""
        library = self.library
        return self.as_dict() | ({"custom_ops": str(library.absolute())} if library else {})

    def pairs(self) -> list[str]:
        """Return each option as `--session` takes it."""
        return [f"{k}={str(v).lower() if isinstance(v, bool) else v}" for k, v in self.settings]

    def flags(self) -> list[str]:
        return [word for pair in self.pairs() for word in ("--session", pair)]

    def __bool__(self) -> bool:
        return bool(self.settings)

    def __str__(self) -> str:
        return ", ".join(self.pairs())


DEFAULT_SESSION = Session()


def session_of(settings: Mapping[str, Setting]) -> Session:
    return DEFAULT_SESSION.changed(settings)


# Keeps products of uint8 and int8 from saturating on AVX2 without VNNI.
EXACT_PRODUCTS = {"session.x64quantprecision": "1"}
