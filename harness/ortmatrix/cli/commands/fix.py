"""`ortmatrix fix`."""

import argparse

from ortmatrix.cli.options import options_for
from ortmatrix.config import find_config
from ortmatrix.reports.folder import require_writable
from ortmatrix.reports.terminal_answers import render_repair
from ortmatrix.results.storage import to_json
from ortmatrix.retarget.steps import repair
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.scan.case import open_cases
from ortmatrix.scan.plan import make_plan


def run(arguments: argparse.Namespace) -> int:
    config = find_config()
    with open_environments(offline=arguments.offline) as environments:
        options = options_for(arguments.model, arguments, config)
        [case] = open_cases([(arguments.model, options)], environments, dims=dict(arguments.dim))
        require_writable(arguments.out.parent)
        plan = make_plan(
            [],
            arguments.target,
            environments.catalogue,
            names=config.target_names,
            all_patches=arguments.all_patches,
        )
        result = repair(case, plan.targets, arguments.out, environments)
    print(to_json(result) if arguments.format == "json" else render_repair(result))
    return result.exit_code
