"""`ortmatrix report`."""

import argparse
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from ortmatrix.cli.printing import print_matrices
from ortmatrix.config import find_config
from ortmatrix.files import is_same_file
from ortmatrix.reports.folder import folder_names, matrix_files, write_reports
from ortmatrix.results.conclusions import conclude
from ortmatrix.results.merge import merge
from ortmatrix.results.storage import read_matrix
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.resolve import TargetResolver
from ortmatrix.workspace.workspace import open_workspace


def run(arguments: argparse.Namespace) -> int:
    parts = [read_matrix(path) for path in arguments.files]
    matrix, config = parts[0] if len(parts) == 1 else merge(parts), find_config()
    if wanted := arguments.target or ([] if matrix.targets else config.targets):
        with open_workspace(offline=arguments.offline) as workspace:
            resolver = TargetResolver(
                catalogue=Catalogue(workspace),
                names=config.target_names,
                all_patches=arguments.all_patches,
            )
            targets = tuple(resolver.resolve(text).unjudged() for text in wanted)
        matrix = conclude(replace(matrix, targets=targets))
    # The name comes from a file, so only its last part may become a folder.
    name = folder_names([Path(PureWindowsPath(matrix.model.name).name or "model")])[0]
    folder, files = arguments.out / name, matrix_files(matrix)
    if any(is_same_file(folder / "matrix.json", path) for path in arguments.files):
        if matrix == parts[0]:
            del files["matrix.json"]
        else:  # What was stored is never overwritten by something else.
            folder = arguments.out / f"{name}-merged"
    write_reports(folder, files)
    return print_matrices([(matrix, folder)], arguments.format)
