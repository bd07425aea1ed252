"""Wall time and peak memory of a command."""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

import psutil

ORTMATRIX = [sys.executable, "-m", "ortmatrix"]


@dataclass
class Timed:
    seconds: float
    own_mb: float
    largest_mb: float
    stdout: str


def timed(command, cwd=None, *, with_memory=False):
    """`own_mb` is the command's own peak resident memory; `largest_mb` that of any one process.

    Watching memory takes time from the command, so it is done only on request.
    """
    own = largest = 0
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=cwd, env=environment, stdout=out, stderr=err)
        waiter = ThreadPoolExecutor(1).submit(lambda: (process.wait(), time.perf_counter()))
        while wait([waiter], 0.25 if with_memory else None).not_done:
            with suppress(psutil.Error, OSError):
                own = max(own, _peak(process))
                largest = max([largest, own, *map(_peak, process.children(recursive=True))])
        code, end = waiter.result()
        out.seek(0)
        err.seek(0)
        if code:
            raise SystemExit(f"{command} ended with {code}:\n{out.read()}{err.read()}")
        return Timed(end - start, own / 1e6, largest / 1e6, out.read())


def _peak(process):
    if not psutil.LINUX:
        return process.memory_info().rss
    with open(f"/proc/{process.pid}/status") as status:
        return sum(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def prepared(environments, deployments):
    """Return the environment of each deployment, built side by side."""
    with environments.building(deployments):
        return [environments.prepare(one) for one in deployments]
