"""Gradle's scripts, catalogues and locks, and Maven's pom.xml."""

import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ortmatrix.files import read_text, read_toml, read_xml
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.apps import releases_like
from ortmatrix.targets.files import Installed, not_fixed, uncertain, unmeasurable, upwards

_GROUP = "com.microsoft.onnxruntime"
_KINDS = {
    "onnxruntime": "maven",
    "onnxruntime-android": "android",
    "onnxruntime_gpu": "onnxruntime-gpu",
}
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|/\*.*?\*/""", re.S)
# The version is text, or a name after `+` or `version:`.
_COORDINATES = (
    re.compile(
        rf"""{_GROUP}:([\w-]+):?(?:["']\s*\+\s*([\w.]+)|((?:\$\{{[^}}]*\}}|[^"'@:=\s])*))"""
    ),
    re.compile(
        rf"""{_GROUP}["']\s*,\s*(?:name\s*[:=]\s*)?["']([\w-]+)["']"""
        r"""(?:\s*,\s*(?:version\s*[:=]\s*)?(?:([A-Za-z][\w.]*)|["']([^"']*)))?"""
    ),
)
_SETTINGS = ("gradle.properties", "build.gradle", "build.gradle.kts")


def read_gradle(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    script = _code_of(path)
    found = [entry for pattern in _COORDINATES for entry in pattern.findall(script)]
    for artifact, name, text in found:
        if kind := _kind(artifact, path):
            variable = re.fullmatch(r"\$\{?(.*?)\}?", text)
            name = name or (variable[1] if variable else "")
            yield _installed(kind, _value_of(name, path, kind) if name else text, path, catalogue)
    aliases = set(re.findall(r"\blibs\.([\w.]+)", script))
    for file in upwards(path, "gradle/libs.versions.toml")[:1] if aliases else ():
        yield from read_gradle_catalogue(file, catalogue, aliases)


def read_gradle_catalogue(
    path: Path, catalogue: Catalogue, used: set[str] | None = None
) -> Iterator[Installed]:
    document = read_toml(path)

    def is_used(alias: str) -> bool:
        bundles = (
            f"bundles.{name}" for name, own in document.get("bundles", {}).items() if alias in own
        )
        return used is None or any(re.sub("[-_]", ".", name) in used for name in (alias, *bundles))

    for alias, entry in document.get("libraries", {}).items():
        table = {"module": entry} if isinstance(entry, str) else entry
        module = table.get("module") or f"{table.get('group')}:{table.get('name')}"
        group, artifact, inline = [*module.split(":"), "", ""][:3]
        if group == _GROUP and is_used(alias) and (kind := _kind(artifact, path)):
            version = table.get("version", inline)
            if isinstance(version, dict) and "ref" in version:
                version = document["versions"][version["ref"]]
            if isinstance(version, dict):
                version = (
                    version.get("prefer") or version.get("strictly") or version.get("require", "")
                )
            yield _installed(kind, version, path, catalogue)


def read_pom(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    poms = list(_with_parents(path))
    properties = {
        entry.tag: (entry.text or "").strip()
        for pom in reversed(poms)
        for entry in pom.findall("properties/*")
    }

    def text(element: Element, tag: str) -> str:
        raw = element.findtext(tag, "").strip()
        return re.sub(r"\$\{(.*?)\}", lambda name: properties.get(name[1], name[0]), raw)

    entries = [e for pom in poms for e in pom.iter("dependency") if text(e, "groupId") == _GROUP]
    for artifact in dict.fromkeys(text(entry, "artifactId") for entry in entries):
        if kind := _kind(artifact, path):
            own = (entry for entry in entries if text(entry, "artifactId") == artifact)
            versions = dict.fromkeys(filter(None, (text(entry, "version") for entry in own)))
            yield from (_installed(kind, version, path, catalogue) for version in versions or [""])


def _with_parents(path: Path, depth: int = 8) -> Iterator[Element]:
    yield (pom := read_xml(path))
    above = path.parent / pom.findtext("parent/relativePath", "..").strip()
    above = above / "pom.xml" if above.is_dir() else above
    if (
        depth
        and pom.find("parent") is not None
        and above.is_file()
        and above.resolve() != path.resolve()
    ):
        yield from _with_parents(above, depth - 1)


def _code_of(path: Path) -> str:
    return _COMMENT.sub(lambda found: found[1] or "", read_text(path))


def _value_of(expression: str, path: Path, kind: str) -> str:
    """Only a name that is set to one plain version is certain."""
    name = re.findall(r"[A-Za-z_]\w*", expression.removesuffix(".get()"))[-1:]
    setting = re.compile(
        rf"""^[^#\n]*?\b{"".join(name)}\b(?:["'][\],)]*|\s*:\s*String)?\s*(?:[=:,]|by\s+extra\()?\s*["']?(\d[\w.+-]*)""",
        re.M,
    )
    for file in [path, *upwards(path, *_SETTINGS, "gradle/libs.versions.toml")] if name else ():
        values = set(setting.findall(_code_of(file)))
        if len(values) == 1:
            return str(values.pop())
        if values:
            break
    raise uncertain(path, f"its version is '{expression}', which only Gradle can work out", kind)


def _kind(artifact: str, path: Path) -> str | None:
    if artifact not in _KINDS and not re.search("extensions|genai", artifact):
        raise unmeasurable(
            path, artifact, "android" if re.search("android|mobile", artifact) else "maven"
        )
    return _KINDS.get(artifact)


def _installed(kind: str, version: str, path: Path, catalogue: Catalogue) -> Installed:
    if fixed := re.fullmatch(r"\[?(\d+\.\d+)(?:\.(\d+)|\.(\+))?(?:\]|!!)?", version.strip()):
        wanted = f"{fixed[1]}.*" if fixed[3] else f"{fixed[1]}.{fixed[2] or 0}"
        return Installed(kind, releases_like(wanted, catalogue))
    raise not_fixed(path, version, kind)
