"""Notices a child process that may use onnxruntime without the hook."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .journal import Journal

VARIABLE = "ORTMATRIX_PROGRAM"
HOOK = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# These start isolated Pythons to build an environment, which run none of the user's code.
INSTALLERS = {"hatch", "nox", "pdm", "pip", "pipenv", "poetry", "tox", "virtualenv"}
# By audit event: where its arguments have the child's words and its variables.
STARTS = {"subprocess.Popen": (1, 3), "os.exec": (1, 2), "os.posix_spawn": (1, 2)}


def watch_children(journal: Journal) -> None:
    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in STARTS or event == "os.system":
            try:
                if (kind := _unseen_kind(event, arguments)) and not _is_an_installer():
                    journal.tell({"kind": kind})
            except Exception:  # The call itself will say what is wrong with its arguments.
                pass

    sys.addaudithook(on_event)


def _unseen_kind(event: str, arguments: tuple[Any, ...]) -> str | None:
    """Return "unseen" for a Python that will not be hooked, and "shell" where we cannot know."""
    words, variables = (
        (arguments[at] for at in STARTS[event]) if event in STARTS else (arguments[0], None)
    )
    words = [words] if isinstance(words, (str, bytes)) else words
    words = [part for word in words for part in os.fsdecode(word).split()]
    variables = os.environ if variables is None else variables
    is_passed_on = VARIABLE in variables and HOOK in variables.get("PYTHONPATH", "")
    for at, word in enumerate(words):
        if re.fullmatch(r"python[\d.]*w?(\.exe)?", os.path.basename(word.strip("'\""))):
            flags = re.match(r"(-[A-Za-z]+ )*", " ".join(words[at + 1 :]) + " ")
            is_isolated = flags and re.search("[IES]", flags[0])
            sets_path = any(one.startswith("PYTHONPATH=") for one in words[:at])
            return "unseen" if is_isolated or sets_path or not is_passed_on else None
    if not is_passed_on and _is_a_python_script(words[0]):
        return "unseen"
    return "shell" if event == "os.system" or re.search(r"\b(ba|z|da)?sh$", words[0]) else None


def _is_a_python_script(program: str) -> bool:
    from shutil import which

    with open(which(program) or program, "rb") as file:
        return bool(re.match(rb"#!.*python", file.readline(300)))


def _is_an_installer() -> bool:
    package = getattr(sys.modules["__main__"], "__package__", None)
    return (package or os.path.splitext(os.path.basename(sys.argv[0]))[0]) in INSTALLERS
