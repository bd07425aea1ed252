"""Asking the user's package index and npm registry which releases exist."""

import configparser
import json
import os
import shutil
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ortmatrix.errors import OrtmatrixError
from ortmatrix.files import read_text, read_toml
from ortmatrix.results.pins import NPM_PACKAGES
from ortmatrix.workspace.children import Children

TRANSFORMERS_JS = "transformers.js"
INDEX_SECONDS = 8
TRANSFORMERS_JS_NAMES = ("@xenova/transformers", "@huggingface/transformers")


@dataclass(frozen=True, kw_only=True)
class Release:
    version: str
    yanked: bool = False
    # Each wheel's tags, as its file name spells them.
    wheels: tuple[str, ...] = ()
    size: int = 0
    # For a product built on onnxruntime: NAME@VERSION of each build that it depends on.
    ships: tuple[str, ...] = ()


def is_on_npm(name: str) -> bool:
    return name in (*NPM_PACKAGES, TRANSFORMERS_JS)


def pip_setting(name: str) -> str | None:
    if value := os.environ.get("PIP_" + name.upper().replace("-", "_")):
        return value
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return None
    folders = [Path("/etc"), platformdirs.site_config_path("pip", False), Path.home() / ".pip"]
    folders += [platformdirs.user_config_path("pip", False, roaming=True)]
    folders += [Path.home() / ".config/pip", Path(sys.prefix)]
    files = [folder / ("pip.ini" if os.name == "nt" else "pip.conf") for folder in folders]
    settings = configparser.RawConfigParser(strict=False)
    for file in [*files, *map(Path, filter(None, [chosen]))]:
        with suppress(OrtmatrixError, configparser.Error):
            settings.read_string(read_text(file))
    values = [settings.get(section, name, fallback=None) for section in ("install", "global")]
    return next(filter(None, values), None)


def index_url() -> str | None:
    """The index that the user has set for uv, else for pip; None for the default."""
    if url := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        return url
    user_file = platformdirs.user_config_path("uv", False, roaming=True) / "uv.toml"
    for file in (os.environ.get("UV_CONFIG_FILE"), user_file, Path.home() / ".config/uv/uv.toml"):
        with suppress(OrtmatrixError):
            settings = read_toml(Path(file)) if file else {}
            urls = [entry.get("url") for entry in settings.get("index", []) if entry.get("default")]
            if found := next(filter(None, [*urls, settings.get("index-url")]), None):
                return str(found)
    return pip_setting("index-url")


def fetch_releases(name: str, children: Children) -> list[Release]:
    """Raises whatever the client library does when the index cannot be reached."""
    if name == TRANSFORMERS_JS:
        return [r for project in TRANSFORMERS_JS_NAMES for r in _npm_products(project, children)]
    if is_on_npm(name):
        return [Release(version=version) for version in _npm_view(children, name, "versions")]
    return _wheel_releases(name)


def _wheel_releases(name: str) -> list[Release]:
    import pypi_simple
    import requests

    session = requests.Session()
    session.verify = pip_setting("cert") or os.environ.get("SSL_CERT_FILE") or True
    with pypi_simple.PyPISimple(
        index_url() or pypi_simple.PYPI_SIMPLE_ENDPOINT, None, session
    ) as c:
        files = c.get_project_page(name, timeout=INDEX_SECONDS).packages
    by_version = defaultdict(list)
    for file in files:
        with suppress(InvalidWheelFilename):
            by_version[str(parse_wheel_filename(file.filename)[1])].append(file)
    releases = []
    for version, wheels in by_version.items():
        live = [wheel for wheel in wheels if not wheel.is_yanked]
        names = [wheel.filename.removesuffix(".whl") for wheel in live or wheels]
        tags = sorted({"-".join(stem.split("-")[-3:]) for stem in names})
        size = max(wheel.size or 0 for wheel in wheels)
        releases.append(Release(version=version, yanked=not live, wheels=tuple(tags), size=size))
    return releases


def _npm_products(project: str, children: Children) -> list[Release]:
    fields = ("version", "dependencies", "optionalDependencies")
    releases = []
    for entry in _npm_view(children, f"{project}@>=0", *fields):
        needs = entry.get("dependencies", {}) | entry.get("optionalDependencies", {})
        ships = tuple(f"{name}@{needs[name]}" for name in NPM_PACKAGES if name in needs)
        releases += [Release(version=entry["version"], ships=ships)] if ships else []
    return releases


def _npm_view(children: Children, *arguments: str) -> Any:
    command = [shutil.which("npm") or "npm", "view", *arguments, "--json", "--loglevel=silent"]
    ended = children.run([*command, "--no-update-notifier"], timeout=INDEX_SECONDS)
    if ended.code:
        raise ConnectionError("npm view failed")
    return json.loads(ended.output)
