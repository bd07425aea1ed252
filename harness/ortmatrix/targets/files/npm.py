"""package.json, and the locks of npm, Yarn, pnpm and Bun."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import names_in
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.index import TRANSFORMERS_JS, TRANSFORMERS_JS_NAMES
from ortmatrix.targets.files import Installed, upwards
from ortmatrix.targets.files.reading import read_json, read_text, read_yaml, understood
from ortmatrix.workspace.files import read_text as plain_text

REACT_NATIVE = "onnxruntime-react-native"
_PACKAGES = (*names_in("npm"), REACT_NATIVE)
_SECTIONS = ("dependencies", "optionalDependencies", "peerDependencies", "devDependencies")
_HARMLESS_KEYS = (
    "name", "description", "keywords", "homepage", "repository", "bugs", "scripts", "browser",
    "files", "exports", "build", "peerDependenciesMeta", "onlyBuiltDependencies",
    "ignoredBuiltDependencies",
    "neverBuiltDependencies", "allowBuilds", "allowScripts", "trustedDependencies",
)  # fmt: skip
_EXACT = re.compile(r"[=v]?(\d+\.\d+\.\d+(?:-[\w.-]+)?)")
_NAME = r"(?:@[\w.-]+/)?[\w.-]+"
_REACT_NATIVE_NOTE = (
    f"Unless the app pins it, {REACT_NATIVE} takes the newest native build when the app is built, "
    "not its own version, which was measured. Podfile.lock and gradle.lockfile say which."
)
# A package's name, and a range of its versions.
Wanted = tuple[str, str]


def npm_versions(name: str, wanted: str, catalogue: Catalogue) -> list[str]:
    """Return the releases in an npm range, ascending; never empty."""
    import semantic_version

    if exact := _EXACT.fullmatch(wanted.strip()):
        return [exact[1]]
    listed = "onnxruntime" if name == REACT_NATIVE else name
    known = [release.version for release in catalogue.stable(listed)]
    if wanted == "latest":
        return known[-1:]
    try:
        allowed = semantic_version.NpmSpec(re.sub(r"(?<=[<>=~^])\s+", "", wanted.strip()) or "*")
    except ValueError:
        raise OrtmatrixError(
            f"'{wanted}' is not a range of {name} releases.", "Name the lock file instead."
        ) from None
    if versions := [v for v in known if semantic_version.Version.coerce(v) in allowed]:
        return versions
    raise OrtmatrixError(f"No release of {name} matches '{wanted}'.", "Check the range.")


def read_npm(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    document = read_json(path)
    is_lock = "lockfileVersion" in document
    if is_lock:
        return _installed(_locked(document), catalogue)
    return _installed(_declared(document, list(_around(path)), catalogue), catalogue)


def _around(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the settings of the workspace that a package is in."""
    for file in upwards(path, "pnpm-workspace.yaml")[:1]:
        yield read_yaml(file)[0] or {}
    for file in upwards(path, "package.json"):
        is_root = file.with_name("pnpm-workspace.yaml").is_file() or '"workspaces"' in plain_text(
            file
        )
        if is_root and file != path.absolute():
            yield (root := read_json(file))
            understood(*map(root.get, _SECTIONS))  # Those are the root package's own.


