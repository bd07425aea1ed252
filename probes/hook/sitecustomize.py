"""Starts with each Python of the user's program, and hooks onnxruntime as that is imported.

`ortmatrix run` and `record` put this folder on PYTHONPATH. It needs only Python 3.9 or later and
what onnxruntime itself needs, and imports nothing until the program imports onnxruntime.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

HERE = os.path.dirname(os.path.abspath(__file__))
# Read now: the program may clear its variables.
CHANNEL = os.environ.get("ORTMATRIX_PROGRAM", "")


def hook() -> None:
    folders = [HERE, os.path.dirname(HERE)]
    sys.path[:0] = folders
    try:
        import ortmatrix_sessions
    finally:
        del sys.path[: len(folders)]
    sys.modules.pop("value_files", None)  # The program may have a module of that name.
    ortmatrix_sessions.install(sys.modules["onnxruntime"], CHANNEL)


class Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "onnxruntime":
            return None
        others = (one for one in sys.meta_path[sys.meta_path.index(self) + 1 :])
        specs = (one.find_spec(name, None) for one in others if hasattr(one, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader and spec.origin:
            execute = spec.loader.exec_module

            def execute_and_hook(module: object) -> None:
                execute(module)  # type: ignore[arg-type]
                if module is sys.modules.get(name):
                    hook()

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def run_the_hidden_one() -> None:
    """Run the sitecustomize of the user or the system, which this one stands in front of."""
    folders = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    spec = PathFinder.find_spec("sitecustomize", folders)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if CHANNEL and "onnxruntime" in sys.modules:  # A .pth file has imported it.
    hook()
elif CHANNEL:
    sys.meta_path.insert(0, Finder())
run_the_hidden_one()
