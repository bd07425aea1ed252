"""MSBuild projects and their props files, packages.config and packages.lock.json."""

import re
from collections.abc import Iterator
from itertools import chain, product, takewhile
from pathlib import Path
from xml.etree.ElementTree import Element

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.apps import releases_like
from ortmatrix.targets.files import Installed, latest, not_fixed, unmeasurable, upwards
from ortmatrix.targets.files.reading import read_json, read_xml, understood

_STEM = "microsoft.ml.onnxruntime"
_KINDS = {
    "": "nuget",
    ".gpu": "onnxruntime-gpu",
    ".gpu.linux": "onnxruntime-gpu",
    ".gpu.windows": "onnxruntime-gpu",
}
# These hold no runtime of their own.
_COMPANIONS = (".managed", ".extensions", "genai")
_SHARED = ("Directory.Packages.props", "Directory.Build.props", "Directory.Build.targets")
_USERS = ("Reference", "Import", "Error", "Using", "None", "Content", "Compile")
_PROSE = (
    "HintPath", "Description", "PackageTags", "RootNamespace", "AssemblyName", "ApplicationId",
    "ApplicationTitle", "PackageId", "Title", "Product", "PackageProjectUrl", "RepositoryUrl",
    "PackageReleaseNotes", "StartupObject",
)  # fmt: skip
_LOCK = "packages.lock.json"


def read_msbuild(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    project = read_xml(path)
    shared = [read_xml(found[0]) for name in _SHARED if (found := upwards(path, name))]
    files = [project, *shared]
    own = [e for tag in ("PackageReference", "package") for file in files for e in file.iter(tag)]
    central = [entry for file in files for entry in file.iter("PackageVersion")]
    # Central versions count only where they are referred to; the rest point into the package.
    understood(
        *map(_name, central), *(e.attrib for f in files for e in f.iter() if e.tag in _USERS)
    )
    understood(*(e.text for f in files for e in f.iter() if e.tag in _PROSE))
    for entry in own + list(project.iter("PackageVersion")):
        kinds = [_kind(name, path) for name in _expanded(_name(entry), files)]
        for kind in filter(None, kinds):
            others = (other for other in central if _name(other).lower() == _name(entry).lower())
            versions = list(filter(None, [_version(entry)])) or list(map(_version, others))
            for version in (one for text in versions or [""] for one in _expanded(text, files)):
                yield _installed(kind, version, path, catalogue)


def read_nuget_lock(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    for packages in read_json(path)["dependencies"].values():
        for name, entry in packages.items():
            if kind := _kind(name, path):
                yield _installed(kind, entry["resolved"], path, catalogue)


def read_assets(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    for name, _, version in (key.partition("/") for key in read_json(path)["libraries"]):
        if kind := _kind(name, path):
            yield _installed(kind, version, path, catalogue)


def _name(entry: Element) -> str:
    return entry.get("Include") or entry.get("Update") or entry.get("id") or ""


def _version(entry: Element) -> str:
    keys = ("VersionOverride", "Version", "version")
    return next(filter(None, (entry.get(key) or entry.findtext(key) for key in keys)), "").strip()


def _expanded(text: str, files: list[Element], within: tuple[Element, ...] = ()) -> list[str]:
    """Return each text that the $(properties) in this one can expand to.

    A property can be set under several conditions, and each counts. A setting that refers to its
    own property builds on the settings before it.
    """

    def values(part: str) -> list[str]:
        name = re.fullmatch(r"\$\((\w+)\)", part)
        every = (file.findall(".//PropertyGroup/*") for file in files)
        by_file = ([e for e in own if e.tag.lower() == name[1].lower()] for own in every if name)
        earlier = (list(takewhile(lambda e: e not in within, own)) for own in by_file)
        settings: list[Element] = next(filter(None, earlier), [])
        texts = (_expanded((e.text or "").strip(), files, (*within, e)) for e in settings)
        return list(dict.fromkeys(chain.from_iterable(texts))) or [part]

    return ["".join(parts) for parts in product(*map(values, re.split(r"(\$\(\w+\))", text)))]


def _kind(name: str, path: Path) -> str | None:
    understood(name)
    ending = name.lower().removeprefix(_STEM)
    if ending == name.lower() or any(part in ending for part in _COMPANIONS):
        return None
    if ending not in _KINDS:
        raise unmeasurable(path, name, "nuget")
    return _KINDS[ending]


def _installed(kind: str, version: str, path: Path, catalogue: Catalogue) -> Installed:
    if version in ("*", "1.*"):
        return latest(kind, catalogue)
    # NuGet takes the lowest release of a range.
    if fixed := re.fullmatch(r"\[?\s*(\d+\.\d+)(?:\.(\d+|\*))?(?:\.0)?\s*(?:\]|,.*)?", version):
        return Installed(kind, releases_like(f"{fixed[1]}.{fixed[2] or 0}", catalogue))
    raise not_fixed(path, version, kind, _LOCK)
