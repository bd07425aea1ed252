"""`ortmatrix scan`."""

import argparse
from dataclasses import replace
from pathlib import Path

from ortmatrix.build_mlp import example_model
from ortmatrix.cli.config import Config, find_config
from ortmatrix.cli.model_search import models_at
from ortmatrix.cli.options import options_for, require_flags_named
from ortmatrix.cli.printing import print_overview
from ortmatrix.collect.batch import Batch, ModelToScan
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import make_plan
from ortmatrix.collect.samples.recording import is_recording, model_and_options
from ortmatrix.collect.stored import Collected
from ortmatrix.errors import OrtmatrixError
from ortmatrix.judge.gate.pins import shared_pins
from ortmatrix.judge.steps import judge_together
from ortmatrix.reports.folder import folder_names, report_path, write_reports, write_scan
from ortmatrix.reports.formats.page import render_index
from ortmatrix.reports.making import matrix_of
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.outline.outline import Scope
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
        paths = _models(arguments, config, workspace)
        models = [_model_to_scan(path, arguments, config, catalogue) for path in paths]
        batch = Batch(workspace, catalogue)
        batch.scan(models, lambda facts: require_flags_named(facts, arguments, config))
        collected = batch.results.values()
        known = catalogue.versions({r.package for one in collected for r in one.evidence.runtimes})
        judged = judge_together([(one.evidence, one.criteria) for one in collected], known)
        matrices = {
            number: matrix_of(one.evidence, judgement, arguments.command_line)
            for (number, one), judgement in zip(batch.results.items(), judged, strict=True)
        }
        pages = [report_path(out / name, "matrix.html") for name in folder_names(paths)]
        entries = [
            Entry(one.model, pages[number], matrices.get(number), batch.errors.get(number))
            for number, one in enumerate(models)
        ]
        overview = Overview(entries, shared_pins(judged, known), report_path(out, "index.html"))
        for number, one in batch.results.items():
            entry = entries[number]
            saved = _save(entry, one, models[number].options, overview.scope_of(entry), workspace)
            entries[number] = replace(entry, matrix=saved)
    if len(entries) > 1:
        write_reports(out, {"index.html": render_index(overview)})
    return print_overview(overview, arguments.format, verbose=arguments.verbose)


def _model_to_scan(
    path: Path, arguments: argparse.Namespace, config: Config, catalogue: Catalogue
) -> ModelToScan:
    model, recorded = model_and_options(path) if is_recording(path) else (path, {})
    options = options_for(model, arguments, config, recorded=recorded)
    return ModelToScan(model, options, make_plan(options, catalogue, config.target_names))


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
    entry: Entry, collected: Collected, options: Options, scope: Scope, workspace: Workspace
) -> Matrix:
    assert entry.matrix
    if not collected.hand_over:
        workspace.progress.say(
            "No hand-over files: the installed onnxruntime could not be measured."
        )
    saved = Path(collected.saved_inputs) if collected.saved_inputs else None
    sources = [entry.model, *collected.weight_files, *options.files]
    return write_scan(entry.page.parent, entry.matrix, collected.hand_over, saved, sources, scope)
