"""Starts with each Python of the user's program, and hooks onnxruntime as that is imported.

`ortmatrix run` and `record` put this folder on PYTHONPATH, and name the run's folder in
ORTMATRIX_PROGRAM.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))


def run_the_hidden_one() -> None:
    """Run the sitecustomize of the user or the system, which this one stands in front of."""
    folders = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    spec = PathFinder.find_spec("sitecustomize", folders)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if sys.version_info >= (3, 8) and os.path.isdir(os.environ.get("ORTMATRIX_PROGRAM", "")):
    from ortmatrix_hook.start import start

    start(os.environ["ORTMATRIX_PROGRAM"])
run_the_hidden_one()
