"""Builds one runtime's environment. The harness passes the plan as JSON in ORTMATRIX_PLAN.

Keep other Python files out of this folder: nox works in it, where they would shadow modules.
"""

import json
import os
from pathlib import Path

import nox

PLAN = json.loads(os.environ["ORTMATRIX_PLAN"])


@nox.session(python=PLAN.get("python"), venv_backend="uv|virtualenv")
def wheel(session: nox.Session) -> None:
    # uv takes the pins of any project above its working folder, and this file can lie in one.
    session.chdir(Path.cwd().anchor)
    session.install("--only-binary", ":all:", *PLAN["requirements"])


@nox.session(venv_backend="none")
def npm(session: nox.Session) -> None:
    session.chdir(PLAN["folder"])
    options = ["--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"]
    session.run("npm", "install", *options, *PLAN["requirements"], external=True, silent=True)
