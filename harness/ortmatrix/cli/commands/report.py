"""`ortmatrix report`."""

import argparse
from pathlib import Path

from ortmatrix.cli.config import find_config
from ortmatrix.cli.printing import print_overview
from ortmatrix.cli.stored import judged_again
from ortmatrix.reports.folder import report_path, write_again
from ortmatrix.reports.matrix.storage import read_matrix
from ortmatrix.reports.outline.overview import Entry, Overview
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.workspace.workspace import open_workspace


def run(arguments: argparse.Namespace) -> int:
    parts = [read_matrix(path) for path in arguments.files]
    with open_workspace(offline=bool(arguments.offline)) as workspace:
        matrix = judged_again(parts, arguments, find_config(), Catalogue(workspace))
    folder = write_again(arguments.out, matrix, arguments.files)
    entry = Entry(Path(matrix.model.name), report_path(folder, "matrix.html"), matrix)
    return print_overview(
        Overview([entry], {}, entry.page), arguments.format, verbose=arguments.verbose
    )
