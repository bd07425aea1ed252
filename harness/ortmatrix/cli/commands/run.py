"""`ortmatrix run`."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

from ortmatrix.cli.config import find_config
from ortmatrix.cli.options import command_words, options_for, require_flags_named
from ortmatrix.cli.printing import print_overview
from ortmatrix.collect.plan import make_plan, with_ids
from ortmatrix.collect.program.command import Command
from ortmatrix.collect.program.models import ProgramModels
from ortmatrix.collect.program.steps import run_program
from ortmatrix.reports.folder import report_path, write_scan
from ortmatrix.reports.matrix.conclusions import conclude
from ortmatrix.reports.matrix.local_paths import without_local_paths
from ortmatrix.reports.outline.overview import Entry, Overview
from ortmatrix.reports.program_folder import acceptances, matrix_of, write_runs
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.workspace.destinations import require_writable
from ortmatrix.workspace.paths import PROBES


def run(arguments: argparse.Namespace) -> int:
    config = find_config()
    words = command_words(arguments, config)
    require_writable(arguments.out)
    with open_environments(offline=bool(arguments.offline)) as environments:
        workspace, catalogue = environments.workspace, environments.catalogue
        options = options_for(None, arguments, config)
        plan = make_plan(options, catalogue, config.target_names)
        models = ProgramModels(environments, lambda path: options_for(path, arguments, config))
        check = partial(require_flags_named, arguments=arguments, config=config)
        scan = run_program(Command(words, workspace), plan, options, models, environments, check)
        matrix = matrix_of(scan, words, options, arguments.command_line)
        folder = arguments.out / matrix.model.name
        matrix = replace(
            matrix,
            runtimes=tuple(write_runs(folder, scan)),
            targets=plan.unjudged_targets(options),
            accept=with_ids(
                acceptances(config.accept, models.all, config.acceptances_for), catalogue
            ),
        )
        local = [
            workspace.cache.folder,
            PROBES,
            Path.home(),
            *(m.path.parent for m in models.all if m.path),
        ]
        matrix = without_local_paths(matrix, workspace.scratch, local)
        matrix = conclude(matrix, catalogue.newest({row.package for row in matrix.runtimes}))
        write_scan(folder, matrix, None, None, [])
    page = report_path(folder, "matrix.html")
    overview = Overview([Entry(folder, page, matrix)], {}, page)
    return print_overview(overview, arguments.format, verbose=arguments.verbose)
