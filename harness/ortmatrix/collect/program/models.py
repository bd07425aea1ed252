"""The models that a program opens. One is the same in every run if its content and session are."""

import hashlib
import itertools
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ortmatrix.collect.options.session import parse_session
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.prepared_model import PreparedModel, prepare_model
from ortmatrix.collect.program.channel import Line
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.session import Session
from ortmatrix.evidence.table import Outcome
from ortmatrix.model.model import Model, open_model
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.model_file import ModelFile, as_shipped

FROM_BYTES = "model-from-bytes.onnx"
# Tests often delete or overwrite a model before they end, so a small one is copied at once.
_MOST_COPIED_BYTES = 16 << 20


@dataclass(eq=False, kw_only=True)
class ProgramModel:
    number: int
    # Its file's name, with a number if another has that name too.
    name: str
    # None if it came from bytes.
    path: Path | None
    session: Session
    seed: int
    # None if ortmatrix cannot read it, for the reason in `problem`.
    prepared: PreparedModel | None
    problem: str = ""
    # On the baseline, once that is known.
    load: Outcome | None = None

    @property
    def is_intact(self) -> bool:
        return bool(self.prepared and _is_unchanged(self.prepared.model))


class ProgramModels:
    def __init__(self, environments: Environments, options_for: Callable[[Path], Options]) -> None:
        self._environments, self._options_for = environments, options_for
        self._workspace = environments.workspace
        self._lock = threading.Lock()
        self._read: dict[Path, Model] = {}
        self._known: dict[object, ProgramModel] = {}

    @property
    def all(self) -> list[ProgramModel]:
        return list(self._known.values())

    def opened_on(self, line: Line) -> tuple[ProgramModel, ModelFile]:
        """Return the model that a session opens, and the very file that it opens."""
        opening, model, problem = line.opening, None, ""
        session = parse_session(opening.session)
        with self._lock:
            path = Path(opening.path) if opening.path else self._saved(line.model)
            try:
                model = self._current(path)
            except OrtmatrixError as error:
                problem = error.problem
            key = (model.sha256, model.weights) if model else path, session
            if key not in self._known:
                self._known[key] = ProgramModel(
                    number=len(self._known),
                    name=self._free_name(path),
                    path=path if opening.path else None,
                    session=session,
                    seed=opening.seed,
                    prepared=self._prepared(model, is_ours=not opening.path) if model else None,
                    problem=problem,
                )
        return self._known[key], as_shipped(model) if model else ModelFile(digest="", path=path)

    def _saved(self, content: bytes) -> Path:
        path = self._workspace.scratch / hashlib.sha256(content).hexdigest() / FROM_BYTES
        if content[4:8] == b"ORTM":  # A runtime tells that format by a file's suffix.
            path = path.with_suffix(".ort")
        with suppress(FileExistsError):
            path.parent.mkdir()
            path.write_bytes(content)
        return path

    def _current(self, path: Path) -> Model:
        if path not in self._read or not _is_unchanged(self._read[path]):
            self._read[path] = open_model(path, self._workspace)
        return self._read[path]

    def _prepared(self, model: Model, *, is_ours: bool) -> PreparedModel:
        path, options = model.path, replace(self._options_for(model.path), run=False, cache=False)
        if not (is_ours or model.weights) and model.total_bytes <= _MOST_COPIED_BYTES:
            (folder := self._workspace.new_path()).mkdir()
            path = Path(shutil.copyfile(path, folder / path.name))
        prepared = prepare_model(path, options, self._environments)
        return replace(prepared, prober=prepared.prober.for_experiments())

    def _free_name(self, path: Path) -> str:
        taken = {os.path.splitext(one.name)[0].lower() for one in self._known.values()}
        stems = itertools.chain([path.stem], (f"{path.stem}-{n}" for n in itertools.count(2)))
        return next(stem for stem in stems if stem.lower() not in taken) + path.suffix


def _is_unchanged(model: Model) -> bool:
    return all(state.still_holds() for state in model.states)
