"""A folder for each run of a program: what it printed, and the call that shows a failure."""

import itertools
import os
import re
from pathlib import Path

from ortmatrix.collect.compare.cells import distance
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.command import STREAMS
from ortmatrix.collect.program.description import file_name_for
from ortmatrix.collect.program.models import ProgramModel
from ortmatrix.collect.program.recorder import folder_for, write_recording
from ortmatrix.collect.program.source import ProgramSource
from ortmatrix.collect.program.tester import KeptRun
from ortmatrix.collect.steps import Collector
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.judge.judgement import Row
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.runtimes.probing.protocol import Build
from ortmatrix.workspace.destinations import free_paths
from ortmatrix.workspace.files import write_together

_OWN_MARK = ".ortmatrix"


def write_run_folders(folder: Path, source: ProgramSource, collector: Collector) -> None:
    """Write the folders, and note in the evidence where each failing call lies."""
    for mark in folder.glob(f"*/{_OWN_MARK}"):
        _clear(mark)
    _write_logs(folder, "baseline", source.tester.logs)
    for row in collector.judgement().runtimes:
        if (kept := source.runs.get(row.deployment)) is None:
            continue
        own, test = _write_logs(folder, row.id, kept.logs), collector.test_of(row)
        model, call = _failing_call(row, kept, source)
        if model and model.is_intact:
            samples = folder_for(model, own, set())
            write_recording(samples, model, [call] if call else [], None)
            files = [os.path.relpath(path, own) for path in own.rglob("*") if path.is_file()]
            (own / _OWN_MARK).write_text("\n".join(files), "utf-8")
            flags = _explain_flags(row, call, source.baseline.build)
            test.add_to_run(samples=str(samples), explain_flags=flags)


def _failing_call(
    row: JudgedRow, kept: KeptRun, source: ProgramSource
) -> tuple[ProgramModel | None, SavedCall | None]:
    if row.reason_kind == "other_path" and (call := kept.last_in_step):
        return call.model, call
    part = next((part for part in row.parts if part.faults), None)
    if part is None:
        return None, None
    model = next(model for model in source.models.all if model.name == part.name)
    sample = part.first_bad_sample
    return model, None if sample is None else kept.calls[part.name][sample]


def _explain_flags(row: Row, call: SavedCall | None, build: Build) -> tuple[str, ...]:
    """Return the flags under which `explain` sees in the samples what the program saw."""
    if not (call and call.ours.outputs and call.theirs.outputs):
        return ()
    is_published = build.package == ONNXRUNTIME.name and re.fullmatch(r"[\d.]+", build.version)
    flags = ("--baseline", build.version) if is_published else ()
    size = distance(call.theirs.outputs, call.ours.outputs)
    # The call before another path is within its tolerance, which would hide what led there.
    has_diverged = size and row.reason_kind == "other_path"
    return (*flags, "--tolerance", f"{size / 2:.1g}") if has_diverged else flags


def _write_logs(folder: Path, name: str, logs: Path) -> Path:
    names = (file_name_for(name)[-80:] + (f"-{n}" if n > 1 else "") for n in itertools.count(1))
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
