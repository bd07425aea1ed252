"""A program's runs as a matrix, and what its report folder holds beside that."""

import itertools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ortmatrix.collect.compare.cells import distance
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.command import STREAMS
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.recorder import folder_for, write_recording
from ortmatrix.collect.program.rows import ProgramRow
from ortmatrix.collect.program.steps import ProgramScan
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.measurement import BaselineFacts, Measurement
from ortmatrix.evidence.model_facts import ModelFacts, ProgramModelFacts
from ortmatrix.evidence.rules import Rules
from ortmatrix.reports.matrix.matrix import Acceptance, Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.program import output_name
from ortmatrix.version import VERSION
from ortmatrix.workspace.destinations import free_paths
from ortmatrix.workspace.files import digest_of, write_together
from ortmatrix.workspace.machine import this_host

_OWN_MARK = ".ortmatrix"
_LAUNCHERS = re.compile(r"(python|pypy)[\d.]*w?|py|(ba|z|da)?sh|env|uv|poetry|pdm|run|-.*|.*=.*")


def program_name(words: Sequence[str]) -> str:
    """Name a command by its script or tool: `python -m pytest tests` is pytest."""
    stems = (word if word.startswith("-") else Path(word).stem for word in words if " " not in word)
    name = next((stem for stem in stems if stem and not _LAUNCHERS.fullmatch(stem)), "")
    return _plain(name)[:60] or "program"


def _plain(text: str) -> str:
    return re.sub(r"[^\w.@-]+", "-", text).strip("-.")


def matrix_of(scan: ProgramScan, words: Sequence[str], options: Options, typed: str) -> Matrix:
    """Put the rows into a matrix, which says how they were measured."""
    models = {model: model.prepared for model in scan.models.all if model.prepared and model.load}
    facts = [
        replace(
            ProgramModelFacts(**vars(prepared.facts)),
            name=model.name,
            path=_as_typed(model.path),
            session=model.session.as_dict(),
            calls=scan.calls[model.number],
        )
        for model, prepared in models.items()
    ]
    rules = {
        output_name(output.name, model.name): prepared.rules.of(output.name)
        for model, prepared in models.items()
        for output in prepared.facts.outputs
    }
    widest = max(rules.values(), key=lambda rule: rule.tolerance, default=None)
    build = scan.baseline.build
    gaps = (gap.what for row in scan.rows for gap in row.result.gaps)
    measurement = Measurement(
        tool_version=VERSION,
        command=typed,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        host=this_host(),
        baseline=BaselineFacts(
            name=f"the program's own {build.package} {build.version}",
            version=build.version,
            ran_on=build.version,
        ),
        tolerance=widest.tolerance if widest else None,
        tolerances={name: rule.tolerance for name, rule in rules.items()},
        limits={name: rule.limits for name, rule in rules.items() if rule.limits},
        rules=Rules(widest, rules) if widest else None,
        run_flags=options.run_flags(),
        notes=tuple(scan.notes),
        not_exercised=tuple(dict.fromkeys(gaps)),
    )
    whole = ModelFacts(
        name=program_name(words),
        sha256=digest_of(sorted(one.sha256 for one in facts)),
        inputs=tuple(port for one in facts for port in one.inputs),
        outputs=tuple(port for one in facts for port in one.outputs),
    )
    return Matrix(
        model=whole,
        command=tuple(words),
        models=tuple(facts),
        runtimes=tuple(row.result for row in scan.rows),
        measurements=(measurement,),
        strict="met" if options.strict else None,
    )


def _as_typed(path: Path | None) -> str:
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path) if path else ""


def acceptances(
    entries: Sequence[Acceptance],
    models: Sequence[ProgramModel],
    of: Callable[[Path], Sequence[Acceptance]],
) -> list[Acceptance]:
    """Tie each entry to the models that it names. None is unused: a scan may need it."""

    def names(entry: Acceptance) -> tuple[str, ...]:
        return tuple(model.name for model in models if model.path and entry in of(model.path))

    return [replace(e, serves_others=True, models=names(e) if e.model else None) for e in entries]


def write_runs(folder: Path, scan: ProgramScan) -> list[RuntimeResult]:
    """Write what each run printed, and the call that shows a failure. Return the rows."""
    for mark in folder.glob(f"*/{_OWN_MARK}"):
        _clear(mark)
    _write_logs(folder, "baseline", scan.baseline_logs)
    results = []
    for row in scan.rows:
        result = row.result
        if (
            row.logs
            and (own := _write_logs(folder, result.id, row.logs))
            and row.model
            and result.fails
        ):
            samples = folder_for(row.model, own, set())
            write_recording(samples, row.model, [row.call] if row.call else [])
            files = [os.path.relpath(path, own) for path in own.rglob("*") if path.is_file()]
            (own / _OWN_MARK).write_text("\n".join(files), "utf-8")
            result = replace(result, samples=str(samples), explain_flags=_flags_for(row, scan))
        results.append(result)
    return results


def _flags_for(row: ProgramRow, scan: ProgramScan) -> tuple[str, ...]:
    """Return the flags under which `explain` sees in the samples what the program saw."""
    call, build = row.call, scan.baseline.build
    if not (call and call.ours.outputs and call.theirs.outputs):
        return ()
    is_published = build.package == ONNXRUNTIME.name and re.fullmatch(r"[\d.]+", build.version)
    flags = ("--baseline", build.version) if is_published else ()
    size = distance(call.theirs.outputs, call.ours.outputs)
    # The call before a turn is within its tolerance, which would hide what led to the turn.
    has_turned = size and row.result.first and row.result.first.output is None
    return (*flags, "--tolerance", f"{size / 2:.1g}") if has_turned else flags


def _write_logs(folder: Path, name: str, logs: Path) -> Path:
    names = (_plain(name)[-80:] + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    own = next(free_paths(folder / one for one in names))
    write_together(
        {own / _OWN_MARK: "\n".join(STREAMS), **{own / one: logs / one for one in STREAMS}}
    )
    return own


def _clear(mark: Path) -> None:
    """Remove the files that an earlier run listed in its mark, and then the empty folders."""
    own, listed = mark.parent, set(mark.read_text("utf-8", "replace").splitlines())
    for parent, _, names in os.walk(own, topdown=False):
        for path in (Path(parent, name) for name in names):
            if path == mark or os.path.relpath(path, own) in listed:
                path.unlink()
        if not os.listdir(parent):
            os.rmdir(parent)
