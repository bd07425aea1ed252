"""`ortmatrix run`."""

import argparse
from dataclasses import replace
from functools import partial

from ortmatrix.cli.config import find_config
from ortmatrix.cli.options import command_words, options_for, require_flags_named
from ortmatrix.cli.printing import overview_of, print_overview
from ortmatrix.collect.plan import make_plan
from ortmatrix.collect.program.command import Command
from ortmatrix.collect.program.description import program_name
from ortmatrix.collect.program.models import ProgramModels
from ortmatrix.collect.program.run_folders import write_run_folders
from ortmatrix.collect.program.runner import Runner
from ortmatrix.collect.program.source import ProgramSource
from ortmatrix.collect.steps import Collector
from ortmatrix.reports.folder import write_scan
from ortmatrix.reports.making import matrix_of
from ortmatrix.reports.outline.outline import Scope
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.tools.fix.trial import converted_copy
from ortmatrix.workspace.destinations import require_writable


def run(arguments: argparse.Namespace) -> int:
    config = find_config()
    words = command_words(arguments, config)
    folder = arguments.out / program_name(words)
    require_writable(arguments.out)
    options = replace(options_for(None, arguments, config), accept=config.accept)
    with open_environments(offline=bool(arguments.offline)) as environments:
        catalogue, command = environments.catalogue, Command(words, environments.workspace)
        make_plan(options, catalogue, config.target_names)  # A wrong target is refused at once.
        models = ProgramModels(environments, lambda path: options_for(path, arguments, config))
        runner = Runner(command, options, models, environments)
        source = ProgramSource(runner, options, partial(converted_copy, environments))
        require_flags_named([m.prepared.facts for m in models.all if m.prepared], arguments, config)
        plan = make_plan(source.options, catalogue, config.target_names)
        runner.for_products = [options.applied_to(one) for one in plan.for_products]
        collector = Collector(source, plan, environments).run()
        write_run_folders(folder, source, collector)
        matrix = matrix_of(collector.evidence(), collector.judgement(), arguments.command_line)
    write_scan(folder, matrix, None, None, [], Scope(folder.name))
    return print_overview(overview_of(matrix, folder), arguments.format, verbose=arguments.verbose)
