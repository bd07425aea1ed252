"""`ortmatrix record`. Standard output is the program's, so all that we say goes to the other."""

import argparse
from pathlib import Path

from ortmatrix.cli.config import find_config
from ortmatrix.cli.guard import complain
from ortmatrix.cli.options import command_words
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.program.command import NO_SESSION, Command
from ortmatrix.collect.program.models import ProgramModels
from ortmatrix.collect.program.observer import Observer
from ortmatrix.collect.program.recorder import (
    DEFAULT_SAMPLES,
    Recorder,
    folder_for,
    write_recording,
)
from ortmatrix.errors import OrtmatrixError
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
        observer = Observer(models, recorder.add)
        with workspace.progress.silenced():
            code = Command(words, workspace).run(observer.serve, None) or 0
        if observer.first is None:
            problem = "The command opened no onnxruntime session, so nothing was recorded."
            return code or complain(OrtmatrixError(problem, NO_SESSION))
        chosen, taken = recorder.chosen(), set[Path]()
        say(f"Recorded in {out}:")
        for model in (model for model in models.all if model.load and model.load.ok):
            if model.is_intact:
                write_recording(folder := folder_for(model, out, taken), model, chosen[model])
                made = count(observer.calls[model], "call")
                say(f"  {folder.name}: {len(chosen[model])} of {made}")
            else:
                say(f"  {model.name} is left out. {model.problem or 'Its file is gone.'}")
        if observer.unsupported:
            say(f"The recording leaves out {listing(observer.unsupported)}.")
        say("The folder holds your data: the inputs and outputs of those calls.")
        say(f"Next: {command_line(['ortmatrix', 'scan', path_argument(str(out))])}")
    return code
