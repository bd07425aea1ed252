"""`ortmatrix fix`."""

import argparse

from ortmatrix.cli.options import request_for
from ortmatrix.config import find_config
from ortmatrix.destinations import is_same_file
from ortmatrix.errors import OrtmatrixError
from ortmatrix.fix.steps import repair
from ortmatrix.reports.terminal_answers import render_repair
from ortmatrix.results.storage import to_json
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.scan.axis_flags import require_named
from ortmatrix.scan.prepared_model import prepare_model


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=arguments.offline) as environments:
        request = request_for(arguments.model, arguments, find_config(), environments.catalogue)
        prepared = prepare_model(request.model, request.options, environments)
        require_named([prepared.facts], dict(arguments.dim), dict(arguments.shape))
        out, rejected = arguments.out, arguments.keep_rejected
        if rejected and is_same_file(rejected, out):
            raise OrtmatrixError(
                "--keep-rejected names OUT, which only a verified copy may be.",
                "Name another file.",
            )
        result = repair(prepared, request.plan, environments, out, rejected)
    print(to_json(result) if arguments.format == "json" else render_repair(result))
    return result.exit_code
