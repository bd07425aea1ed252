"""What onnx's checker says of a file."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import open_model
from ortmatrix.model.weights import relocate
from ortmatrix.paths import PROBES
from ortmatrix.workspace.workspace import Workspace

_CHECK_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Check:
    checker: str
    full_check: str
    message: str


def checkable(proto: ModelProto) -> ModelProto:
    """A copy whose weights, vetted already, the checker does not look for.

    It would refuse the symlinks of a Hugging Face cache, which runtimes accept.
    """
    copy = copy_of(proto)
    relocate(copy, lambda _: "#vetted")
    return copy


def check(path: Path, workspace: Workspace) -> Check:
    checked, unusable = path.absolute(), None
    try:
        model = open_model(path, workspace)
    except OrtmatrixError as error:
        unusable = error.problem
    else:
        if model.weight_files:
            checked = workspace.new_path(".onnx")
            checked.write_bytes(checkable(model.proto).SerializeToString())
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
