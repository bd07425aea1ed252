"""`ortmatrix explain`."""

import argparse

from ortmatrix.cli.config import find_config
from ortmatrix.cli.options import options_for, require_flags_named
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.collect.samples.recording import model_and_options
from ortmatrix.reports.formats.explain_and_fix import render_explanation
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.tools.explain import explanation_of, step_after
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select_one
from ortmatrix.tools.explain.steps import explain
from ortmatrix.workspace.destinations import require_replaceable


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=bool(arguments.offline)) as environments:
        config = find_config()
        model, recorded = model_and_options(arguments.model)
        options = options_for(model, arguments, config, recorded=recorded)
        prepared = prepare_model(model, options, environments)
        require_flags_named([prepared.facts], arguments, config)
        selector = "@".join([arguments.runtime, *(arguments.cpu or ())[-1:]])
        deployment = select_one(selector, environments.catalogue)
        if arguments.reproducer:
            prepared.model.require_graph("cut a reproducer from")
            require_replaceable(arguments.reproducer, prepared.files)
        found = explain(prepared, deployment, environments, arguments.reproducer)
        explanation = explanation_of(found, wants_reproducer=bool(arguments.reproducer))
    if arguments.format == "json":
        print(to_json(explanation))
    else:
        step = step_after(explanation, str(prepared.model.path), options.run_flags())
        print(render_explanation(prepared.facts, explanation, step))
    return 3 if explanation.verdict == "unavailable" else 0
