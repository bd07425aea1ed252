"""`ortmatrix diff`."""

import argparse
from dataclasses import replace
from pathlib import Path

from ortmatrix.cli.config import Config, find_config
from ortmatrix.cli.options import options_for, require_flags_named, settings_of
from ortmatrix.cli.stored import judged_again
from ortmatrix.collect.from_model import Scan, scan_model_file
from ortmatrix.collect.plan import Plan, make_plan
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.errors import OrtmatrixError
from ortmatrix.judge.gate.losses import diff_exit_code, row_changes
from ortmatrix.reports.folder import write_reports
from ortmatrix.reports.formats.diff import diff_as_markdown, diff_for_terminal
from ortmatrix.reports.making import gated_again, matrix_of
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.storage import read_matrix, to_json
from ortmatrix.reports.tools.diff import diff_of
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.environments import Environments, open_environments
from ortmatrix.tools.diff import OutputChange, compare_outputs
from ortmatrix.wording import listing
from ortmatrix.workspace.destinations import require_writable


def run(arguments: argparse.Namespace) -> int:
    old, new = (
        _file_of(arguments.old, arguments.new),
        _file_of(arguments.new, arguments.old),
    )
    if arguments.out:
        require_writable(arguments.out)
    with open_environments(offline=bool(arguments.offline)) as environments:
        sides = _measured([old, new], arguments, find_config(), environments)
        outputs = OutputChange("stored")
        if isinstance(sides[0], Scan) and isinstance(sides[1], Scan):
            outputs = compare_outputs(sides[0], sides[1])
        before, after = _for_the_same_targets(sides, environments.catalogue)
    found, names = diff_of(before, after, outputs), [before.model.name, after.model.name]
    title = f"{names[1]} against " + (names[0] if names[0] != names[1] else "its old version")
    markdown = diff_as_markdown(found, title)
    if arguments.out:
        write_reports(arguments.out, {"diff.md": markdown, "diff.json": to_json(found, indent=1)})
    texts = {"table": diff_for_terminal(found, title), "markdown": markdown, "json": to_json(found)}
    print(texts[arguments.format])
    status = outputs.status if arguments.same_outputs else "met"
    return diff_exit_code(list(row_changes(before, after)), after, status)


def _for_the_same_targets(sides: list[Scan | Matrix], catalogue: Catalogue) -> list[Matrix]:
    """Judge both sides for the targets of either."""
    matrices = [
        side if isinstance(side, Matrix) else matrix_of(side.evidence, side.judgement)
        for side in sides
    ]
    targets = tuple({target.name: target for one in matrices for target in one.targets}.values())
    known = catalogue.versions({row.package for one in matrices for row in one.runtimes})
    return [gated_again(replace(one, targets=targets), known) for one in matrices]


def _file_of(path: Path, other: Path) -> Path:
    """Find one side of a diff: a model, or a matrix.json.

    In a folder of several reports, the other side's name tells which.
    """
    if not path.is_dir():
        return path
    files = list(path.glob("matrix.json")) or sorted(path.glob("*/matrix.json"))
    files = [file for file in files if file.parent.name == other.stem] or files
    if len(files) == 1:
        return files[0]
    held = f"the reports of {listing(file.parent.name for file in files)}" if files else "no report"
    raise OrtmatrixError(
        f"{path} holds {held}.", "Name one model, its matrix.json, or the folder that has that."
    )


def _measured(
    files: list[Path],
    arguments: argparse.Namespace,
    config: Config,
    environments: Environments,
) -> list[Scan | Matrix]:
    sides = [read_matrix(file) if file.suffix.lower() == ".json" else file for file in files]
    catalogue, models = environments.catalogue, [side for side in sides if isinstance(side, Path)]
    stored = [side for side in sides if isinstance(side, Matrix)]
    # An old file seldom lies where pyproject.toml names it, and both need the same settings.
    configured = models[-1] if models else Path(stored[-1].model.path)
    folders = (file.parent for file in files if file not in models)
    lent = settings_of(stored[0].measurements[0], next(folders)) if stored and models else {}
    options = options_for(configured, arguments, config, lent)
    if stored and not options.runtimes and not options.targets:
        rows = [row for row in stored[0].runtimes if row.is_a_release or row.id == "primary"]
        options = replace(options, runtimes=tuple(row.id for row in rows) or ("primary",))
    is_narrowed = not models and (arguments.runtimes or arguments.targets)
    plan = make_plan(options, catalogue, config.target_names) if models or is_narrowed else Plan(())
    plan = replace(plan, seeks_releases=False)
    chosen = {one.id for one in (*plan.deployments, *plan.implied)}
    prepared = {model: prepare_model(model, options, environments) for model in models}
    if facts := [one.facts for one in prepared.values()]:
        require_flags_named(facts, arguments, config)

    def measured(side: Matrix | Path) -> Scan | Matrix:
        if isinstance(side, Path):
            return scan_model_file(prepared[side], plan, environments)
        rows = tuple(row for row in side.runtimes if row.id in chosen or not is_narrowed)
        return judged_again([replace(side, runtimes=rows)], arguments, config, catalogue)

    return list(map(measured, sides))
