"""`[tool.ortmatrix]` in the user's pyproject.toml. Its keys are stored by users, so they stay."""

import glob
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_text, read_toml
from ortmatrix.wording import did_you_mean, listing


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    inputs: str | None = None
    expect: str | None = None
    tolerance: float | None = None
    dims: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _Table(ModelSettings):
    models: str | list[str] = field(default_factory=list)
    runtimes: str | list[str] = field(default_factory=list)
    targets: str | list[str] | dict[str, str | list[str]] = field(default_factory=list)
    model: dict[str, ModelSettings] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    """Paths in the file are relative to its folder; here they are relative to the working one."""

    folder: Path = Path()
    table: _Table = field(default_factory=_Table)

    @property
    def runtimes(self) -> list[str]:
        return self._selectors(self.table.runtimes)

    @property
    def targets(self) -> list[str]:
        given = self.table.targets
        return list(given) if isinstance(given, dict) else self._selectors(given)

    @property
    def target_names(self) -> dict[str, list[str]]:
        given = self.table.targets if isinstance(self.table.targets, dict) else {}
        return {name: self._selectors(meaning) for name, meaning in given.items()}

    def models(self) -> list[Path]:
        found = []
        for pattern in _listed(self.table.models) or list(self.table.model):
            if not (matches := self._matching(pattern)):
                raise OrtmatrixError(
                    f"No file matches '{pattern}', which {self.folder / 'pyproject.toml'} names.",
                    "Export the model first, or mend the pattern in [tool.ortmatrix].",
                )
            found += matches
        for pattern in self.table.model:
            if not self._matching(pattern):
                hint = did_you_mean(pattern, (os.path.relpath(m, self.folder) for m in found))
                raise OrtmatrixError(
                    f"[tool.ortmatrix.model] has settings for '{pattern}', which matches no file.",
                    f"{hint}Write it as a path from the folder of pyproject.toml.",
                )
        return list(dict.fromkeys(found))

    def settings_for(self, model: Path) -> ModelSettings:
        """The top-level settings, overlaid by each entry that matches the model, in order."""
        layers: list[ModelSettings] = [self.table]
        for pattern, settings in self.table.model.items():
            if os.path.abspath(model) in map(os.path.abspath, self._matching(pattern)):
                layers.insert(0, settings)
        inputs = next((layer.inputs for layer in layers if layer.inputs), None)
        expect = next((layer.expect for layer in layers if layer.expect), None)
        return ModelSettings(
            inputs=inputs and str(self.folder / inputs),
            expect=expect and str(self.folder / expect),
            tolerance=next((s.tolerance for s in layers if s.tolerance is not None), None),
            dims={name: size for layer in reversed(layers) for name, size in layer.dims.items()},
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

        return [placed(text) for text in _listed(given)]


def _listed(given: str | list[str]) -> list[str]:
    return [given] if isinstance(given, str) else given


def find_config() -> Config:
    """From the nearest pyproject.toml, in the working folder or above it."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
    if path is None or "ortmatrix" not in read_text(path):
        return Config()
    tool = read_toml(path).get("tool", {})
    raw = tool.get("ortmatrix", {}) if isinstance(tool, dict) else {}
    _refuse_unknown_keys(raw, _Table, path)
    try:
        table = msgspec.convert(raw, _Table)
    except msgspec.ValidationError as error:
        raise OrtmatrixError(
            f"[tool.ortmatrix] in {path} has a value of the wrong type: {error}.",
            'Write versions as strings, such as runtimes = ["1.20"].',
        ) from None
    for settings in raw.get("model", {}).values():
        _refuse_unknown_keys(settings, ModelSettings, path)
    return Config(Path(os.path.relpath(path.parent)), table)


def _refuse_unknown_keys(raw: Any, kind: type[ModelSettings], path: Path) -> None:
    known = [entry.name for entry in fields(kind)]
    for key in raw if isinstance(raw, dict) else ():
        if key not in known:
            raise OrtmatrixError(
                f"[tool.ortmatrix] in {path} has an unknown key, '{key}'.",
                f"{did_you_mean(key, known)}The keys there are {listing(known, len(known))}.",
            )
