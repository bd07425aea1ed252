"""uv.lock, pylock.toml, poetry.lock, pyproject.toml, Pipfile and Pipfile.lock."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from ortmatrix.evidence.deployment import ONNXRUNTIME, PACKAGES
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.files import Installed
from ortmatrix.targets.files.python_markers import installed_by
from ortmatrix.targets.files.reading import read_json, read_toml, understood
from ortmatrix.targets.files.requirements import (
    Dependency,
    Line,
    dependencies_in,
    dependency_in,
    is_another_build,
    is_measurable,
    lines_of,
)
from ortmatrix.wording import listing

_OTHER_TOOLS = (
    "mypy", "ruff", "pytest", "pyright", "pylint", "isort", "deptry", "coverage", "ortmatrix",
)  # fmt: skip


def read_requirements(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    return installed_by(dependencies_in(lines_of(path)), catalogue)


def read_toml_project(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    document = read_toml(path)
    understood(*_harmless_parts(document))
    document, left_out = _without_other_builds(document)
    dependencies = [*_locked(document, path), *_declared(document, path)]
    found = installed_by(dependencies, catalogue, pythons_of(document))
    note = f"Left out, since only an extra installs it: {listing(left_out)}." if left_out else ""
    return (replace(one, note=f"{one.note} {note}".strip()) for one in found)


def pythons_of(document: dict[str, Any]) -> list[SpecifierSet]:
    """Return the ranges of Python that a project takes, as alternatives."""
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {}).get("python", "*")
    standard = SpecifierSet(document.get("project", {}).get("requires-python", ""))
    return [standard & alternative for alternative in from_poetry(poetry)]


def _harmless_parts(document: dict[str, Any]) -> Iterator[object]:
    """Yield the parts that install nothing: prose, other tools' settings, indexes, groups."""
    project, tool = document.get("project", {}), document.get("tool", {})
    uv, poetry = tool.get("uv", {}), tool.get("poetry", {})
    for table in (project, poetry):
        yield from map(table.get, ("name", "description", "keywords", "urls", "extras", "source"))
    yield from (settings for name, settings in tool.items() if name in _OTHER_TOOLS)
    yield from (uv.get("index"), uv.get("conflicts"), uv.get("dev-dependencies"))
    yield from (document.get("dependency-groups"), poetry.get("group"))
    yield list(project.get("optional-dependencies", ()))
    for name, source in uv.get("sources", {}).items():
        if all("index" in one for one in (source if isinstance(source, list) else [source])):
            yield name, source


