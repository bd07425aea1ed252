"""The forms in which a probe is handed a model."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.model.weights import extent_of, external_tensors, relocate
from ortmatrix.workspace.files import FileState, digest_of
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    digest: str
    path: Path = field(repr=False)
    weights: tuple[str, ...] = field(default=(), repr=False)
    # Set when the weights are not beside `path`.
    weights_dir: Path | None = field(default=None, repr=False)
    states: tuple[FileState, ...] = field(default=(), repr=False)

    def require_unchanged(self) -> None:
        for state in self.states:
            if not state.still_holds():
                raise OrtmatrixError(
                    f"{state.path} changed while it was being measured, so nothing is reported.",
                    "Run again once the file is complete.",
                )


def original_file(model: Model) -> ModelFile:
    """Hand over the user's own file.

    By the path given: a resolved path would not find symlinked weights.
    """
    return ModelFile(
        path=model.path.absolute(),
        digest=model.key,
        weights=tuple(model.weight_files),
        states=model.states,
    )


def staged(proto: ModelProto, source: Model | None, workspace: Workspace) -> ModelFile:
    """Write a variant of `source` to scratch space. Its large tensors stay where they are."""
    files = {extent_of(tensor).location for tensor in external_tensors(proto)}
    folder = Path(os.path.commonpath([Path(file).parent for file in files])) if files else None
    locations = {file: Path(file).relative_to(folder or "").as_posix() for file in files}
    if files:
        proto = copy_of(proto)
        relocate(proto, locations.__getitem__)
    data = proto.SerializeToString()
    path = workspace.new_path(".onnx")
    path.write_bytes(data)
    return ModelFile(
        path=path,
        digest=digest_of(hashlib.sha256(data).hexdigest(), source and source.key),
        weights=tuple(sorted(locations.values())),
        weights_dir=folder,
        states=source.states if source else (),
    )


def whole_copy(model: Model, workspace: Workspace) -> ModelFile:
    """Hand over every tensor as the user's file stores it, where a skeleton would mislead."""
    if not model.weight_files:
        return original_file(model)
    proto = ModelProto.FromString(model.path.read_bytes())
    relocate(proto, lambda location: str(model.weight_files[location]))
    return staged(proto, model, workspace)
