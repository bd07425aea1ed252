"""No process is left. These need nothing of POSIX, and so also check Windows' jobs."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from ortmatrix.workspace.children import Children

# On Windows a virtualenv's Python is a launcher, with a job of its own that would hide a fault.
PYTHON = sys._base_executable
SLEEP = "import time; time.sleep(60)"
START_ANOTHER = f"""
import subprocess, sys
other = subprocess.Popen([sys.executable, "-c", {SLEEP!r}], stdout=subprocess.DEVNULL)
print(other.pid, flush=True)
"""
HARNESS = f"""
from ortmatrix.workspace.children import Children
children = Children()
child = children.start([{PYTHON!r}, "-c", {START_ANOTHER + SLEEP!r}])
print(int(child.stdout.readline()), flush=True)
{SLEEP}
"""


def ends(pid):
    with suppress(psutil.NoSuchProcess):
        process, deadline = psutil.Process(pid), time.monotonic() + 10
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
                return False
            time.sleep(0.05)
    return True


@pytest.mark.parametrize("has_ended", [False, True])
def test_what_a_child_has_started_is_killed(has_ended):
    children = Children()
    with children.start([PYTHON, "-c", START_ANOTHER + ("" if has_ended else SLEEP)]) as child:
        grandchild = int(child.stdout.readline())
        if has_ended:
            child.wait()
        assert psutil.pid_exists(grandchild)
        children.stop()
    assert ends(grandchild)
    assert (child.returncode == 0) == has_ended


def test_a_killed_harness_leaves_no_grandchild():
    with subprocess.Popen([sys.executable, "-c", HARNESS], stdout=subprocess.PIPE) as harness:
        grandchild = int(harness.stdout.readline())
        assert psutil.pid_exists(grandchild)
        harness.kill()
    assert ends(grandchild)