def _without_other_builds(document: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Drop the builds that only an extra installs, where the default install has the CPU's.

    Where that is an extra too, drop only those that cannot be installed here.
    """

    def name_of(line: str) -> str:
        return canonicalize_name(re.split(r"[^\w.-]", line.strip())[0])

    project, locked = document.get("project", {}), document.get("package") or []
    extras = project.get("optional-dependencies", {})
    # Of the lock files, only uv's says what needs what in this form.
    needs = (entry.get("dependencies", []) for entry in locked)
    always = {
        one["name"]
        for own in needs
        if isinstance(own, list)
        for one in own
        if isinstance(one, dict)
    }
    always |= set(map(name_of, project.get("dependencies", [])))
    poetry = document.get("tool", {}).get("poetry", {}).get("dependencies", {})
    optional = [
        name for name, own in poetry.items() if isinstance(own, dict) and own.get("optional")
    ]
    always |= {name_of(name) for name in poetry if name not in optional}
    optional += [entry["name"] for entry in locked if entry.get("optional")]
    named = [name_of(x) for own in (*extras.values(), optional) for x in own]
    if ONNXRUNTIME.name in always:
        named += [entry["name"] for entry in locked]
    else:
        named = [name for name in named if ONNXRUNTIME.name in named and name not in PACKAGES]
    others = [
        name for name in dict.fromkeys(named) if is_another_build(name) and name not in always
    ]
    if not others:
        return document, []
    understood(extras)
    for name in [name for name in poetry if name_of(name) in others]:
        understood(name, poetry.pop(name))
    extras = {key: [x for x in own if name_of(x) not in others] for key, own in extras.items()}
    kept = [entry for entry in locked if entry["name"] not in others]
    return document | {
        "package": kept,
        "project": project | {"optional-dependencies": extras},
    }, others


def read_pipenv(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    document = read_json(path) if path.suffix else read_toml(path)
    understood(document.get("dev-packages"), document.get("source"))
    return installed_by(dependencies_in(pipenv_lines(document, path)), catalogue)


def pipenv_lines(document: dict[str, Any], path: Path) -> Iterator[Line]:
    for name, entry in (document.get("default") or document.get("packages", {})).items():
        wanted = entry if isinstance(entry, dict) else {"version": entry}
        address = wanted.get("file") or wanted.get("path") or wanted.get("git")
        version = wanted.get("version", "*")
        source = f" @ {address}" if address else "" if version == "*" else version
        marker = f" ; {wanted['markers']}" if "markers" in wanted else ""
        yield Line(name + extras_of(wanted) + source + marker, path)


def extras_of(entry: dict[str, Any]) -> str:
    return f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""


def _locked(document: dict[str, Any], path: Path) -> Iterator[Dependency]:
    for entry in document.get("package") or document.get("packages") or []:
        for line in locked_lines(entry) if is_measurable(entry["name"]) else ():
            yield from dependency_in(line, path, is_alternative=True)


def locked_lines(entry: dict[str, Any]) -> Iterator[str]:
    if "version" in entry:
        yield f"{entry['name']}=={entry['version']}"
        return
    # pylock.toml may leave the version to a file's name.
    for file in entry.get("wheels") or [entry.get("archive", {})]:
        place = file.get("name") or file.get("url") or file.get("path") or "source"
        yield f"{entry['name']} @ file:///{place}"


def _declared(document: dict[str, Any], path: Path) -> list[Dependency]:
    project, tool = document.get("project", {}), document.get("tool", {})
    found = [d for line in project.get("dependencies", []) for d in dependency_in(line, path)]
    for lines in project.get("optional-dependencies", {}).values():
        found += [d for line in lines for d in dependency_in(line, path, is_alternative=True)]
    found += _poetry_dependencies(tool.get("poetry", {}).get("dependencies", {}), path)
    found += dependencies_in(dynamic_lines(document, path))
    if not found:
        found += _group_dependencies(document, path)
    uv = tool.get("uv", {})
    for line in uv.get("constraint-dependencies", []):
        found += dependency_in(line, path, is_constraint=True)
    forced = [d for line in uv.get("override-dependencies", []) for d in dependency_in(line, path)]
    overridden = {dependency.package for dependency in forced}
    return [dependency for dependency in found if dependency.package not in overridden] + forced


def dynamic_lines(document: dict[str, Any], path: Path) -> Iterator[Line]:
    """Yield the lines of the requirements files that setuptools is told to read."""
    dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
    files = dynamic.get("dependencies", {}).get("file", [])
    for name in [files] if isinstance(files, str) else files:
        yield from lines_of(path.parent / name)


def _group_dependencies(document: dict[str, Any], path: Path) -> Iterator[Dependency]:
    """Yield the requirements of dependency groups, which are for development."""
    for lines in document.get("dependency-groups", {}).values():
        for line in lines:
            if isinstance(line, str):
                yield from dependency_in(line, path, is_alternative=True)
    for group in document.get("tool", {}).get("poetry", {}).get("group", {}).values():
        yield from _poetry_dependencies(group.get("dependencies", {}), path)


def _poetry_dependencies(section: dict[str, Any], path: Path) -> Iterator[Dependency]:
    for name, wanted in section.items():
        if is_measurable(name):
            for choice in wanted if isinstance(wanted, list) else [wanted]:
                table = choice if isinstance(choice, dict) else {}
                if address := table.get("url") or table.get("path") or table.get("git"):
                    yield from dependency_in(
                        f"{name} @ file:///{address}", path, is_alternative=True
                    )
                for specifier in () if address else from_poetry(choice):
                    yield Dependency(canonicalize_name(name), specifier, is_alternative=True)


def from_poetry(wanted: str | dict[str, str]) -> Iterator[SpecifierSet]:
    text = wanted if isinstance(wanted, str) else wanted.get("version", "*")
    for alternative in re.split(r"\|\|?", text):
        clauses = []
        for operator, version in re.findall(r"([<>=!~^]*)\s*(\d[\w.*+]*)", alternative):
            major, _, rest = version.partition(".")
            if (operator == "^" and major != "0") or (operator in ("^", "~") and not rest):
                clauses += [f">={version}", f"=={major}.*"]
            elif operator in ("^", "~"):
                clauses += [f">={version}", f"=={major}.{rest.partition('.')[0]}.*"]
            else:
                clauses.append(("==" if operator in ("", "=") else operator) + version)
        yield SpecifierSet(",".join(clauses))
