"""Podfile and Podfile.lock, and the Swift package manager's Package.resolved."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.judge.criteria import ApiUse
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.selectors import matching
from ortmatrix.targets.files import Installed, latest, uncertain, unmeasurable
from ortmatrix.targets.files.reading import read_json, read_text, read_yaml

_OBJC = "onnxruntime-objc"
_STANDARD = ("onnxruntime-c", _OBJC)
_POD = re.compile(
    r"""^[ \t]*pod[ \t(]+["'](onnxruntime[\w-]*)(?:/\w+)?["']((?:,\s*\n|[^#\n])*)""", re.M
)
_LOCK = "Podfile.lock"


def read_podfile(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    code = re.sub(r"^=begin.*?^=end", "", read_text(path), flags=re.M | re.S)
    for name, rest in _POD.findall(code):
        if name == "onnxruntime-react-native":
            raise uncertain(path, f"{name} pulls it in", "ios", _LOCK)
        if not _is_a_runtime(name, path):
            continue
        leading = re.match(r"""(?:\s*,\s*["'][^"']*["'])*""", rest)
        texts = re.findall(r"""["']([^"']*)["']""", leading[0] if leading else "")
        clauses = [
            re.fullmatch(r"(~>|[<>!]=|[<>=])?\s*(\d+(?:\.\d+)*)", text.strip()) for text in texts
        ]
        if not all(clauses) or (not clauses and rest.strip(" \t)")):
            raise uncertain(path, f"{name} has no plain version", "ios", _LOCK)
        pairs = [(clause[1] or "=", clause[2]) for clause in clauses if clause]
        found = Installed("ios", _allowed(pairs, catalogue)) if pairs else latest("ios", catalogue)
        yield replace(found, apis=_apis(name))


def read_podfile_lock(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    for entry in read_yaml(path)[0]["PODS"]:
        line = next(iter(entry)) if isinstance(entry, dict) else entry
        pod = re.fullmatch(r"(onnxruntime[\w-]*)(?:/\S+)? \((\S+)\)", line)
        if pod and _is_a_runtime(pod[1], path):
            yield Installed("ios", (pod[2],), apis=_apis(pod[1]))


def read_swift_lock(path: Path, _: Catalogue) -> Iterator[Installed]:
    document = read_json(path)
    for pin in document.get("object", document)["pins"]:
        address = (pin.get("location") or pin["repositoryURL"]).lower()
        if re.search(r"microsoft/onnxruntime-swift-package-manager(\.git)?/?$", address):
            if not (version := pin["state"].get("version")):
                raise uncertain(path, "it pins a branch or a commit", "ios")
            yield Installed("ios", (version,))


def _apis(pod: str) -> tuple[tuple[str, ApiUse], ...]:
    return (("objc", "yes"),) if pod == _OBJC else ()


def _is_a_runtime(name: str, path: Path) -> bool:
    if re.search("mobile|training", name):
        raise unmeasurable(path, name, "ios")
    return name in _STANDARD


def _allowed(clauses: list[tuple[str, str]], catalogue: Catalogue) -> tuple[str, ...]:
    if exact := [version for operator, version in clauses if operator == "="]:
        return (exact[0] + ".0" * (2 - exact[0].count(".")),)
    text = ",".join(operator.replace("~>", "~=") + version for operator, version in clauses)
    return tuple(matching(ONNXRUNTIME, SpecifierSet(text), catalogue))
