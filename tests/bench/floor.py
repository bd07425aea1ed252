"""The least that some work takes: one import for each release, and its commands, over the cores.

The probes read their commands from a file, so nothing waits for the harness.
"""

import json
import os
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from ortmatrix.collect.for_folder import collect_for_folder
from ortmatrix.collect.measure.sweep import NEWEST_OPSET
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import make_plan
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.model.model import open_model
from ortmatrix.runtimes.probing.model_file import original_file, staged
from ortmatrix.runtimes.probing.pool import QUICK_LOADS
from ortmatrix.runtimes.probing.process import Probe, probe_variables
from ortmatrix.runtimes.probing.protocol import Trial
from ortmatrix.workspace.machine import usable_cores


def replayed_seconds(scripts, workspace):
    """`scripts` has, for each launcher, the commands of one process."""

    def play(launcher):
        os.mkdir(folder := workspace.new_path())
        variables = probe_variables(QUICK_LOADS, launcher.tunables)
        options = {"cwd": folder, "env": variables, "capture_output": True, "check": True}
        subprocess.run(launcher.command, input=texts[launcher], **options)

    texts = {
        launcher: "\n".join(json.dumps(line, default=str) for line in lines).encode()
        for launcher, lines in scripts.items()
    }
    start = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(play, sorted(texts, key=lambda launcher: -len(texts[launcher]))))
    return time.perf_counter() - start


def own_work(paths, environments):
    """Scans the models, and returns each load and run that was made, but for those that crash."""
    by_probe, ask = defaultdict(list), Probe.ask

    def recorded(probe, command, timeout, **arguments):
        line = {"command": command, **arguments} | (
            {"outputs": os.devnull} if command == "run" else {}
        )
        answer = ask(probe, command, timeout, **arguments)
        by_probe[probe] += [line] * (command in ("open", "run", "close"))
        return answer

    options = Options(sweep=False, cache=False)
    plan = make_plan(options, environments.catalogue, {})
    with patch.object(Probe, "ask", recorded):
        for path in paths:
            collect_for_folder(prepare_model(Path(path), options, environments), plan, environments)
    environments.pool.empty()
    scripts = defaultdict(list)
    for probe, lines in by_probe.items():
        scripts[probe.launcher] += lines
    return scripts


def sweep_seconds(path, environments, workspace):
    model = open_model(Path(path), workspace)
    skeleton = staged(model.proto, model, workspace)

    def script(environment):
        ir_version = min(model.proto.ir_version, environment.build.max_ir)
        own = (model.opsets.get(""), model.proto.ir_version)
        stamps = [(n, ir_version) for n in range(1, NEWEST_OPSET + 1) if (n, ir_version) != own]
        trials = [Trial(model=skeleton, stamp=stamp, prepack=False) for stamp in stamps]
        steps = [
            t.as_step(environment.deployment) for t in (Trial(model=original_file(model)), *trials)
        ]
        return [
            line for step in steps for line in ({"command": "open", **step}, {"command": "close"})
        ]

    return replayed_seconds({one.launcher: script(one) for one in environments}, workspace)
