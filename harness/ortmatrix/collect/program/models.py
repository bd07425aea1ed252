"""The models that a program opens. One is the same in every run if its content and session are."""

import hashlib
import itertools
import os
import shutil
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from ortmatrix.collect.options.table import Options
from ortmatrix.collect.prepared_model import PreparedModel, prepare_model
from ortmatrix.collect.program.journal import Message
from ortmatrix.errors import OrtmatrixError, UnavailableError
from ortmatrix.evidence.session import Session, session_of
from ortmatrix.model.model import Model, open_model
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.model_file import ModelFile, original_file

FROM_BYTES = "model-from-bytes.onnx"
# Tests often delete or overwrite a model before they end, so a small one is copied at once.
_MOST_COPIED_BYTES = 16 << 20


@dataclass(eq=False, kw_only=True)
class ProgramModel:
    number: int
    # The number of the baseline's model whose place it takes: the same file under other session
    # options, or a file that the program makes anew in each run.
    role: int
    # Its file's name, with a number if another has that name too.
    name: str
    # None if it came from bytes.
    path: Path | None
    session: Session
    seed: int
    # None if ortmatrix cannot read it, for the reason in `problem`.
    prepared: PreparedModel | None
    problem: str = ""
    # The program made this file, and made another in its place for the baseline.
    is_made_anew: bool = False
    # A large model's files, by their path from its folder. Open, they outlast being deleted.
    held: dict[str, BinaryIO] = field(default_factory=dict)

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
        # Those of the baseline's run, once that has ended.
        self.of_baseline: Sequence[ProgramModel] = ()

    @property
    def all(self) -> list[ProgramModel]:
        return list(self._known.values())

    def for_a_trial(self, copies: Mapping["ProgramModel", Path]) -> "ProgramModels":
        """Start a new list, for runs with a cure. A copy gets the options of its original."""
        own = {copy: model.path or Path(FROM_BYTES) for model, copy in copies.items()}
        return ProgramModels(self._environments, lambda p: self._options_for(own.get(p, p)))

    def opened_by(
        self, opening: Message, content: bytes, earlier: Collection[ProgramModel]
    ) -> tuple[ProgramModel, ModelFile]:
        """Return the model that a session opens, and the very file that it opens.

        `earlier` are those that this run has opened so far.
        """
        session, model, problem = session_of(opening.settings), None, ""
        with self._lock:
            path = Path(opening.path) if opening.path else self._saved(content)
            try:
                model = self._current(path)
            except OrtmatrixError as error:
                problem = error.problem
            key = _content_of(model) if model else path, session, opening.seed
            if key not in self._known:
                new = ProgramModel(
                    number=len(self._known),
                    role=len(self._known),
                    name=self._free_name(path),
                    path=path if opening.path else None,
                    session=session,
                    seed=opening.seed,
                    prepared=None,
                    problem=problem,
                )
                if model:
                    self._prepare(new, model)
                    self._find_role(new, model, {one.role for one in earlier})
                self._known[key] = new
        return self._known[key], original_file(model) if model else ModelFile(digest="", path=path)

    def file_of(self, model: ProgramModel) -> ModelFile:
        """Return a model's file, restored if the program has deleted it."""
        self.restore(model)
        if model.prepared:
            return original_file(model.prepared.model)
        return ModelFile(digest="", path=model.path or Path(FROM_BYTES))

    def restore(self, model: ProgramModel) -> None:
        """Copy a large model out of its open files, if the program has deleted or replaced it."""
        with self._lock:
            if model.held and model.prepared and not model.is_intact:
                before, held, model.held = model.prepared, model.held, {}
                with suppress(OrtmatrixError):
                    copy = self._copied(held, before.options)
                    if _content_of(copy.model) == _content_of(before.model):
                        model.prepared = copy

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

    def _prepare(self, new: ProgramModel, model: Model) -> None:
        options = replace(self._options_for(model.path), run=False, cache=False, bench=False)
        names = [model.path.name, *model.weight_files]
        is_small = model.total_bytes <= _MOST_COPIED_BYTES
        # On Windows, the program could not delete a file that we hold open.
        if new.path and (is_small or os.name == "posix"):
            files = {name: (model.path.parent / name).open("rb") for name in names}
            new.held = {n: self._workspace.closing.enter_context(file) for n, file in files.items()}
        if new.held and is_small:
            new.prepared, new.held = self._copied(new.held, options), {}
        else:
            new.prepared = self._prepared(model.path, options)

    def _copied(self, files: Mapping[str, BinaryIO], options: Options) -> PreparedModel:
        """Copy a model's files, the graph's first, into scratch space, and close them."""
        folder = self._workspace.new_path()
        for name, source in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with source, (folder / name).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        return self._prepared(folder / next(iter(files)), options)

    def _prepared(self, path: Path, options: Options) -> PreparedModel:
        prepared = prepare_model(path, options, self._environments)
        return replace(prepared, prober=prepared.prober.for_experiments())

    def _find_role(self, new: ProgramModel, model: Model, taken: Collection[int]) -> None:
        assert new.prepared
        for other in self.all:
            if other.prepared and _content_of(other.prepared.model) == _content_of(model):
                new.role, new.is_made_anew = other.role, other.is_made_anew
                return
        # A program can write several models to one path, and they take their roles in turn.
        for other in sorted(self.of_baseline, key=lambda one: one.role in taken):
            theirs = other.prepared and (other.prepared.facts.name, other.prepared.facts.inputs)
            is_gone = other.path in (None, new.path) or not os.path.exists(other.path or "")
            if is_gone and theirs == (new.prepared.facts.name, new.prepared.facts.inputs):
                new.role, new.is_made_anew = other.role, True
                return

    def _free_name(self, path: Path) -> str:
        taken = {os.path.splitext(one.name)[0].lower() for one in self._known.values()}
        stems = itertools.chain([path.stem], (f"{path.stem}-{n}" for n in itertools.count(2)))
        return next(stem for stem in stems if stem.lower() not in taken) + path.suffix


def cannot_compare(model: ProgramModel) -> UnavailableError:
    return UnavailableError(
        f"ortmatrix cannot compare {model.name}: {model.problem}",
        "Open the model by its path, with its weights in its own folder.",
    )


def _content_of(model: Model) -> object:
    return model.sha256, model.weights


def _is_unchanged(model: Model) -> bool:
    return all(state.still_holds() for state in model.states)
