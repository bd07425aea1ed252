"""`[tool.ortmatrix]` in the user's pyproject.toml. Its keys are stored by users, so they stay."""

import glob
import os
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ortmatrix.collect.options.acceptances import parse_acceptance
from ortmatrix.collect.options.session import flattened
from ortmatrix.collect.options.table import OPTIONS
from ortmatrix.errors import OrtmatrixError, refuse_unknown_keys
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.wording import as_list, did_you_mean
from ortmatrix.workspace.files import read_text, read_toml

Table = dict[str, Any]
_MODEL_KEYS = {name: o.form.stored for name, o in OPTIONS.items() if o.key == "model"}
_TOP_KEYS = {name: o.form.stored for name, o in OPTIONS.items() if o.key} | {
    "models": str | list[str],
    "command": str | list[str],
    "targets": str | list[str] | dict[str, str | list[str]],
    "model": dict[str, Table],
    "accept": list[Table],
}


@dataclass(frozen=True)
class Config:
    """The table's settings, with its paths made relative to the working folder."""

    folder: Path = Path()
    table: Table = field(default_factory=dict)
    # By path or glob.
    model_tables: dict[str, Table] = field(default_factory=dict)
    accept: tuple[Acceptance, ...] = ()

    @property
    def has_targets(self) -> bool:
        return any(table.get("targets") for table in (self.table, *self.model_tables.values()))

    @property
    def target_names(self) -> dict[str, list[str]]:
        given = self.table.get("targets")
        names = given if isinstance(given, dict) else {}
        return {name: self._selectors(meaning) for name, meaning in names.items()}

    @property
    def command(self) -> list[str]:
        given = self.table.get("command", ())
        try:
            return shlex.split(given) if isinstance(given, str) else list(given)
        except ValueError as error:
            raise OrtmatrixError(
                f"The command in {self.folder / 'pyproject.toml'} cannot be read: {error}.",
                'Write it as a list of words, such as command = ["python", "app.py"].',
            ) from None

    def models(self) -> list[Path]:
        found = []
        for pattern in as_list(self.table.get("models", ())) or list(self.model_tables):
            if not (matches := self._matching(pattern)):
                raise OrtmatrixError(
                    f"No file matches '{pattern}', which {self.folder / 'pyproject.toml'} names.",
                    "Export the model first, or correct the pattern in [tool.ortmatrix].",
                )
            found += matches
        self._require_matches("[tool.ortmatrix.model] has settings", self.model_tables, found)
        self._require_matches(
            "An accept entry is", [e.model for e in self.accept if e.model], found
        )
        return list(dict.fromkeys(found))

    def options_for(self, model: Path | None) -> Table:
        """Return the top-level options, overlaid by each table that matches the model, in order."""
        own = (t for key, t in self.model_tables.items() if model and self._names(key, model))
        values = overlaid(self.table, *own)
        for name in (name for name in ("inputs", "expect") if values.get(name)):
            values[name] = self.folder / values[name]
        for name in ("runtimes", "targets"):
            given = values.get(name, ())
            values[name] = list(given) if isinstance(given, dict) else self._selectors(given)
        if library := values.get("session", {}).get("custom_ops"):
            values["session"]["custom_ops"] = str(self.folder / os.path.expanduser(str(library)))
        return values

    def acceptances_for(self, model: Path) -> tuple[Acceptance, ...]:
        return tuple(e for e in self.accept if e.model is None or self._names(e.model, model))

    def _names(self, pattern: str, model: Path) -> bool:
        """Whether a pattern matches the model. A folder matches every model below it."""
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
    """Read the nearest pyproject.toml, in the working folder or above it."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = next((candidate for candidate in candidates if os.path.isfile(candidate)), None)
    if path is None or "ortmatrix" not in read_text(path):
        return Config()
    tool, place = read_toml(path).get("tool", {}), f"[tool.ortmatrix] in {path}"
    raw = tool.get("ortmatrix", {}) if isinstance(tool, dict) else {}
    table = _checked(raw, _TOP_KEYS, place)
    own = {name: _checked(t, _MODEL_KEYS, place) for name, t in table.get("model", {}).items()}
    accept = tuple(map(parse_acceptance, table.get("accept", ())))
    return Config(Path(os.path.relpath(path.parent)), table, own, accept)


def overlaid(*layers: Table) -> Table:
    """Merge layers of options. A later one wins, and tables are merged key by key."""
    values: Table = {}
    for name, value in (item for layer in layers for item in layer.items() if item[0] in OPTIONS):
        is_table = OPTIONS[name].form.gathers is dict
        values[name] = values.get(name, {}) | value if is_table else value
    return values


def _checked(raw: object, types: Table, place: str) -> Table:
    refuse_unknown_keys(raw, list(types), place)
    shape = msgspec.defstruct("Table", [(key, kind, None) for key, kind in types.items()])
    try:
        given = msgspec.structs.asdict(msgspec.convert(raw, shape))
    except msgspec.ValidationError as error:
        raise OrtmatrixError(
            f"{place} has a value of the wrong type: {error}.",
            'Write versions as strings, such as runtimes = ["1.20"], and each accepted result '
            "under [[tool.ortmatrix.accept]].",
        ) from None
    table = {key: value for key, value in given.items() if value is not None}
    return table | {"session": flattened(table.get("session", {}))}
