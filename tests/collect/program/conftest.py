import sys
import textwrap
from pathlib import Path

import pytest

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
