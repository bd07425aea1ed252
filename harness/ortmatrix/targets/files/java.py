"""Gradle's scripts, catalogues and locks, and Maven's pom.xml."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.targets.apps import releases_like
from ortmatrix.targets.files import Installed, latest, not_fixed, uncertain, unmeasurable, upwards
from ortmatrix.targets.files.mentions import without_comments
from ortmatrix.targets.files.reading import read_text, read_toml, read_xml, understood

_GROUP = "com.microsoft.onnxruntime"
_KINDS = {
    "onnxruntime": "maven",
    "onnxruntime-android": "android",
    "onnxruntime_gpu": "onnxruntime-gpu",
}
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
_VERSION_BLOCK = re.compile(r"""[^{\n]*\{(?:[^{}]|\{[^{}]*\})*?\bversion\s*\{([^{}]*)\}""")
_EXCLUSION = re.compile(r"\bexclude\b[^;{}\n]*")
_OWN_NAME = re.compile(
    r"^[ \t]*(?:group|namespace|applicationId|description|rootProject\.name)[ =]+"
    rf"""["'](?!{_GROUP}["':])[^"'\n]*""",
    re.M,
)
_LATEST = ("latest.release", "latest.integration", "+", "1.+", "LATEST", "RELEASE")
_HARMLESS_IN_POM = ("name", "description", "artifactId", "modules/*", "url", ".//exclusion/*")
_SETTINGS = ("gradle.properties", "build.gradle", "build.gradle.kts")


def read_gradle(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    script = _EXCLUSION.sub("", without_comments(read_text(path), ".gradle"))
    understood(*_OWN_NAME.findall(script))
    for found in (one for pattern in _COORDINATES for one in pattern.finditer(script)):
        artifact, name, text = found.groups("")
        if kind := _kind(artifact, path):
            variable = re.fullmatch(r"\$\{?(.*?)\}?", text)
            name = name or (variable[1] if variable else "")
            versions = _values_of(name, path, kind) if name else [text]
            # A block after the coordinates can overrule their version.
            if block := _VERSION_BLOCK.match(script, found.end()):
                quoted = re.findall(r"""["']([^"']*)["']""", block[1])
                versions = [*filter(None, versions), *(quoted or [block[1].strip()])]
            yield from (_installed(kind, version, path, catalogue) for version in versions)
    aliases = set(re.findall(r"\blibs\.([\w.]+)", script))
    for file in upwards(path, "gradle/libs.versions.toml")[:1] if aliases else ():
        yield from read_gradle_catalogue(file, catalogue, aliases)


def read_gradle_catalogue(
    path: Path, catalogue: Catalogue, used: set[str] | None = None
) -> Iterator[Installed]:
    document = read_toml(path)
    understood(*map(document.get, ("versions", "libraries", "bundles")))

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
                if version["ref"] not in document.get("versions", {}):
                    raise uncertain(path, f"[versions] lacks '{version['ref']}'", kind)
                version = document["versions"][version["ref"]]
            if isinstance(version, dict):
                # `prefer` only chooses within a range.
                bound = version.get("strictly") or version.get("require", "")
                version = version.get("prefer", bound) if "," in bound or not bound else bound
            yield _installed(kind, str(version), path, catalogue)


def read_pom(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    poms = list(_with_parents(path))
    properties = {
        entry.tag: [(entry.text or "").strip()]
        for pom in reversed(poms)
        for entry in pom.findall("properties/*")
    }
    for entry in (e for pom in poms for e in pom.findall("profiles/profile/properties/*")):
        properties.setdefault(entry.tag, []).append((entry.text or "").strip())

    def expanded(text: str, depth: int = 8) -> list[str]:
        """Return each text that its ${properties} can expand to, under any profile."""
        name = re.search(r"\$\{(.*?)\}", text)
        if not (name and depth and name[1] in properties):
            return [text]
        return [
            x
            for value in properties[name[1]]
            for x in expanded(text.replace(name[0], value), depth - 1)
        ]

    def texts(element: Element, tag: str) -> list[str]:
        return expanded(element.findtext(tag, "").strip())

    understood(*(e.text for pom in poms for place in _HARMLESS_IN_POM for e in pom.findall(place)))
    versions: defaultdict[str, list[str]] = defaultdict(list)
    for entry in (
        e for pom in poms for e in pom.iter("dependency") if _GROUP in texts(e, "groupId")
    ):
        understood(texts(entry, "groupId"))
        for artifact in texts(entry, "artifactId"):
            versions[artifact] += filter(None, texts(entry, "version"))
    for artifact, own in versions.items():
        if kind := _kind(artifact, path):
            yield from (
                _installed(kind, one, path, catalogue) for one in dict.fromkeys(own or [""])
            )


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


def _values_of(expression: str, path: Path, kind: str) -> list[str]:
    """Return every plain version that the name is set to, here or in the build's settings above."""
    name = "".join(re.findall(r"[A-Za-z_]\w*", expression.removesuffix(".get()"))[-1:])
    setting = re.compile(
        rf"""^[^#\n]*?\b{name}\b(?:["'][\],)]*|\s*:\s*String)?\s*(?:[=:,]|by\s+extra\()?\s*["']?(\d[\w.+-]*)""",
        re.M,
    )
    # A bare `version` is the app's own, or belongs to an object that we cannot see.
    files = (
        [path, *upwards(path, *_SETTINGS, "gradle/libs.versions.toml")]
        if name not in ("", "version")
        else []
    )
    codes = {file: without_comments(read_text(file), file.suffix) for file in files}
    computed = re.compile(
        rf"""\b{name}(?:\s*:\s*String)?\s*[+]?=(?!=)(?!\s*["']\d[\w.+-]*["']\s*(?:[;}}),]|$))""",
        re.M,
    )
    scripts = (code for file, code in codes.items() if ".gradle" in file.suffixes)
    values = [value for code in codes.values() for value in setting.findall(code)]
    if values and not any(map(computed.search, scripts)):
        return list(dict.fromkeys(values))
    raise uncertain(path, f"its version is '{expression}', which only Gradle can work out", kind)


def _kind(artifact: str, path: Path) -> str | None:
    understood(artifact)
    if artifact not in _KINDS and not re.search("extensions|genai", artifact):
        raise unmeasurable(
            path, artifact, "android" if re.search("android|mobile", artifact) else "maven"
        )
    return _KINDS.get(artifact)


def _installed(kind: str, version: str, path: Path, catalogue: Catalogue) -> Installed:
    if version.strip() in _LATEST:
        return latest(kind, catalogue)
    if fixed := re.fullmatch(r"\[?(\d+\.\d+)(?:\.(\d+)|\.(\+))?(?:\]|!!)?", version.strip()):
        wanted = f"{fixed[1]}.*" if fixed[3] else f"{fixed[1]}.{fixed[2] or 0}"
        return Installed(kind, releases_like(wanted, catalogue))
    raise not_fixed(path, version, kind)
