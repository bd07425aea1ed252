"""`ortmatrix fix`."""

import argparse

from ortmatrix.cli.config import find_config
from ortmatrix.cli.options import options_for, require_flags_named
from ortmatrix.collect.plan import make_plan
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.collect.samples.recording import model_and_options
from ortmatrix.errors import OrtmatrixError
from ortmatrix.reports.formats.explain_and_fix import render_repair
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.tools.fix import repair_of
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.tools.fix.steps import repair
from ortmatrix.workspace.destinations import is_same_file


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=bool(arguments.offline)) as environments:
        config = find_config()
        model, recorded = model_and_options(arguments.model)
        options = options_for(model, arguments, config, recorded=recorded)
        plan = make_plan(options, environments.catalogue, config.target_names)
        prepared = prepare_model(model, options, environments)
        require_flags_named([prepared.facts], arguments, config)
        out, rejected = arguments.out, arguments.keep_rejected
        if rejected and is_same_file(rejected, out):
            raise OrtmatrixError(
                "--keep-rejected names OUT, which only a verified copy may be.",
                "Name another file.",
            )
        result = repair_of(
            repair(prepared, plan, environments, out, rejected, arguments.allow_loss)
        )
    print(to_json(result) if arguments.format == "json" else render_repair(prepared.facts, result))
    return result.exit_code
