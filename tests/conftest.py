import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from ortmatrix.cli import main, modelmeta_main
from ortmatrix.collect.measure import repeats
from ortmatrix.judge import requests
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.probing.pool import ProbePool
from ortmatrix.runtimes.selectors import select
from ortmatrix.tools.explain.bisection import Bisection
from ortmatrix.tools.explain.result import FaultRange
from ortmatrix.workspace.machine import usable_cores
from ortmatrix.workspace.workspace import open_workspace
from support import MIDDLE, NEW, OLD, REGRESSED, WITNESS, Result

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Idle threads would cost each of the many short Pythons a third of its time.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One cache for all workers, so that each environment is built once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORTMATRIX_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session")
def pythons(shared_cache):
    """Real environments, built by nox: the interpreter of each, by version."""
    with FileLock(shared_cache / "tests.lock"), open_environments(quiet=True) as environments:
        runtimes = select(f"{OLD},{MIDDLE},{REGRESSED},{WITNESS},{NEW}", environments.catalogue)
        with environments.building(runtimes):
            return {one.id: environments.prepare(one).launcher.command[0] for one in runtimes}


def surroundings():
    """What a probe inherits from the test that starts it."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    return variables, usable_cores()


@pytest.fixture(scope="session", autouse=True)
def _runtimes_stay_imported(shared_cache):
    """Commands fork their probes from the same parents, since imports are half of a small scan.

    A command in a process of its own, or in other surroundings, starts its parents as usual.
    """
    parent_for, usual = ProbePool._parent_for, surroundings()

    def shared(pool, launcher):
        is_usual = pool._may_fork and launcher not in pool._parents and surroundings() == usual
        return parent_for(lasting if is_usual else pool, launcher)

    with open_workspace(quiet=True) as workspace, pytest.MonkeyPatch.context() as patch:
        lasting = ProbePool(workspace)
        patch.setattr(ProbePool, "_parent_for", shared)
        yield


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch, shared_cache):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _searches_only_on_request(request, monkeypatch):
    """These change no verdict, and take many installs and runs."""
    if not request.node.get_closest_marker("seeks_releases"):
        monkeypatch.setattr(requests, "_releases", lambda _: ())
        monkeypatch.setattr(Bisection, "find_range", lambda _: FaultRange())
    if not request.node.get_closest_marker("seeks_cures"):
        monkeypatch.setattr(requests, "_program_cures", lambda _: ())


@pytest.fixture(autouse=True)
def _many_repeats_only_on_request(request, monkeypatch):
    """Repeats would be most of a tiny model's runs, and only a race needs many."""
    if not request.node.get_closest_marker("races"):
        monkeypatch.setattr(repeats, "_MANY", (8, repeats._MANY[1]))
        monkeypatch.setattr(repeats, "_FEW", (4, repeats._FEW[1]))


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache, for a test that damages, prunes or counts."""
    monkeypatch.setenv("ORTMATRIX_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def _in_process(entry, capfd):
    def run(*arguments):
        capfd.readouterr()
        try:
            code = entry([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capfd.readouterr())

    return run


@pytest.fixture
def ortmatrix(capfd):
    return _in_process(main.main, capfd)


@pytest.fixture
def modelmeta(capfd):
    return _in_process(modelmeta_main.main, capfd)


@pytest.fixture
def scan(ortmatrix, pythons):
    """A scan with JSON output and, unless asked for, no sweep."""

    def run(path, runtimes, *flags, sweep=False):
        flags += () if sweep else ("--no-sweep",)
        return ortmatrix("scan", path, "--runtime", runtimes, "--format", "json", *flags)

    return run


@pytest.fixture
def ids(ortmatrix):
    def run(*arguments):
        answer = ortmatrix("runtimes", *arguments, "--format", "json")
        return [entry["id"] for entry in answer.json["runtimes"]]

    return run


@pytest.fixture
def fix(ortmatrix, pythons):
    def run(path, target, *flags):
        return ortmatrix(
            "fix", path, "--target", target, "-o", "out.onnx", "--format", "json", *flags
        )

    return run


@pytest.fixture
def target(ortmatrix, own_cache):
    return lambda name: ortmatrix("targets", name, "--offline", "--format", "json")


PREAMBLE = "import os, sys\nimport numpy as np\nimport onnxruntime as ort\n"


@pytest.fixture
def app():
    """Write a program, and return the words that start it."""

    def write(code, python=sys.executable):
        Path("app.py").write_text(PREAMBLE + textwrap.dedent(code))
        return "--", python, "app.py"

    return write


@pytest.fixture
def run(ortmatrix, app, pythons):
    def start(code, runtimes, *flags, python=sys.executable):
        return ortmatrix(
            "run", "--target", runtimes, "--format", "json", *flags, *app(code, python)
        )

    return start
