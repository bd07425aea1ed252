"""`ortmatrix report`."""

import argparse
from pathlib import Path, PureWindowsPath

from ortmatrix.cli.printing import print_overview
from ortmatrix.cli.stored import judged_again
from ortmatrix.config import find_config
from ortmatrix.files import is_same_file
from ortmatrix.reports.folder import folder_names, matrix_files, write_reports
from ortmatrix.reports.overview import Entry, Overview
from ortmatrix.results.storage import read_matrix
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.workspace.workspace import open_workspace


def run(arguments: argparse.Namespace) -> int:
    parts = [read_matrix(path) for path in arguments.files]
    with open_workspace(offline=arguments.offline) as workspace:
        matrix = judged_again(parts, arguments, find_config(), Catalogue(workspace))
    # The name comes from a file, so only its last part may become a folder.
    name = folder_names([Path(PureWindowsPath(matrix.model.name).name or "model")])[0]
    folder, files = arguments.out / name, matrix_files(matrix, name)
    if any(is_same_file(folder / "matrix.json", path) for path in arguments.files):
        if matrix == parts[0]:
            del files["matrix.json"]
        else:  # What was stored is never overwritten by something else.
            folder = arguments.out / f"{name}-merged"
    write_reports(folder, files)
    overview = Overview([Entry(Path(matrix.model.name), folder, matrix)], {}, folder)
    return print_overview(overview, arguments.format)
