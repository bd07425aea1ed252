"""The ways to install a requirements file, a Python project or its lock."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.targets.files.installs import Install, Step, step_of
from ortmatrix.targets.files.python_projects import (
    dynamic_lines,
    extras_of,
    from_poetry,
    locked_lines,
    pipenv_lines,
    pythons_of,
)
from ortmatrix.targets.files.reading import read_json, read_toml
from ortmatrix.targets.files.requirements import Line, lines_of


def in_requirements(path: Path) -> Iterator[Install]:
    yield Install((step_of(lines_of(path)),))


def in_pipenv(path: Path) -> Iterator[Install]:
    document = read_json(path) if path.suffix else read_toml(path)
    python = document.get("_meta", document).get("requires", {}).get("python_version")
    pythons = [SpecifierSet(f"=={python}.*")] if python else []
    yield Install((step_of(pipenv_lines(document, path)),), pythons)


def in_toml(path: Path) -> Iterator[Install]:
    document = read_toml(path)
    if entries := document.get("package") or document.get("packages"):
        locked = (Line(line, path) for entry in entries for line in _locked(entry))
        poetry = document.get("metadata", {}).get("python-versions", "*")
        pythons = from_poetry(document.get("requires-python", poetry))
        yield Install((step_of(locked),), list(pythons))
    else:
        yield from (Install((step,), pythons_of(document)) for step in _declared(document, path))


def _locked(entry: dict[str, Any]) -> Iterator[str]:
    """Yield an entry with its markers. A lock has settled all else, so only these two matter."""
    if canonicalize_name(entry["name"]) in ("numpy", *PACKAGES):
        own = entry.get("resolution-markers") or entry.get("marker") or entry.get("markers") or []
        markers = own.values() if isinstance(own, dict) else [own] if isinstance(own, str) else own
        where = " or ".join(f"({marker})" for marker in markers)
        yield from (f"{line} ; {where}" if where else line for line in locked_lines(entry))


def _declared(document: dict[str, Any], path: Path) -> Iterator[Step]:
    """Yield the default install, and that with each extra or group which names a runtime."""
    project, tool = document.get("project", {}), document.get("tool", {})
    uv, poetry = tool.get("uv", {}), tool.get("poetry", {})
    elsewhere = set(map(canonicalize_name, uv.get("sources", {}))) - set(PACKAGES)

    def step(texts: list[Any], is_constraint: bool = False) -> Step:
        return step_of(Line(str(text), path, is_constraint) for text in texts)

    def has_runtime(texts: list[str]) -> bool:
        return any(one.name in PACKAGES for one in step(texts).requirements)

    section = poetry.get("dependencies", {})
    always = [*project.get("dependencies", []), *_poetry_lines(section, is_optional=False)]
    always += (line.text for line in dynamic_lines(document, path))
    extras = list(project.get("optional-dependencies", {}).values())
    extras += ([line] for line in _poetry_lines(section, is_optional=True))
    if not any(map(has_runtime, [always, *extras])):
        extras = list(document.get("dependency-groups", {}).values())
        groups = (group.get("dependencies", {}) for group in poetry.get("group", {}).values())
        extras += (list(_poetry_lines(group, is_optional=False)) for group in groups)
    overrides = step(uv.get("override-dependencies", [])).requirements
    constraints = step(uv.get("constraint-dependencies", []), True).constraints
    replaced = elsewhere | {one.name for one in overrides}
    for own in [step(always), *(step(always + extra) for extra in extras if has_runtime(extra))]:
        yield replace(
            own,
            requirements=(
                *(one for one in own.requirements if one.name not in replaced),
                *overrides,
            ),
            constraints=constraints,
            overrides=overrides,
            unread=(*own.unread, *(one.name for one in own.requirements if one.name in elsewhere)),
        )


def _poetry_lines(section: dict[str, Any], *, is_optional: bool) -> Iterator[str]:
    for name, wanted in section.items():
        for choice in wanted if isinstance(wanted, list) else [wanted]:
            table = choice if isinstance(choice, dict) else {"version": choice}
            if name != "python" and table.get("optional", False) == is_optional:
                yield _poetry_line(name, table)


def _poetry_line(name: str, table: dict[str, Any]) -> str:
    if address := table.get("url") or table.get("path") or table.get("git"):
        return f"{name} @ file:///{address}"
    pythons = (
        " and ".join(f"python_full_version {one.operator} '{one.version}'" for one in alternative)
        for alternative in from_poetry(table.get("python", "*"))
    )
    platform = table.get("platform") and f"sys_platform == '{table['platform']}'"
    markers = filter(None, (" or ".join(pythons), platform, table.get("markers")))
    where = " and ".join(f"({marker})" for marker in markers)
    # Of alternatives, which are written in ascending order, Poetry takes the newest.
    *_, versions = from_poetry(table)
    return f"{name}{extras_of(table)}{versions}" + (f" ; {where}" if where else "")
