"""`ortmatrix record`. Standard output is the program's, so all that we say goes to the other."""

import argparse
from pathlib import Path

from ortmatrix.cli.config import find_config
from ortmatrix.cli.guard import complain
from ortmatrix.cli.options import command_words
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.calls import SavedCall
from ortmatrix.collect.program.command import Command, HookSettings
from ortmatrix.collect.program.models import ProgramModel, ProgramModels
from ortmatrix.collect.program.recorder import (
    DEFAULT_SAMPLES,
    Recorder,
    folder_for,
    write_recording,
)
from ortmatrix.collect.program.unusable import no_session
from ortmatrix.collect.program.watcher import Watcher
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.wording import command_line, count, listing, path_argument
from ortmatrix.workspace.destinations import require_writable


def run(arguments: argparse.Namespace) -> int:
    words, out = command_words(arguments, find_config()), arguments.out
    samples = Options.checked({"samples": arguments.samples}).samples or DEFAULT_SAMPLES
    require_writable(out)
    with open_environments() as environments:
        workspace, say = environments.workspace, environments.workspace.progress.say
        models, recorder = (
            ProgramModels(environments, lambda _: Options()),
            Recorder(samples, workspace),
        )
        watcher = Watcher(models, recorder.add)
        with workspace.progress.silenced():
            code = Command(words, workspace).run(watcher, HookSettings(), None) or 0
        if not (loaded := [model for model, load in watcher.loads.items() if load.ok]):
            error = complain(no_session(words))
            return code or error
        chosen, taken = recorder.chosen(), set[Path]()
        say(f"Recorded in {out}:")
        for model in loaded:
            models.restore(model)
            say(f"  {_record(model, chosen[model], watcher.calls[model], out, taken)}")
        if recorder.misfits:
            say(f"Left out: {count(recorder.misfits, 'call')} whose inputs do not fit.")
        if left_out := [*watcher.unknown_options, *watcher.unsupported]:
            say(f"The recording leaves out {listing(left_out)}.")
        say("The folder holds your data: the inputs and outputs of those calls.")
        say(f"Next: {command_line(['ortmatrix', 'scan', path_argument(str(out))])}")
    return code


def _record(
    model: ProgramModel, calls: list[SavedCall], made: int, out: Path, taken: set[Path]
) -> str:
    """Write one model's folder, and say what it holds."""
    if not model.is_intact:
        return f"{model.name} is left out. {model.problem or 'Its file is gone.'}"
    folder = folder_for(model, out, taken)
    if folder.exists() and not calls:
        return f"{folder.name}: no call was made, so the earlier ones are kept"
    write_recording(folder, model, calls, made)
    return f"{folder.name}: {len(calls)} of {count(made, 'call')}"
