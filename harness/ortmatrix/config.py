"""`[tool.ortmatrix]` in the user's pyproject.toml. Its keys are stored by users, so they stay."""

import glob
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.errors import OrtmatrixError, refuse_unknown_keys
from ortmatrix.files import read_text, read_toml
from ortmatrix.results.matrix import Acceptance
from ortmatrix.scan.acceptances import parse_acceptance
from ortmatrix.scan.session_options import flattened
from ortmatrix.wording import as_list, did_you_mean


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    inputs: str | None = None
    expect: str | None = None
    tolerance: float | None = None
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    edges: bool | None = None
    session: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _ModelTable(ModelSettings):
    targets: str | list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class _Table(ModelSettings):
    models: str | list[str] = field(default_factory=list)
    runtimes: str | list[str] = field(default_factory=list)
    targets: str | list[str] | dict[str, str | list[str]] = field(default_factory=list)
    cpu: str | list[str] = field(default_factory=list)
    emulate: bool = True
    strict: bool = False
    bench: bool = False
    model: dict[str, _ModelTable] = field(default_factory=dict)
    accept: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Config:
    """Paths in the file are relative to its folder; here they are relative to the working one."""

    folder: Path = Path()
    table: _Table = field(default_factory=_Table)
    accept: tuple[Acceptance, ...] = ()

    @property
    def runtimes(self) -> list[str]:
        return self._selectors(self.table.runtimes)

    @property
    def cpus(self) -> list[str]:
        return as_list(self.table.cpu)

    @property
    def has_targets(self) -> bool:
        return bool(self.table.targets) or any(own.targets for own in self.table.model.values())

    @property
    def target_names(self) -> dict[str, list[str]]:
        given = self.table.targets if isinstance(self.table.targets, dict) else {}
        return {name: self._selectors(meaning) for name, meaning in given.items()}

    def targets_for(self, model: Path) -> list[str]:
        own = (table.targets for table in self._tables_for(model) if table.targets is not None)
        given = next(own, self.table.targets)
        return list(given) if isinstance(given, dict) else self._selectors(given)

    def models(self) -> list[Path]:
        found = []
        for pattern in as_list(self.table.models) or list(self.table.model):
            if not (matches := self._matching(pattern)):
                raise OrtmatrixError(
                    f"No file matches '{pattern}', which {self.folder / 'pyproject.toml'} names.",
                    "Export the model first, or mend the pattern in [tool.ortmatrix].",
                )
            found += matches
        self._require_matches("[tool.ortmatrix.model] has settings", self.table.model, found)
        self._require_matches(
            "An accept entry is", [e.model for e in self.accept if e.model], found
        )
        return list(dict.fromkeys(found))

    def settings_for(self, model: Path) -> ModelSettings:
        """The top-level settings, overlaid by each entry that matches the model, in order."""
        layers: list[ModelSettings] = [*self._tables_for(model), self.table]
        inputs = next((layer.inputs for layer in layers if layer.inputs), None)
        expect = next((layer.expect for layer in layers if layer.expect), None)
        session = {k: v for layer in reversed(layers) for k, v in flattened(layer.session).items()}
        if library := session.get("custom_ops"):
            session["custom_ops"] = str(self.folder / os.path.expanduser(str(library)))
        return ModelSettings(
            inputs=inputs and str(self.folder / inputs),
            expect=expect and str(self.folder / expect),
            tolerance=next((s.tolerance for s in layers if s.tolerance is not None), None),
            dims={name: size for layer in reversed(layers) for name, size in layer.dims.items()},
            shapes={
                name: size for layer in reversed(layers) for name, size in layer.shapes.items()
            },
            edges=next((s.edges for s in layers if s.edges is not None), None),
            session=session,
        )

    def acceptances_for(self, model: Path) -> tuple[Acceptance, ...]:
        return tuple(e for e in self.accept if e.model is None or self._names(e.model, model))

    def _tables_for(self, model: Path) -> list[_ModelTable]:
        """The last in the file first."""
        return [
            t for pattern, t in reversed(self.table.model.items()) if self._names(pattern, model)
        ]

    def _names(self, pattern: str, model: Path) -> bool:
        """A folder stands for every model below it."""
        place = Path(os.path.abspath(model))
        return any(place.is_relative_to(os.path.abspath(path)) for path in self._matching(pattern))

    def _require_matches(
        self, what: str, patterns: Iterable[str], models: Collection[Path]
    ) -> None:
        for pattern in (pattern for pattern in patterns if not self._matching(pattern)):
            hint = did_you_mean(pattern, (os.path.relpath(m, self.folder) for m in models))
            raise OrtmatrixError(
                f"{what} for '{pattern}', which matches no file.",
                f"{hint}Write it as a path from the folder of pyproject.toml.",
            )

    def _matching(self, pattern: str) -> list[Path]:
        if (self.folder / pattern).exists():
            return [self.folder / pattern]
        names = glob.glob(pattern.replace("\\", "/"), root_dir=self.folder, recursive=True)
        return [self.folder / name for name in sorted(names)]

    def _selectors(self, given: str | list[str]) -> list[str]:
        def placed(text: str) -> str:
            path = self.folder / text
            is_path = os.path.isfile(path) or (os.path.isdir(path) and any(path.glob("pyvenv.cfg")))
            return str(path) if is_path and self.folder != Path() else text

        return [placed(text) for text in as_list(given)]


def find_config() -> Config:
    """From the nearest pyproject.toml, in the working folder or above it."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
    if path is None or "ortmatrix" not in read_text(path):
        return Config()
    tool, place = read_toml(path).get("tool", {}), f"[tool.ortmatrix] in {path}"
    raw = tool.get("ortmatrix", {}) if isinstance(tool, dict) else {}
    refuse_unknown_keys(raw, [entry.name for entry in fields(_Table)], place)
    try:
        table = msgspec.convert(raw, _Table)
    except msgspec.ValidationError as error:
        raise OrtmatrixError(
            f"{place} has a value of the wrong type: {error}.",
            'Write versions as strings, such as runtimes = ["1.20"], and each accepted result '
            "under [[tool.ortmatrix.accept]].",
        ) from None
    for settings in raw.get("model", {}).values():
        refuse_unknown_keys(settings, [entry.name for entry in fields(_ModelTable)], place)
    accept = tuple(map(parse_acceptance, table.accept))
    return Config(Path(os.path.relpath(path.parent)), table, accept)
