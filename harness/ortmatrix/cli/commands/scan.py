"""`ortmatrix scan`."""

import argparse
from pathlib import Path

from ortmatrix.build_mlp import example_model
from ortmatrix.cli.options import request_for
from ortmatrix.cli.printing import print_overview
from ortmatrix.config import Config, find_config
from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import copy_atomically, is_same_file, write_atomically
from ortmatrix.policy.pins import shared_pins
from ortmatrix.reports.folder import (
    folder_names,
    index_in,
    matrix_files,
    require_writable,
    write_reports,
)
from ortmatrix.reports.hand_over import render_hand_over
from ortmatrix.reports.overview import Entry, Overview
from ortmatrix.reports.page import render_index
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.scan.model_search import models_at
from ortmatrix.scan.options import Options
from ortmatrix.scan.replay import ReportContents
from ortmatrix.scan.several import Batch
from ortmatrix.version import VERSION
from ortmatrix.workspace.cache import recall, remember
from ortmatrix.workspace.workspace import Workspace, open_workspace


def run(arguments: argparse.Namespace) -> int:
    config, out = find_config(), arguments.out
    require_writable(out)
    with open_workspace(offline=arguments.offline) as workspace:
        catalogue = Catalogue(workspace)
        if (arguments.runtime or arguments.target) and config.has_targets:
            workspace.progress.say(
                "--runtime and --target replace the runtimes and targets of pyproject.toml."
            )
        models = _models(arguments, config, workspace)
        requests = [request_for(model, arguments, config, catalogue) for model in models]
        batch = Batch(workspace, catalogue, arguments.command_line)
        batch.scan(requests, dict(arguments.dim), dict(arguments.shape))
        entries = []
        for number, (request, name) in enumerate(zip(requests, folder_names(models), strict=True)):
            if contents := batch.results.get(number):
                _save(contents, out / name, request.options, workspace)
            matrix = contents.matrix if contents else None
            entries.append(Entry(request.model, out / name, matrix, batch.errors.get(number)))
        matrices = [entry.matrix for entry in entries if entry.matrix]
        newest = catalogue.newest({row.package for one in matrices for row in one.runtimes})
    overview = Overview(entries, shared_pins(matrices, newest), index_in(out))
    if len(entries) > 1:
        write_reports(out, {overview.page.name: render_index(overview)})
    return print_overview(overview, arguments.format)


def _models(arguments: argparse.Namespace, config: Config, workspace: Workspace) -> list[Path]:
    if named := arguments.models or config.models():
        return list(dict.fromkeys(m for path in named for m in models_at(path, arguments.out)))
    if config.has_targets:  # The example would meet them, and a release check would pass unearned.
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


def _save(scan: ReportContents, folder: Path, options: Options, workspace: Workspace) -> None:
    files = matrix_files(scan.matrix, folder.name)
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
