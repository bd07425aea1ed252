"""A folder for each run of a program: what it printed, and the call that shows a failure."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.command import STREAMS
from ortmatrix.collect.program.description import file_name_for
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.recorder import folder_for, write_recording
from ortmatrix.collect.program.source import ProgramSource
from ortmatrix.collect.program.tester import KeptRun
from ortmatrix.collect.steps import Collector
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.probing.protocol import Build
from ortmatrix.workspace.destinations import free_paths
from ortmatrix.workspace.files import write_together

_OWN_MARK = ".ortmatrix"


def write_run_folders(folder: Path, source: ProgramSource, collector: Collector) -> None:
    """Write the folders, and note in the evidence where each failing call and each copy lies."""
    for mark in folder.glob(f"*/{_OWN_MARK}"):
        _clear(mark)
    runner, keep_copy = source.runner, cache(partial(_keep_copy, folder))
    _write_logs(folder, "baseline", runner.tester.logs)
    for row in collector.judgement().runtimes:
        if (kept := source.runs.get(row.deployment)) is None:
            continue
        own, test = _write_logs(folder, row.id, kept.logs), collector.test_of(row)
        model, call = _failing_call(row, kept, runner.models.all)
        if model and model.is_intact:
            samples = folder_for(model, own, set())
            write_recording(samples, model, [call] if call else [], None)
            _mark_all(own)
            flags = () if source.options.baseline else _explain_flags(call, runner.baseline.build)
            test.add_to_run(samples=str(samples), explain_flags=flags)
        if row.source.program and (cures := row.source.program.cures):
            cures = tuple(
                replace(one, copies={name: keep_copy(path) for name, path in one.copies.items()})
                if one.passes
                else replace(one, copies=dict.fromkeys(one.copies, ""))
                for one in cures
            )
            test.add_to_run(cures=cures)


def _failing_call(
    row: JudgedRow, kept: KeptRun, models: Sequence[ProgramModel]
) -> tuple[ProgramModel | None, SavedCall | None]:
    part = next((part for part in row.parts if part.faults), None)
    if part:
        return next(model for model in models if model.name == part.name), kept.failing_call(part)
    call = kept.last_in_step if row.reason_kind == "other_path" else None
    return call.model if call else None, call


def _explain_flags(call: SavedCall | None, build: Build) -> tuple[str, ...]:
    """Return the flags under which `explain` sees in the samples what the program saw."""
    is_published = build.package == ONNXRUNTIME.name and re.fullmatch(r"[\d.]+", build.version)
    has_outputs = call and call.ours.outputs and call.theirs.outputs
    return ("--baseline", build.version) if is_published and has_outputs else ()


def _keep_copy(folder: Path, copy: str) -> str:
    """Keep the very files of a converted model with which the program passed."""
    own = _write_folder(folder, "converted", list(Path(copy).parent.iterdir()))
    return str(own / Path(copy).name)


def _mark_all(own: Path) -> None:
    files = [os.path.relpath(path, own) for path in own.rglob("*") if path.is_file()]
    (own / _OWN_MARK).write_text("\n".join(files), "utf-8")


def _write_logs(folder: Path, name: str, logs: Path) -> Path:
    return _write_folder(folder, name, [logs / one for one in STREAMS])


def _write_folder(folder: Path, name: str, files: Sequence[Path]) -> Path:
    """Put these files into a new folder with about that name, and mark them as ours."""
    names = (file_name_for(name)[-80:] + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
    own = next(free_paths(folder / one for one in names))
    copies = {own / file.name: file for file in files}
    write_together({own / _OWN_MARK: "\n".join(file.name for file in files), **copies})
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
