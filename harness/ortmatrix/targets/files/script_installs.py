"""What the pip commands of a Dockerfile or a script install, in their order."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ortmatrix.targets.files.installs import Install, Step, step_of
from ortmatrix.targets.files.python_markers import SYSTEMS
from ortmatrix.targets.files.requirements import Line, lines_of
from ortmatrix.targets.files.scripts import PIP, commands_in, files_beside
from ortmatrix.targets.platforms import named_platforms

# These images hold no NumPy. Any other may.
_BARE_IMAGE = re.compile(r"(.*/)?(python|ubuntu|debian|cuda)([:@].*)?")
_PYTHON = re.compile(r"(?:^|/)python[:=]*(3\.\d+)")
_DISTRIBUTION = re.compile(r"(ubuntu|debian):?(\d\d(?:\.\d\d)?)")
_OWN_PYTHON = re.compile(r"(?i)conda|mamba|miniforge|pyenv|\buv\b")
_PIN = re.compile(r"(?i)onnxruntime[\w-]*==")
_OTHER_INSTALLER = re.compile(
    r"\b(\w*conda|\w*mamba|poetry|pdm|pipenv|uv|setup\.py) (install|create|sync|env|develop)\b"
    r"|\binstall .*\bpython3-(?!pip|dev|venv|setuptools|wheel|distutils|tk)"
)
_FILE_FLAGS = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
_TAKES_A_VALUE = re.compile(
    r"-[ift]|--((extra-)?index-url|find-links|trusted-host|(default-)?timeout|retries|target"
    r"|prefix|cache-dir|(no|only)-binary|progress-bar|root-user-action|proxy|python)"
)
_REDIRECTION = re.compile(r"[\d&]?>")


def installs_in_script(path: Path) -> Iterator[Install]:
    """Yield an install for each stage of a Dockerfile, and one for any other script."""
    commands = list(commands_in(path))
    has_own_python = any(_OWN_PYTHON.search(word) for words in commands for word in words)
    stages: dict[str, Install] = {}
    install, name = Install(()), ""
    for words in commands:
        if words and words[0].upper() == "FROM" and "import" not in words:
            yield install
            stages[name] = install
            install = _from_image(words[1:], stages, has_own_python=has_own_python)
            name = words[-1] if "AS" in map(str.upper, words) else ""
        elif step := _step_in(words, path):
            install = replace(install, steps=(*install.steps, step))
        named = (SpecifierSet(f"=={one[1]}.*") for one in map(_PYTHON.search, words) if one)
        install = replace(install, pythons=(*install.pythons, *named))
    yield install


def _from_image(words: list[str], stages: dict[str, Install], *, has_own_python: bool) -> Install:
    image = next((word for word in words if not word.startswith("-")), "")
    if image and image in stages:
        return stages[image]
    is_arm = any(re.search("arm64|aarch64", word) for word in words)
    systems = [one for one in SYSTEMS if one.sys_platform == "linux"][is_arm:]
    if not _BARE_IMAGE.fullmatch(image):
        return Install((Step(unread=("its base image",)),), systems=systems)
    found = None if has_own_python else _DISTRIBUTION.search(image)
    platform = named_platforms().get(f"{found[1]}-{found[2]}") if found else None
    return Install((), [SpecifierSet(f"=={platform.python}.*")] if platform else [], systems)


def _step_in(words: list[str], path: Path) -> Step | None:
    command = " ".join(words)
    if pip := PIP.search(command):
        return _pip_step(command[pip.end() :].split(), path)
    if _OTHER_INSTALLER.search(command):
        return Step(unread=("what other installers bring",))
    # A pin can be put into a file or a variable, for pip to install later.
    if pins := [Line(word, path) for word in words if _PIN.match(word)]:
        return replace(step_of(pins), unread=("what is installed with that release",))
    return None


def _pip_step(arguments: list[str], path: Path) -> Step:
    lines: list[Line] = []
    flags, unread = set(), []
    spelt_out = (re.sub(r"^(-[rc])(?=.)|^(--[\w-]+)=", r"\1\2 ", word) for word in arguments)
    parts = " ".join(takewhile(lambda word: not _REDIRECTION.match(word), spelt_out)).split()
    for word in (words := iter(parts)):
        if word in _FILE_FLAGS:
            if files := files_beside(path, name := next(words, "")):
                lines += lines_of(files[0], is_constraint=_FILE_FLAGS[word])
            else:
                unread.append(f"{Path(name).name}, which was not found")
        elif _TAKES_A_VALUE.fullmatch(word):
            next(words, "")
        elif word.startswith("--"):
            flags.add(word)
        elif word.startswith("-"):
            flags.update(f"-{letter}" for letter in word[1:])
        else:
            lines.append(Line(word, path))
    step = step_of(lines)
    return replace(
        step,
        unread=(*step.unread, *unread),
        upgrades=bool(flags & {"-U", "--upgrade"}),
        reinstalls=bool(flags & {"-I", "--ignore-installed", "--force-reinstall"}),
        with_dependencies="--no-deps" not in flags,
    )
