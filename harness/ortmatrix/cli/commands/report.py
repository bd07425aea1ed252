"""`ortmatrix report`."""

import argparse

from ortmatrix.cli.config import find_config
from ortmatrix.cli.printing import overview_of, print_overview
from ortmatrix.cli.stored import judged_again
from ortmatrix.reports.folder import write_again
from ortmatrix.reports.matrix.storage import read_matrix
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.workspace.workspace import open_workspace


def run(arguments: argparse.Namespace) -> int:
    parts = [read_matrix(path) for path in arguments.files]
    with open_workspace(offline=bool(arguments.offline)) as workspace:
        matrix = judged_again(parts, arguments, find_config(), Catalogue(workspace))
    folder = write_again(arguments.out, matrix, arguments.files)
    return print_overview(overview_of(matrix, folder), arguments.format, verbose=arguments.verbose)
