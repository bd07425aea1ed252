"""uv.lock, pylock.toml, poetry.lock, pyproject.toml, Pipfile and Pipfile.lock."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.files import read_json, read_toml
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.python_demands import installed_by
from ortmatrix.targets.files.requirements import (
    Demand,
    demand_in,
    is_measurable,
    requirements_file_demands,
)


def read_requirements(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    return installed_by(list(requirements_file_demands(path)), catalogue)


def read_toml_project(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    document = read_toml(path)
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "*")
    standard = SpecifierSet(document.get("project", {}).get("requires-python", ""))
    pythons = [standard & alternative for alternative in _from_poetry(poetry)]
    demands = [*_locked(document, path), *_declared(document, path)]
    return installed_by(demands, catalogue, pythons)


def read_pipenv(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    document = read_json(path) if path.suffix else read_toml(path)
    demands: list[Demand] = []
    for name, entry in (document.get("default") or document.get("packages", {})).items():
        wanted = entry if isinstance(entry, dict) else {"version": entry}
        address = wanted.get("file") or wanted.get("path") or wanted.get("git")
        version = wanted.get("version", "*")
        source = f" @ {address}" if address else "" if version == "*" else version
        marker = f" ; {wanted['markers']}" if "markers" in wanted else ""
        demands += demand_in(name + source + marker, path)
    return installed_by(demands, catalogue)


def _locked(document: dict[str, Any], path: Path) -> Iterator[Demand]:
    for entry in document.get("package") or document.get("packages") or []:
        if not is_measurable(entry["name"]):
            continue
        lines = [f"{entry['name']}=={entry['version']}"] if "version" in entry else []
        # pylock.toml may leave the version to a file's name.
        for file in [] if lines else entry.get("wheels") or [entry.get("archive", {})]:
            place = file.get("name") or file.get("url") or file.get("path") or "source"
            lines.append(f"{entry['name']} @ file:///{place}")
        yield from (d for line in lines for d in demand_in(line, path, is_alternative=True))


def _declared(document: dict[str, Any], path: Path) -> list[Demand]:
    project, tool = document.get("project", {}), document.get("tool", {})
    found = [d for line in project.get("dependencies", []) for d in demand_in(line, path)]
    for lines in project.get("optional-dependencies", {}).values():
        found += [d for line in lines for d in demand_in(line, path, is_alternative=True)]
    found += _poetry_demands(tool.get("poetry", {}).get("dependencies", {}))
    files = tool.get("setuptools", {}).get("dynamic", {}).get("dependencies", {}).get("file", [])
    for name in [files] if isinstance(files, str) else files:
        found += requirements_file_demands(path.parent / name)
    found = found or list(_group_demands(document, path))
    uv = tool.get("uv", {})
    for line in uv.get("constraint-dependencies", []):
        found += demand_in(line, path, is_constraint=True)
    forced = [d for line in uv.get("override-dependencies", []) for d in demand_in(line, path)]
    overridden = {demand.package for demand in forced}
    return [demand for demand in found if demand.package not in overridden] + forced


def _group_demands(document: dict[str, Any], path: Path) -> Iterator[Demand]:
    """Groups are for development, so they count only when nothing else names onnxruntime."""
    for lines in document.get("dependency-groups", {}).values():
        for line in lines:
            if isinstance(line, str):
                yield from demand_in(line, path, is_alternative=True)
    for group in document.get("tool", {}).get("poetry", {}).get("group", {}).values():
        yield from _poetry_demands(group.get("dependencies", {}))


def _poetry_demands(dependencies: dict[str, Any]) -> Iterator[Demand]:
    for name, wanted in dependencies.items():
        if is_measurable(name):
            for choice in wanted if isinstance(wanted, list) else [wanted]:
                for specifier in _from_poetry(choice):
                    yield Demand(canonicalize_name(name), specifier, is_alternative=True)


def _from_poetry(wanted: str | dict[str, str]) -> Iterator[SpecifierSet]:
    text = wanted if isinstance(wanted, str) else wanted.get("version", "*")
    for alternative in re.split(r"\|\|?", text):
        clauses = []
        for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", alternative):
            major, _, rest = version.partition(".")
            if operator == "^" or (operator == "~" and not rest):
                clauses += [f">={version}", f"=={major}.*"]
            elif operator == "~":
                clauses += [f">={version}", f"=={major}.{rest.partition('.')[0]}.*"]
            else:
                clauses.append(("==" if operator in ("", "=") else operator) + version)
        yield SpecifierSet(",".join(clauses))
