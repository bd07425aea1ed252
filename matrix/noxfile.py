"""Fills one folder of the cache. The harness passes the plan as JSON in ORTMATRIX_PLAN.

Keep other Python files out of this folder: nox works in it, where they would shadow modules.
"""

import json
import os
import sys
from pathlib import Path

import nox

PLAN = json.loads(os.environ["ORTMATRIX_PLAN"])
FOLDER = Path(PLAN["folder"])
FETCH_EMULATOR = Path(__file__).resolve().parents[1] / "probes" / "fetch_emulator.py"


def install(session: nox.Session, *arguments: str) -> None:
    # uv takes the pins of any project above its working folder, and this file can lie in one.
    session.chdir(FOLDER.anchor)
    flags = ["--no-index"] if PLAN["no_index"] else []
    session.install("--only-binary", ":all:", *flags, *arguments)


@nox.session(python=PLAN.get("python"), venv_backend="uv")
def wheel(session: nox.Session) -> None:
    install(session, *PLAN["requirements"])


@nox.session(venv_backend="uv")
def arm_wheel(session: nox.Session) -> None:
    guest = ["--python-version", PLAN["guest"], "--python-platform", "aarch64-manylinux_2_28"]
    target = FOLDER / f"python{PLAN['guest']}"
    install(session, *guest, "--target", str(target), *PLAN["requirements"])


@nox.session(venv_backend="uv")
def emulator(session: nox.Session) -> None:
    # Its interface changes between minor releases.
    install(session, "py-rattler==0.30.*")
    session.run("python", "-I", str(FETCH_EMULATOR), str(FOLDER), PLAN["guest"], silent=True)


@nox.session(venv_backend="none")
def npm(session: nox.Session) -> None:
    session.chdir(FOLDER)
    session.env.update(PLAN["variables"])
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    session.run("npm", "install", *options, *PLAN["requirements"], external=True, silent=True)


def uv_pip(session: nox.Session, command: str, *arguments: str) -> None:
    """Run uv for the user's own Python, which it only questions."""
    session.chdir(FOLDER.anchor)
    flags = ["--python", PLAN["for_python"], "--only-binary", ":all:"]
    flags += ["--no-index"] if PLAN["no_index"] else []
    session.run(sys.executable, "-m", "uv", "pip", command, *flags, *arguments, silent=True)


@nox.session(venv_backend="none")
def resolve(session: nox.Session) -> None:
    # uv keeps the versions that its output file already has, wherever it can.
    files = {name: str(FOLDER / f"{name}.txt") for name in ("wanted", "overrides", "pins")}
    options = [
        "--override",
        files["overrides"],
        "-o",
        files["pins"],
        "--no-header",
        "--no-annotate",
    ]
    uv_pip(session, "compile", files["wanted"], *options)


@nox.session(venv_backend="none")
def layer(session: nox.Session) -> None:
    uv_pip(session, "install", "--no-deps", "--target", str(FOLDER), *PLAN["requirements"])
