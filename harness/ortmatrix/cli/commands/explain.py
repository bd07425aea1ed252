"""`ortmatrix explain`."""

import argparse

from ortmatrix.cli.options import options_for
from ortmatrix.config import find_config
from ortmatrix.explain.reproducer import reproducer_files
from ortmatrix.explain.steps import explain
from ortmatrix.reports.folder import require_writable
from ortmatrix.reports.stories import NextStep
from ortmatrix.reports.terminal_answers import render_explanation
from ortmatrix.results.answers import Explanation
from ortmatrix.results.remedies import FIXABLE
from ortmatrix.results.storage import to_json
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import select_one
from ortmatrix.scan.case import Case, open_cases
from ortmatrix.wording import command_line, path_argument


def run(arguments: argparse.Namespace) -> int:
    with open_environments(offline=arguments.offline) as environments:
        options = options_for(arguments.model, arguments, find_config())
        [case] = open_cases([(arguments.model, options)], environments, dims=dict(arguments.dim))
        runtime = select_one(arguments.runtime, environments.catalogue)
        if arguments.reproducer:
            case.model.require_graph("cut a reproducer from")
            for out in reproducer_files(arguments.reproducer):
                case.refuse_as_output(out)
            require_writable(arguments.reproducer.parent)
        explanation = explain(case, runtime, environments, arguments.reproducer)
    if arguments.format == "json":
        print(to_json(explanation))
    else:
        print(render_explanation(case.model.path.name, explanation, _next_step(case, explanation)))
    return 3 if explanation.verdict == "unavailable" else 0


def _next_step(case: Case, explanation: Explanation) -> NextStep:
    path, findings = case.model.path, explanation.findings
    words = ["scan", path_argument(str(path))]
    if any(f.cause in FIXABLE and f.pattern != "everywhere" for f in findings):
        out = path_argument(f"{path.stem}-fixed.onnx")
        words = ["fix", words[1], "--target", explanation.runtime, "-o", out]
    return NextStep(command=command_line(["ortmatrix", *words, *case.options.run_flags()]))
