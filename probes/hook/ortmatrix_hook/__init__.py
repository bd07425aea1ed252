"""The hook inside a user's program. It needs only Python 3.9, and what onnxruntime itself needs."""

from __future__ import annotations

import os
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any


def shared_with_probes(name: str) -> Any:
    """Load a module of the probes, without taking a name that the program may use itself."""
    folder = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    spec = spec_from_file_location(f"{__name__}.{name}", os.path.join(folder, f"{name}.py"))
    assert spec and spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
