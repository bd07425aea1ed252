"""Run onnx.checker on a model file."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import open_model
from ortmatrix.model.weights import extent_of, external_tensors
from ortmatrix.workspace.paths import PROBES
from ortmatrix.workspace.workspace import Workspace

_CHECK_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Check:
    checker: str
    full_check: str
    message: str


def write_checkable(proto: ModelProto, workspace: Workspace) -> Path:
    """Write a copy whose external tensors, already validated, all point at one file of zeros.

    The checker reads none of them, but refuses symlinks and hard links that runtimes accept.
    """
    path, copy = workspace.new_path(".onnx"), copy_of(proto)
    zeros, largest = path.with_suffix(".data"), 0
    for tensor in external_tensors(copy):
        length = extent_of(tensor).length
        largest = max(largest, length)
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value=zeros.name)
        tensor.external_data.add(key="length", value=str(length))
    with zeros.open("wb") as file:
        file.truncate(largest)
    path.write_bytes(copy.SerializeToString())
    return path


def check(path: Path, workspace: Workspace) -> Check:
    checked, unusable = path.absolute(), None
    try:
        model = open_model(path, workspace)
    except OrtmatrixError as error:
        unusable = error.problem
    else:
        if model.weight_files:
            checked = write_checkable(model.proto, workspace)
    problems: list[str | None] = []
    if checked.is_file():
        command = [sys.executable, "-P", str(PROBES / "checker.py"), str(checked)]
        ended = workspace.children.run(command, timeout=_CHECK_SECONDS)
        lines = ended.output.splitlines()
        problems = [json.loads(line)["problem"] for line in lines if line.startswith('{"problem"')]
    plain, full = [*problems, *[unusable or "onnx's checker crashed or hung"] * 2][:2]
    plain, full = plain or unusable, full or unusable
    return Check(
        checker="error" if plain else "ok",
        full_check="error" if full else "ok",
        message=plain or full or "",
    )
