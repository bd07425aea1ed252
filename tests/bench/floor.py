"""The least that a sweep takes: one import and every load for each release, over the cores.

The probes read their commands from a file, so nothing waits for the harness.
"""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ortmatrix.model.model import open_model
from ortmatrix.probing.model_file import as_shipped, staged
from ortmatrix.probing.pool import QUICK_LOADS
from ortmatrix.probing.process import probe_variables
from ortmatrix.probing.protocol import Trial
from ortmatrix.scan.sweep import NEWEST_OPSET
from ortmatrix.workspace.machine import usable_cores


def floor_seconds(path, environments, workspace):
    model = open_model(Path(path), workspace)
    skeleton = staged(model.proto, model, workspace)

    def script(environment):
        ir_version = min(model.proto.ir_version, environment.build.max_ir)
        own = (model.opsets.get(""), model.proto.ir_version)
        stamps = [(n, ir_version) for n in range(1, NEWEST_OPSET + 1) if (n, ir_version) != own]
        trials = [Trial(model=skeleton, stamp=stamp, prepack=False) for stamp in stamps]
        steps = [
            t.as_step(environment.deployment) for t in (Trial(model=as_shipped(model)), *trials)
        ]
        commands = (
            line for step in steps for line in ({"command": "open", **step}, {"command": "close"})
        )
        return "\n".join(json.dumps(line, default=str) for line in commands).encode()

    def sweep(environment, commands):
        os.mkdir(folder := workspace.new_path())
        options = {
            "cwd": folder,
            "env": probe_variables(QUICK_LOADS),
            "capture_output": True,
            "check": True,
        }
        subprocess.run(environment.launcher.command, input=commands, **options)

    scripts, start = list(map(script, environments)), time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(sweep, environments, scripts))
    return time.perf_counter() - start
