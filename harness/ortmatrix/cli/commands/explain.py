"""`ortmatrix explain`."""

import argparse
from dataclasses import replace
from pathlib import Path

from ortmatrix.cli.config import find_config
from ortmatrix.cli.options import options_for, require_flags_named
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.collect.samples.recording import model_and_options
from ortmatrix.reports.formats.bug_report import FIRST_LINE, render_bug_report
from ortmatrix.reports.formats.explain_and_fix import render_explanation
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.outline.next_step import NextStep, fix_step
from ortmatrix.reports.tools.explain import explanation_of, may_be_fixable
from ortmatrix.reports.tools.results import Explanation
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select_one
from ortmatrix.tools.explain.result import Explained, Reproducer
from ortmatrix.tools.explain.steps import explain
from ortmatrix.tools.fix.trial import can_fix
from ortmatrix.wording import path_argument
from ortmatrix.workspace.destinations import place_for, require_replaceable
from ortmatrix.workspace.files import starts_with, write_atomically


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
        if explanation.reproducer:
            explanation = _with_bug_report(explanation, explanation.reproducer, found)
        if arguments.format == "json":
            print(to_json(explanation))
        else:
            step = NextStep()
            if may_be_fixable(explanation) and can_fix(prepared, deployment, environments):
                path = path_argument(str(prepared.model.path))
                step = fix_step(path, ["--target", explanation.runtime], options.run_flags())
            print(render_explanation(prepared.facts, explanation, step))
    return 3 if explanation.verdict == "unavailable" else 0


def _with_bug_report(explanation: Explanation, made: Reproducer, found: Explained) -> Explanation:
    path = place_for(Path(made.model).with_suffix(".md"), lambda old: starts_with(old, FIRST_LINE))
    write_atomically(path, render_bug_report(explanation, found))
    return replace(explanation, reproducer=replace(made, report=str(path)))
