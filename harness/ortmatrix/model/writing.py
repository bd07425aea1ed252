"""Write a model, with its external weight files next to it."""

import filecmp
import itertools
import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.model.weights import embed, extent_of, external_tensors, relocate
from ortmatrix.workspace.destinations import free_paths, is_same_file, require_replaceable
from ortmatrix.workspace.files import remove_leftovers, write_together
from ortmatrix.workspace.paths import PROBES
from ortmatrix.workspace.workspace import Workspace

_STAMP_SECONDS = 3600


def weight_names(model: Model, out: Path) -> dict[Path, str]:
    """Choose a name beside `out` for each of the model's weight files.

    A file that is there keeps its bytes: a copy of an earlier `out` may still use it.
    """
    names: dict[Path, str] = {}
    for file in dict.fromkeys(model.weight_files.values()):
        numbered = (f"{out.name}.{number}.data" for number in itertools.count(1))
        choices = map(out.with_name, itertools.chain([f"{out.name}.data"], numbered))
        free = free_paths(choices, partial(_is_a_copy_of, file))
        names[file] = next(path.name for path in free if path.name not in names.values())
    return names


def _is_a_copy_of(file: Path, other: Path) -> bool:
    return not is_same_file(file, other) and filecmp.cmp(file, other, shallow=False)


def write_variant(proto: ModelProto, names: Mapping[Path, str], out: Path) -> list[Path]:
    """Write a model whose weight files get these names. The model file is last."""
    proto = copy_of(proto)
    embed(proto, lambda extent: Path(extent.location) not in names)
    needed = {Path(extent_of(tensor).location) for tensor in external_tensors(proto)}
    relocate(proto, lambda location: names[Path(location)])
    weights: dict[Path, bytes | Path] = {out.parent / names[file]: file for file in needed}
    write_together(weights | {out: proto.SerializeToString()})
    return [*weights, out]


def write_stamp(model: Model, opset: int, ir_version: int, out: Path, workspace: Workspace) -> None:
    require_replaceable(out, model.files)
    source, locations = model.path, {location: location for location in model.weight_files}
    if not all(
        _can_keep_location(out, location, file) for location, file in model.weight_files.items()
    ):
        names = weight_names(model, out)
        locations = {location: names[file] for location, file in model.weight_files.items()}
        renamed = ModelProto.FromString(model.path.read_bytes())
        relocate(renamed, locations.__getitem__)
        source = workspace.new_path(".onnx")
        source.write_bytes(renamed.SerializeToString())
    stamped = workspace.new_path(".onnx")
    command = [sys.executable, "-I", str(PROBES / "probe.py"), "stamp", str(source)]
    command += [str(opset), str(ir_version), str(stamped)]
    ended = workspace.children.run(command, timeout=_STAMP_SECONDS)
    if ended.code:
        raise OrtmatrixError(f"Cannot write {out}: {ended.last_line}.", "Name another file.")
    weights = {out.parent / locations[name]: file for name, file in model.weight_files.items()}
    missing = {
        beside: file for beside, file in weights.items() if not _has_same_weights(beside, file)
    }
    remove_leftovers(out.parent)
    write_together(missing | {out: stamped})


def _has_same_weights(beside: Path, file: Path) -> bool:
    beside = Path(os.path.realpath(beside.parent), beside.name)
    # Newer runtimes refuse a link out of the folder of a model that is not a link itself.
    if not beside.is_file() or not beside.resolve().is_relative_to(beside.parent.resolve()):
        return False
    return is_same_file(beside, file) or filecmp.cmp(beside, file, shallow=False)


def _can_keep_location(out: Path, location: str, file: Path) -> bool:
    beside = out.parent / location
    is_free = any(free_paths([beside])) and not is_same_file(beside, out)
    return is_free or _has_same_weights(beside, file)
