"""What `--runtime R` means."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.deployment import (
    BY_PREFIX,
    CPUS,
    ONNXRUNTIME,
    PACKAGES,
    Deployment,
    Package,
    released,
)
from ortmatrix.evidence.versions import minor_of, release_order
from ortmatrix.runtimes.catalogue import Catalogue
from ortmatrix.runtimes.interpreters import python_in
from ortmatrix.wording import did_you_mean, listing

PRIMARY = Deployment(release="primary", interpreter=Path(sys.executable))
DEFAULT_FROM = Version("1.15")
OLDEST = Version("1.8")
_PREFIXES = BY_PREFIX | PACKAGES
SELECTOR_WORDS = ("latest", "primary", *(f"{prefix}:" for prefix in BY_PREFIX if prefix))
_FORMS = "Use 1.17, 1.17.1, '>=1.18,<1.24', latest, primary, web:1.22, or a path to a Python."


_SHARED_LIBRARY = re.compile(r"\.(so(\.\d+)*|dll|dylib)$", re.IGNORECASE)


class NotASelectorError(OrtmatrixError):
    """The text has the form of no selector, though it may be a target."""


def newest_patches(versions: Iterable[str]) -> list[str]:
    ascending = sorted(versions, key=release_order)
    return list({minor_of(version): version for version in ascending}.values())


def default_runtimes(catalogue: Catalogue) -> list[Deployment]:
    return select(f">={DEFAULT_FROM}", catalogue, all_patches=True)


def select_all(
    selectors: Sequence[str], catalogue: Catalogue, *, all_patches: bool = False
) -> list[Deployment]:
    chosen = [r for text in selectors for r in select(text, catalogue, all_patches=all_patches)]
    return list(dict.fromkeys(chosen))


def select_one(selector: str, catalogue: Catalogue) -> Deployment:
    runtimes = select(selector, catalogue)
    if len(runtimes) > 1:
        raise OrtmatrixError(
            f"'{selector}' means {len(runtimes)} runtimes, and one is needed here.",
            f"Name one of {listing(runtime.id for runtime in runtimes)}.",
        )
    return runtimes[0]


def select(selector: str, catalogue: Catalogue, *, all_patches: bool = False) -> list[Deployment]:
    text = selector.strip()
    if _SHARED_LIBRARY.search(text):
        raise _not_a_python(text)
    if re.search(r"[/\\]", text):
        return [_interpreter(text)]
    if "@" in text:  # A core applies to all that stands before it, back to the core before.
        parts = re.findall(r"([^@]+)(?:@([^,]*),?|$)", text)
        return [
            replace(deployment, cpu=cpu_named(core) if core or text.endswith("@") else None)
            for releases, core in parts
            for deployment in select(releases, catalogue, all_patches=all_patches)
        ] or _named(text, ONNXRUNTIME, catalogue, all_patches)
    package, rest = _split_package(text, ONNXRUNTIME)
    if rest.startswith(tuple("<>=!~")):
        versions = matching(package, _specifier(rest), catalogue)
        return [
            released(package, v) for v in (versions if all_patches else newest_patches(versions))
        ]
    runtimes = []
    for item in text.split(","):
        package, word = _split_package(item.strip(), package)
        runtimes += _named(word, package, catalogue, all_patches)
    return list(dict.fromkeys(runtimes))


def cpu_named(name: str) -> str:
    if (core := name.strip().lower()) not in CPUS:
        raise OrtmatrixError(
            f"Unknown CPU '{name}'.", f"{did_you_mean(name, CPUS)}Known CPUs: {listing(CPUS)}."
        )
    return core


def matching(package: Package, specifier: SpecifierSet, catalogue: Catalogue) -> list[str]:
    """Return every release that a specifier admits, ascending; never empty."""
    is_exact = any(s.operator in ("==", "===") and "*" not in s.version for s in specifier)
    known = catalogue.releases(package.name) if is_exact else catalogue.stable(package.name)
    versions = [
        release.version
        for release in known
        if specifier.contains(release_order(release.version), prereleases=True)
        and (is_exact or release_order(release.version) >= OLDEST)
    ]
    if not versions:
        raise no_release(package, str(specifier), catalogue)
    return versions


def no_release(package: Package, wanted: str, catalogue: Catalogue) -> OrtmatrixError:
    known = [
        r.version for r in catalogue.stable(package.name) if release_order(r.version) >= OLDEST
    ]
    same_minor = [version for version in known if minor_of(version) == minor_of(wanted.lstrip("="))]
    hint = f"That minor has {listing(same_minor)}. " if same_minor else ""
    return OrtmatrixError(
        f"No release of {package.name} matches '{wanted}'.",
        f"{hint}Known releases run from {known[0]} to {known[-1]}; see `ortmatrix runtimes`.",
    )


def _split_package(text: str, default: Package) -> tuple[Package, str]:
    found = re.fullmatch(r"([A-Za-z-]+)\s*(?::|(?=[<>=!~])|$)(.*)", text)
    if found and found[1].lower() in _PREFIXES:
        return _PREFIXES[found[1].lower()], found[2].strip() or "latest"
    return default, text


def _specifier(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        raise OrtmatrixError(f"'{text}' is not a valid version range.", _FORMS) from None


def _named(
    word: str, package: Package, catalogue: Catalogue, all_patches: bool
) -> list[Deployment]:
    if word == "primary":
        return [PRIMARY]
    if word == "latest":
        return [released(package, catalogue.stable(package.name)[-1].version)]
    if minor := re.fullmatch(r"v?(\d+\.\d+)(?:\.[*x])?", word):
        stable = [release.version for release in catalogue.stable(package.name)]
        versions = [version for version in stable if minor_of(version) == minor_of(minor[1])]
    elif exact := re.fullmatch(r"v?(\d+\.\d+\.\d[\w.+-]*)", word):
        # npm has hundreds of dated builds, which the stored list leaves out.
        is_dated = package.ecosystem == "npm" and "-" in exact[1]
        listed = is_dated or any(r.version == exact[1] for r in catalogue.releases(package.name))
        versions = [exact[1]] if listed else []
    elif word and (os.path.exists(word) or (word.startswith("python") and shutil.which(word))):
        return [_interpreter(word)]
    else:
        hint = did_you_mean(re.sub(r":.*", ":", word), SELECTOR_WORDS)
        raise NotASelectorError(f"'{word}' is not a runtime selector.", hint + _FORMS)
    if not versions:
        raise no_release(package, word, catalogue)
    return [released(package, version) for version in (versions if all_patches else versions[-1:])]


def _not_a_python(library: str) -> OrtmatrixError:
    version = re.search(r"\d+\.\d+\.\d+", Path(library).name)
    return OrtmatrixError(
        f"{library} is a shared library, and ortmatrix measures releases and Python interpreters.",
        f"Name the release that it comes from, such as {version[0] if version else '1.20.1'}. For "
        "a build of your own, name a Python that has its wheel installed.",
    )


def _interpreter(text: str) -> Deployment:
    path = Path(os.path.expanduser(shutil.which(text) or text))
    python = python_in(path) if path.is_dir() else path
    if python is None or not (python.is_symlink() or os.access(python, os.X_OK)):
        raise NotASelectorError(f"There is no Python interpreter or virtualenv at {text}.", _FORMS)
    # Not resolved: a virtualenv's python is a link to the base interpreter.
    return Deployment(release=text, interpreter=python.absolute())
