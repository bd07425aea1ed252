"""What uv.lock, pylock.toml, poetry.lock and pyproject.toml say about onnxruntime."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.targets.requirements import (
    Demand,
    demand_in,
    is_measurable,
    requirements_file_demands,
)


def toml_demands(document: dict[str, Any], path: Path) -> Iterator[Demand]:
    for entry in document.get("package") or document.get("packages") or []:
        if is_measurable(entry["name"]):
            pinned = SpecifierSet(f"=={entry['version']}")
            yield Demand(canonicalize_name(entry["name"]), pinned, is_optional=True)
    project, tool = document.get("project", {}), document.get("tool", {})
    found = [d for line in project.get("dependencies", []) for d in demand_in(line, path)]
    for lines in project.get("optional-dependencies", {}).values():
        found += [d for line in lines for d in demand_in(line, path, is_optional=True)]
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
    yield from [demand for demand in found if demand.package not in overridden] + forced


def _group_demands(document: dict[str, Any], path: Path) -> Iterator[Demand]:
    """Groups are for development, so they count only when nothing else names onnxruntime."""
    for lines in document.get("dependency-groups", {}).values():
        for line in lines:
            if isinstance(line, str):
                yield from demand_in(line, path, is_optional=True)
    for group in document.get("tool", {}).get("poetry", {}).get("group", {}).values():
        yield from _poetry_demands(group.get("dependencies", {}))


def _poetry_demands(dependencies: dict[str, Any]) -> Iterator[Demand]:
    for name, wanted in dependencies.items():
        if is_measurable(name):
            for choice in wanted if isinstance(wanted, list) else [wanted]:
                text = choice if isinstance(choice, str) else choice.get("version", "*")
                for alternative in re.split(r"\|\|?", text):
                    yield Demand(canonicalize_name(name), _from_poetry(alternative), True)


def _from_poetry(text: str) -> SpecifierSet:
    clauses = []
    for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", text):
        major, _, rest = version.partition(".")
        if operator == "^" or (operator == "~" and not rest):
            clauses += [f">={version}", f"=={major}.*"]
        elif operator == "~":
            clauses += [f">={version}", f"=={major}.{rest.partition('.')[0]}.*"]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return SpecifierSet(",".join(clauses))
