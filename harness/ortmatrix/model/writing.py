"""Writing a model that finds its weights where it is written."""

import filecmp
import itertools
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import copy_atomically, is_same_file, remove_leftovers, replacing
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.model.reading import read_graph
from ortmatrix.model.weights import embed, extent_of, external_tensors, find_weights, relocate
from ortmatrix.paths import PROBES
from ortmatrix.workspace.workspace import Workspace

_STAMP_SECONDS = 3600


def weight_names(model: Model, out: Path) -> dict[Path, str]:
    """For each of the model's weight files, a name beside `out` that is no other file's."""
    replaceable = {
        location
        for location, file in _weights_of(out).items()
        if not any(is_same_file(file, own) for own in (model.path, *model.weight_files.values()))
    }
    numbered = (f"{out.name}.{number}.data" for number in itertools.count(1))
    names = (
        name
        for name in itertools.chain([f"{out.name}.data"], numbered)
        if name in replaceable or not os.path.lexists(out.parent / name)
    )
    return dict(zip(dict.fromkeys(model.weight_files.values()), names, strict=False))


def _weights_of(path: Path) -> dict[str, Path]:
    try:
        return find_weights(read_graph(path) or ModelProto(), path)
    except OrtmatrixError:
        return {}


def write_variant(proto: ModelProto, names: Mapping[Path, str], out: Path) -> list[Path]:
    """Write a model whose weight files get these names. The model file is last."""
    proto = copy_of(proto)
    embed(proto, lambda extent: Path(extent.location) not in names)
    needed = {Path(extent_of(tensor).location) for tensor in external_tensors(proto)}
    relocate(proto, lambda location: names[Path(location)])
    for file in needed:
        copy_atomically(file, out.parent / names[file])
    with replacing(out) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    return [*(out.parent / names[file] for file in needed), out]


def write_stamp(model: Model, opset: int, ir_version: int, out: Path, workspace: Workspace) -> None:
    model.refuse_as_output(out)
    source, locations = model.path, {location: location for location in model.weight_files}
    if not all(_can_hold(out, location, file) for location, file in model.weight_files.items()):
        names = weight_names(model, out)
        locations = {location: names[file] for location, file in model.weight_files.items()}
        renamed = ModelProto.FromString(model.path.read_bytes())
        relocate(renamed, locations.__getitem__)
        source = workspace.new_path(".onnx")
        source.write_bytes(renamed.SerializeToString())
    remove_leftovers(out.parent)
    with replacing(out) as temporary:
        temporary.touch()
        command = [sys.executable, "-I", str(PROBES / "probe.py"), "stamp", str(source)]
        command += [str(opset), str(ir_version), str(temporary)]
        ended = workspace.children.run(command, timeout=_STAMP_SECONDS)
        if ended.code:
            raise OrtmatrixError(f"Cannot write {out}: {ended.last_line}.", "Name another file.")
        for location, file in model.weight_files.items():
            beside = out.parent / locations[location]
            if not _holds(beside, file):
                copy_atomically(file, beside)


def _holds(beside: Path, file: Path) -> bool:
    # Newer runtimes refuse a link out of the folder of a model that is not a link itself.
    if not beside.is_file() or not beside.resolve().is_relative_to(beside.parent.resolve()):
        return False
    return is_same_file(beside, file) or filecmp.cmp(beside, file, shallow=False)


def _can_hold(out: Path, location: str, file: Path) -> bool:
    beside = out.parent / location
    is_free = not beside.exists() and not beside.is_symlink() and beside != out
    return is_free or _holds(beside, file)
