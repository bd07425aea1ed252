"""conda's environment.yml."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.installs import Install, Step, step_of
from ortmatrix.targets.files.python_markers import installed_by
from ortmatrix.targets.files.reading import read_yaml, understood
from ortmatrix.targets.files.requirements import Dependency, dependencies_in, with_included

_SPEC = re.compile(r"(?:.*::)?([\w.-]+)\s*(.*)")
_NOTE = "conda-forge has its own build; the wheel of the same release was measured."


def read_environment(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    from_conda: list[Dependency] = []
    from_pip: list[Dependency] = []
    pythons: list[SpecifierSet] = []
    document = read_yaml(path)[0]
    understood(document.get("name"), document.get("prefix"))
    for entry in document.get("dependencies", []):
        if isinstance(entry, dict):
            from_pip += dependencies_in(with_included(entry.get("pip") or [], path))
        elif (spec := _SPEC.fullmatch(entry.strip())) and spec[1].lower() == "python":
            pythons += _specifiers(spec[2])
        elif spec and spec[1].lower() in ("onnxruntime", "onnxruntime-cpp"):
            understood(entry)
            for one in _specifiers(spec[2]):
                # conda-forge has patches that have no wheel, and then the nearest stands in.
                if exact := re.fullmatch(r"==(\d+\.\d+\.\d+)", str(one)):
                    yield Installed("onnxruntime", (exact[1],), _NOTE)
                else:
                    from_conda.append(Dependency("onnxruntime", one, is_alternative=True))
    yield from installed_by(from_pip, catalogue, pythons)
    for found in installed_by(from_conda, catalogue, pythons):
        yield Installed(found.kind, found.versions, _NOTE)


def installs_in_environment(path: Path) -> Iterator[Install]:
    """Yield what pip installs, after conda. Of conda's packages, only a range of NumPy is known."""
    entries = read_yaml(path)[0].get("dependencies", [])
    specs = (_SPEC.fullmatch(entry.strip()) for entry in entries if isinstance(entry, str))
    ranges = {spec[1].lower(): tuple(_specifiers(spec[2])) for spec in specs if spec}
    lines = [
        line for entry in entries if isinstance(entry, dict) for line in entry.get("pip") or []
    ]
    unread = ("conda's packages",) if set(ranges) - {"python", "pip"} else ()
    for numpy in ranges.get("numpy", [None]):
        wanted = () if numpy is None else (Requirement(f"numpy{numpy}"),)
        steps = Step(requirements=wanted, unread=unread), step_of(with_included(lines, path))
        yield Install(steps, ranges.get("python", ()))


def _specifiers(text: str) -> Iterator[SpecifierSet]:
    """Translate a conda version spec into PEP 440 alternatives.

    One `=` means any patch. A build string can follow, after a space or another `=`.
    """
    if bracketed := re.search(r"""\[.*?version=(?:["'](.*?)["']|([^,\]]*))""", text):
        text = bracketed[1] or bracketed[2]
    compact = re.sub(r"(?<=[<>=,|])\s+|\s+(?=[,|])", "", text)
    versions = re.split(r"\s|(?<=[\d*])=", compact)[0]
    for alternative in versions.split("|"):
        clauses = []
        for operator, version in re.findall(r"([<>=!~]*)(\d[\w.]*?)\.?\*?(?=,|$)", alternative):
            is_prefix = operator in ("", "=") or (operator in ("==", "!=") and "*" in alternative)
            is_prefix &= version.count(".") < 2
            operator = "==" if operator in ("", "=") else operator
            clauses.append(f"{operator}{version}.*" if is_prefix else operator + version)
        yield SpecifierSet(",".join(clauses))
