"""`ortmatrix scan`."""

import argparse
from pathlib import Path

from ortmatrix.build_mlp import example_model
from ortmatrix.cli.config import Config, find_config
from ortmatrix.cli.model_search import models_at
from ortmatrix.cli.options import options_for, require_flags_named
from ortmatrix.cli.printing import print_overview
from ortmatrix.collect.batch import Batch, Request
from ortmatrix.collect.plan import make_plan
from ortmatrix.collect.program.recording import is_recording, model_and_options
from ortmatrix.collect.stored import ReportContents
from ortmatrix.errors import OrtmatrixError
from ortmatrix.judge.gate.pins import shared_pins
from ortmatrix.reports.folder import folder_names, report_path, write_reports, write_scan
from ortmatrix.reports.formats.page import render_index
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline.overview import Entry, Overview
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.version import VERSION
from ortmatrix.workspace.cache import recall, remember
from ortmatrix.workspace.destinations import place_for, require_writable
from ortmatrix.workspace.files import write_atomically
from ortmatrix.workspace.workspace import Workspace, open_workspace


def run(arguments: argparse.Namespace) -> int:
    config, out = find_config(), arguments.out
    require_writable(out)
    with open_workspace(offline=bool(arguments.offline)) as workspace:
        catalogue = Catalogue(workspace)
        if (arguments.runtimes or arguments.targets) and config.has_targets:
            workspace.progress.say(
                "--runtime and --target replace the runtimes and targets of pyproject.toml."
            )
        models = _models(arguments, config, workspace)
        requests = [_request(path, arguments, config, catalogue) for path in models]
        batch = Batch(workspace, catalogue, arguments.command_line)
        batch.scan(requests, lambda facts: require_flags_named(facts, arguments, config))
        entries, index = [], report_path(out, "index.html")
        for number, (request, name) in enumerate(zip(requests, folder_names(models), strict=True)):
            contents = batch.results.get(number)
            matrix = (
                _save(contents, request, out / name, workspace, index.name if models[1:] else "")
                if contents
                else None
            )
            page = report_path(out / name, "matrix.html")
            entries.append(Entry(request.model, page, matrix, batch.errors.get(number)))
        matrices = [entry.matrix for entry in entries if entry.matrix]
        newest = catalogue.newest({row.package for one in matrices for row in one.runtimes})
    overview = Overview(entries, shared_pins(matrices, newest), index)
    if len(entries) > 1:
        write_reports(out, {"index.html": render_index(overview)})
    return print_overview(overview, arguments.format, verbose=arguments.verbose)


def _request(
    path: Path, arguments: argparse.Namespace, config: Config, catalogue: Catalogue
) -> Request:
    model, recorded = model_and_options(path) if is_recording(path) else (path, {})
    options = options_for(model, arguments, config, recorded=recorded)
    return Request(model, options, make_plan(options, catalogue, config.target_names))


def _models(arguments: argparse.Namespace, config: Config, workspace: Workspace) -> list[Path]:
    if named := arguments.models or config.models():
        return list(dict.fromkeys(m for path in named for m in models_at(path, arguments.out)))
    if config.has_targets:  # The example would meet them, and a release check would pass unearned.
        raise OrtmatrixError(
            "pyproject.toml names targets but no models.",
            'Name a model, or add models = ["*.onnx"] to [tool.ortmatrix].',
        )
    workspace.progress.say("No model was named, so this scans an example.")
    record = workspace.cache.fact("example", VERSION)
    content = recall(record, bytes) or example_model()  # Making it would import onnx.
    remember(record, content)
    path = place_for(arguments.out / "mlp" / "mlp.onnx", lambda old: old.read_bytes() == content)
    if not path.is_file():
        write_atomically(path, content)
    return [path]


def _save(
    scan: ReportContents, request: Request, folder: Path, workspace: Workspace, index: str
) -> Matrix:
    if not scan.hand_over:
        workspace.progress.say(
            "No hand-over files: the installed onnxruntime could not be measured."
        )
    saved = Path(scan.saved_inputs) if scan.saved_inputs else None
    sources = [request.model, *scan.weight_files, *request.options.files]
    return write_scan(folder, scan.matrix, scan.hand_over, saved, sources, index)
