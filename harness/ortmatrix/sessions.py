"""Sessions for a user's own noxfile: `from ortmatrix.sessions import run, scan`."""

import logging
import os

import nox

from ortmatrix.cli.main import main

__all__ = ["run", "scan"]


@nox.session(venv_backend="none")
def scan(session: nox.Session) -> None:
    """Measure which onnxruntime releases run the models; arguments as for `ortmatrix scan`."""
    _command("scan", session)


@nox.session(venv_backend="none")
def run(session: nox.Session) -> None:
    """Run your own program on each onnxruntime release; arguments as for `ortmatrix run`."""
    _command("run", session)


def _command(name: str, session: nox.Session) -> None:
    # nox would print what this library logs for each file that it reads.
    logging.getLogger("charset_normalizer").setLevel(logging.WARNING)
    # Paths on the command line are relative to where it was typed.
    with session.chdir(session.invoked_from if session.posargs else os.getcwd()):
        code = main([name, *session.posargs])
    if code == 1:
        session.error("a target is not met, or it works nowhere")
    if code:
        raise SystemExit(code)  # nox itself would turn every failure into 1.