def read_yarn_lock(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    """Read yarn.lock. Yarn 1's is not YAML, but has its entries laid out like later ones."""
    entries = re.findall(
        r"""^"?(\S.*):[ \t]*\n(?:[ \t].*\n)*?[ \t]+version:? +"?([^"\s]+)""", read_text(path), re.M
    )
    names = (re.match(rf"(?:{_NAME}@npm:(?=\D))?({_NAME})@", head) for head, _ in entries)
    pairs = ((name[1], version) for name, (_, version) in zip(names, entries, strict=True) if name)
    return _installed(pairs, catalogue)


def read_pnpm_lock(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    keys = (key for document in read_yaml(path) for key in document.get("packages") or {})
    found = (re.match(rf"/?({_NAME})[@/](\d[\w.-]*?)(?:[(_].*)?$", key) for key in keys)
    return _installed(((entry[1], entry[2]) for entry in found if entry), catalogue)


def read_bun_lock(path: Path, catalogue: Catalogue) -> Iterator[Installed]:
    """Read bun.lock, which is JSON but for its commas. Each entry begins with name@version."""
    return _installed(re.findall(rf'": \[\s*"({_NAME})@([^"]+)"', read_text(path)), catalogue)


def _installed(pairs: Iterable[Wanted], catalogue: Catalogue) -> Iterator[Installed]:
    for name, wanted in (pair for pair in pairs if pair[0] in _PACKAGES):
        versions = tuple(npm_versions(name, wanted, catalogue))
        if name == REACT_NATIVE:
            yield from (
                Installed(kind, versions, _REACT_NATIVE_NOTE, (("react-native", "yes"),), "npm")
                for kind in ("android", "ios")
            )
        else:
            yield Installed(name, versions, is_latest=wanted == "latest")


def _locked(node: dict[str, Any]) -> Iterator[Wanted]:
    """Yield each package of package-lock.json.

    Lock files list `packages` by path from version 2, and nest `dependencies` before.
    """
    for key, entry in (node.get("packages") or node.get("dependencies", {})).items():
        if "version" in entry and key:
            yield _unaliased(
                entry.get("name") or key.rpartition("node_modules/")[2], entry["version"]
            )
        if "packages" not in node:
            yield from _locked(entry)


def _unaliased(name: str, wanted: str) -> Wanted:
    alias = re.fullmatch(rf"npm:(?=\D)({_NAME})(?:@(.*))?", wanted)
    return (alias[1], alias[2] or "*") if alias else (name, wanted.removeprefix("npm:"))


def _declared(
    document: dict[str, Any], around: list[dict[str, Any]], catalogue: Catalogue
) -> Iterator[Wanted]:
    direct = {name: wanted for key in _SECTIONS for name, wanted in document.get(key, {}).items()}
    settings = [part for one in (document, *around) for part in (one.get("pnpm", {}), one)]
    tables = [one.get(key) for one in settings for key in ("resolutions", "overrides")]
    understood(
        *map(document.get, _SECTIONS),
        tables,
        *(one.get(key) for one in settings for key in _HARMLESS_KEYS),
    )
    catalogs = {name: own for one in around for name, own in one.get("catalogs", {}).items()}
    catalogs[""] = next((one["catalog"] for one in around if "catalog" in one), {})
    understood(catalogs)
    overrides = {
        place: direct.get(forced[1:], forced) if forced.startswith("$") else forced
        for table in tables
        for place, forced in _overrides(table or {}, "")
    }

    def resolved(parent: str, name: str, wanted: str) -> Wanted:
        if wanted.startswith("catalog:"):
            wanted = catalogs.get(wanted.removeprefix("catalog:"), {}).get(name, wanted)
        return _unaliased(
            name, overrides.get((parent, name)) or overrides.get(("", name)) or wanted
        )

    for name, wanted in (
        resolved("", *item) for key in _SECTIONS for item in document.get(key, {}).items()
    ):
        yield name, wanted
        if name in TRANSFORMERS_JS_NAMES:
            versions = npm_versions(TRANSFORMERS_JS, wanted, catalogue)
            releases = (r for r in catalogue.releases(TRANSFORMERS_JS) if r.version in versions)
            builds = (build.partition("@") for release in releases for build in release.ships)
            yield from (resolved(name, package, version) for package, _, version in builds)
    # An override shows that some other package depends on it.
    yield from (_unaliased(name, forced) for (_, name), forced in overrides.items())


def _overrides(table: dict[str, Any], parent: str) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each forced version, by dependent and name.

    npm nests them; Yarn and pnpm put the dependent's name first.
    """
    for key, forced in table.items():
        *before, name = re.findall(
            rf"(?:^|[/>])({_NAME})", re.sub(r"(?<=\w)@[^/>]*(>=?[\d.]+)?", "", key)
        ) or [key]
        if isinstance(forced, dict):
            own = {key: forced["."]} if "." in forced else {}
            yield from _overrides(own, parent)
            yield from _overrides({k: v for k, v in forced.items() if k != "."}, name)
        else:
            yield (before[-1] if before else parent, name), forced
