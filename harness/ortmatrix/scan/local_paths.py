"""Keeping this machine's folders out of the messages in a matrix, which is handed to others."""

import os
import re
import sys
from pathlib import Path

from ortmatrix.model.model import Model
from ortmatrix.paths import PROBES
from ortmatrix.results.matrix import Matrix
from ortmatrix.results.texts import PROSE_KEYS, with_texts_changed, without_folders
from ortmatrix.workspace.workspace import Workspace


def without_local_paths(matrix: Matrix, model: Model, workspace: Workspace) -> Matrix:
    stamped_copy = re.compile(re.escape(str(workspace.scratch)) + r"\S*?\.onnx")
    files = (model.path.absolute(), model.path.resolve(), *model.weight_files.values())
    folders = [file.parent for file in files]
    folders += [workspace.scratch, workspace.cache.folder, PROBES, Path(sys.prefix), Path.home()]
    folders += [
        Path(word).parent for word in matrix.measurements[0].run_flags if os.path.isabs(word)
    ]
    hide = without_folders(folders)
    return with_texts_changed(
        matrix, lambda text: hide(stamped_copy.sub("stamped.onnx", text)), PROSE_KEYS
    )
