"""`ortmatrix scan`."""

import argparse
from pathlib import Path

from ortmatrix.build_mlp import example_model
from ortmatrix.cli.cases import open_cases
from ortmatrix.cli.printing import print_matrices
from ortmatrix.config import find_config
from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import write_atomically
from ortmatrix.outputs.data_files import save_samples
from ortmatrix.reports.folder import folder_names, matrix_files, require_writable, write_reports
from ortmatrix.reports.hand_over import render_hand_over
from ortmatrix.runtimes.environments import Environments, open_environments
from ortmatrix.scan.plan import make_plan
from ortmatrix.scan.steps import Scan, primary_hand_over, run_scan


def run(arguments: argparse.Namespace) -> int:
    config = find_config()
    selectors, targets = arguments.runtime, arguments.target
    with open_environments(offline=arguments.offline) as environments:
        say = environments.workspace.progress.say
        if not selectors and not targets:
            selectors, targets = config.runtimes, config.targets
        elif config.targets:
            say("--runtime and --target replace the runtimes and targets of pyproject.toml.")
        require_writable(arguments.out)
        models = list(dict.fromkeys(arguments.models)) or config.models()
        if not models and config.targets:
            # The example would meet the targets, and a release check would pass unearned.
            raise OrtmatrixError(
                "pyproject.toml names targets but no models.",
                'Name a model, or add models = ["*.onnx"] to [tool.ortmatrix].',
            )
        if not models:
            say("No model was named, so this scans an example.")
            models = [_example(arguments.out)]
        cases = open_cases(models, arguments, config, environments)
        plan = make_plan(
            selectors,
            targets,
            environments.catalogue,
            names=config.target_names,
            all_patches=arguments.all_patches,
        )
        results = []
        for case, name in zip(cases, folder_names(models), strict=True):
            scan = run_scan(case, plan, environments, arguments.command_line)
            _save(scan, arguments.out / name, environments)
            results.append((scan.matrix, arguments.out / name))
    return print_matrices(results, arguments.format)


def _example(out: Path) -> Path:
    """Beside its report, and left alone when it is there, so that its results stay cached."""
    path, content = out / "mlp" / "mlp.onnx", example_model()
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)
    return path


def _save(scan: Scan, folder: Path, environments: Environments) -> None:
    files = matrix_files(scan.matrix)
    if facts := primary_hand_over(scan, environments):
        files |= render_hand_over(facts)
    else:
        say = environments.workspace.progress.say
        say("The primary runtime could not be measured, so there are no hand-over files.")
    inputs, baseline = scan.matrix.measurements[0].inputs, scan.judge.baseline
    if inputs and inputs.file and baseline:
        save_samples(baseline.inputs.bundle, folder / inputs.file, unless=scan.case.options.inputs)
    write_reports(folder, files)
