"""Wall time and peak memory of a command."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Timed:
    seconds: float
    own_mb: float
    largest_mb: float
    stdout: str


def timed(command, cwd=None):
    """`own_mb` is the command's own peak resident memory; `largest_mb` that of any one process."""
    own = largest = 0
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=cwd, env=environment, stdout=out, stderr=err)
        while True:
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                code = process.wait(0.1)
                break
            with suppress(psutil.Error, OSError):
                own = max(own, _peak(process))
                largest = max([largest, own, *map(_peak, process.children(recursive=True))])
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        if code:
            raise SystemExit(f"{command} ended with {code}:\n{out.read()}{err.read()}")
        return Timed(seconds, own / 1e6, largest / 1e6, out.read())


def _peak(process):
    if not psutil.LINUX:
        return process.memory_info().rss
    with open(f"/proc/{process.pid}/status") as status:
        return sum(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
