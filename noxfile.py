"""Sessions for this checkout. Your own project gets `scan` and `run` from `ortmatrix.sessions`."""

import hashlib
import os
import signal
import subprocess
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True
nox.options.sessions = ["lint", "tests"]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
BENCHMARKS = ("folder", "slow", "scale", "operators", "mutants", "healthy", "rewrites", "program")


def install(session: nox.Session, extra: str = "") -> None:
    """Installs this checkout, unless that was done since pyproject.toml last changed."""
    wanted = hashlib.sha256(Path("pyproject.toml").read_bytes() + os.getcwdb()).hexdigest()
    marker = Path(session.virtualenv.location) / "installed-from"
    if not marker.exists() or marker.read_text() != wanted:
        # Compiled, as pip would leave it: imports are a good part of a short scan.
        package = f".[{extra}]" if extra else "."
        session.install("-e", package, env={"UV_COMPILE_BYTECODE": "1"})
        marker.write_text(wanted)


def compile_harness(session: nox.Session) -> None:
    """Compiles the editable install, which PYTHONDONTWRITEBYTECODE would leave to every start."""
    session.run("python", "-m", "compileall", "-q", "harness")


@nox.session
def scan(session: nox.Session) -> None:
    """Measure which onnxruntime releases run a model; arguments as for `ortmatrix scan`."""
    ortmatrix("scan", session)


@nox.session
def run(session: nox.Session) -> None:
    """Run your own program on each onnxruntime release; arguments as for `ortmatrix run`."""
    ortmatrix("run", session)


def ortmatrix(name: str, session: nox.Session) -> None:
    install(session)
    command = [str(Path(session.bin).absolute() / "ortmatrix"), name, *session.posargs]
    with subprocess.Popen(command, cwd=session.invoked_from) as process:
        for number in (signal.SIGINT, signal.SIGTERM):  # The scan cleans up, and then ends.
            signal.signal(number, lambda *_: process.terminate())
    if process.returncode:
        raise SystemExit(process.returncode)  # nox itself would turn every failure into 1.


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, against real runtimes in real environments."""
    install(session, "test")
    compile_harness(session)
    # One more than the cores, since many tests wait for an installer or a time limit.
    workers = min((os.cpu_count() or 1) + 1, 4)
    session.run("pytest", *(session.posargs or ["-n", str(workers), "--dist", "worksteal"]))


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def bench(session: nox.Session) -> None:
    """Time scans beside the plain loop; or after `--`: one of BENCHMARKS."""
    install(session, "bench")
    compile_harness(session)
    is_named = bool(session.posargs) and session.posargs[0] in BENCHMARKS
    script = Path("tests/bench", f"{session.posargs[0] if is_named else 'sweep'}.py").absolute()
    session.chdir(session.invoked_from)
    session.run("python", str(script), *session.posargs[is_named:])


@nox.session
def docs(session: nox.Session) -> None:
    """Write the table of flags into docs/reference.md."""
    install(session)
    session.run("python", "tests/docs/flags.py")


@nox.session
def wine(session: nox.Session) -> None:
    """Try the commands on a Windows Python. Needs Wine, micromamba and binutils."""
    install(session)
    session.run("python", "tests/bench/wine.py", *session.posargs)


@nox.session
def releases(session: nox.Session) -> None:
    """Refresh the shipped lists of onnxruntime's, transformers.js's and Triton's releases."""
    install(session)
    session.run("python", "-m", "ortmatrix.runtimes.snapshot")
