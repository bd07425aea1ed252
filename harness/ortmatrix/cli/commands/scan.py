"""`ortmatrix scan`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from ortmatrix.build_mlp import example_model
from ortmatrix.cli.options import options_for
from ortmatrix.cli.printing import print_matrices
from ortmatrix.config import Config, find_config
from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import copy_atomically, is_same_file, write_atomically
from ortmatrix.reports.folder import folder_names, matrix_files, require_writable, write_reports
from ortmatrix.reports.hand_over import render_hand_over
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.scan.options import Options
from ortmatrix.scan.plan import Plan, make_plan
from ortmatrix.scan.replay import Finished, Replay
from ortmatrix.version import VERSION
from ortmatrix.workspace.cache import recall, remember
from ortmatrix.workspace.workspace import Workspace, open_workspace


def run(arguments: argparse.Namespace) -> int:
    config = find_config()
    require_writable(arguments.out)
    with open_workspace(offline=arguments.offline) as workspace:
        catalogue, say = Catalogue(workspace), workspace.progress.say
        selectors, targets = arguments.runtime, arguments.target
        if not selectors and not targets:
            selectors, targets = config.runtimes, config.targets
        elif config.targets:
            say("--runtime and --target replace the runtimes and targets of pyproject.toml.")
        names, every = config.target_names, arguments.all_patches
        plan = make_plan(selectors, targets, catalogue, names=names, all_patches=every)
        models = _models(arguments, config, workspace)
        requests = [(model, options_for(model, arguments, config)) for model in models]
        replay = Replay(requests, plan, catalogue.notes, workspace)
        scans = None if arguments.no_cache else replay.recall(arguments.command_line)
        if scans is None:
            scans = _measure(requests, plan, arguments, workspace, catalogue)
            replay.remember(scans)
        else:
            say("Nothing has changed, so these results are cached.")
        folders = [arguments.out / name for name in folder_names(models)]
        for scan, folder, (_, options) in zip(scans, folders, requests, strict=True):
            _save(scan, folder, options, workspace)
    results = [(scan.matrix, folder) for scan, folder in zip(scans, folders, strict=True)]
    return print_matrices(results, arguments.format)


def _models(arguments: argparse.Namespace, config: Config, workspace: Workspace) -> list[Path]:
    if models := list(dict.fromkeys(arguments.models)) or config.models():
        return models
    if config.targets:  # The example would meet them, and a release check would pass unearned.
        raise OrtmatrixError(
            "pyproject.toml names targets but no models.",
            'Name a model, or add models = ["*.onnx"] to [tool.ortmatrix].',
        )
    workspace.progress.say("No model was named, so this scans an example.")
    path, record = arguments.out / "mlp" / "mlp.onnx", workspace.cache.fact("example", VERSION)
    content = recall(record, bytes) or example_model()  # Making it would import onnx.
    remember(record, content)
    if not path.is_file() or path.read_bytes() != content:
        write_atomically(path, content)
    return [path]


def _measure(
    requests: Sequence[tuple[Path, Options]],
    plan: Plan,
    arguments: argparse.Namespace,
    workspace: Workspace,
    catalogue: Catalogue,
) -> list[Finished]:
    # Imported here, because these load onnx, which a cached scan does without.
    from ortmatrix.runtimes.environments import Environments
    from ortmatrix.scan.case import open_cases
    from ortmatrix.scan.finishing import finished_scan

    environments = Environments(workspace, catalogue)
    cases = open_cases(requests, environments, dims=dict(arguments.dim))
    return [finished_scan(case, plan, environments, arguments.command_line) for case in cases]


def _save(scan: Finished, folder: Path, options: Options, workspace: Workspace) -> None:
    files = matrix_files(scan.matrix)
    if scan.hand_over:
        files |= render_hand_over(scan.hand_over)
    else:
        workspace.progress.say("No hand-over files: the primary runtime could not be measured.")
    write_reports(folder, files)
    inputs = scan.matrix.measurements[0].inputs
    if scan.saved_inputs and inputs and inputs.file:
        is_the_users = options.inputs and is_same_file(options.inputs, folder / inputs.file)
        if not is_the_users:
            copy_atomically(Path(scan.saved_inputs), folder / inputs.file)
