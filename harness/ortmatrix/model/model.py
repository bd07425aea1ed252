"""A user's model, validated and read once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.model_facts import WeightFacts
from ortmatrix.model.graph import op_types_in, opsets_of
from ortmatrix.model.reading import read_graph
from ortmatrix.model.skeleton import OWN_FILE
from ortmatrix.model.weights import embed_small, find_weights, relocate
from ortmatrix.workspace.files import FileState
from ortmatrix.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Model:
    path: Path
    # Large tensors point into their files. Empty for an .ort file. Copy it before changing it.
    proto: ModelProto
    sha256: str
    # The cache key of the file and its weights.
    key: str
    weight_files: dict[str, Path]
    weights: tuple[WeightFacts, ...]
    states: tuple[FileState, ...]

    @property
    def is_ort_format(self) -> bool:
        return not self.proto.HasField("graph")

    @property
    def opsets(self) -> dict[str, int]:
        return opsets_of(self.proto)

    @property
    def total_bytes(self) -> int:
        return sum(state.size for state in self.states)

    @cached_property
    def op_types(self) -> frozenset[str]:
        return op_types_in(self.proto)

    def require_graph(self, purpose: str) -> None:
        if self.is_ort_format:
            raise OrtmatrixError(
                f"{self.path} is in .ort format, which has no ONNX graph to {purpose}.",
                "Use the .onnx file that it was made from.",
            )

    @property
    def files(self) -> list[Path]:
        return [self.path, *self.weight_files.values()]


def open_model(path: Path, workspace: Workspace) -> Model:
    # Taken before the read, so that a change during it is noticed afterwards.
    states = [FileState.of(path.absolute())] if path.exists() else []
    proto = read_graph(path) or ModelProto()
    if any(isinstance(value.name, bytes) for value in (*proto.graph.input, *proto.graph.output)):
        raise OrtmatrixError(
            f"{path} has an input or output whose name is not UTF-8, so no program can name it.",
            "Export it again with plain names.",
        )
    files = find_weights(proto, path)
    states += [FileState.of(path.absolute().parent / location) for location in files]
    real = {OWN_FILE: path.resolve(), **files}
    relocate(proto, lambda location: str(real[location]))
    embed_small(proto)
    weights = [
        WeightFacts(location=location, size=file.stat().st_size, sha256=workspace.sha256(file))
        for location, file in sorted(files.items())
    ]
    return Model(
        path=path,
        proto=proto,
        sha256=workspace.sha256(path),
        key=workspace.key(path, [path.parent / location for location in sorted(files)]),
        weight_files=files,
        weights=tuple(weights),
        states=tuple(states),
    )
