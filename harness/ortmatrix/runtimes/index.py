"""Asking the user's package index and npm registry which releases exist."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ortmatrix.evidence.deployment import names_in
from ortmatrix.runtimes.sources import Index, Places, Sources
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


class _File(NamedTuple):
    name: str
    is_yanked: bool = False
    size: int = 0


def release_fetcher(name: str, sources: Sources, children: Children) -> Callable[[], list[Release]]:
    """Return a function that fetches a package's releases.

    All that is slow on this machine happens now, so that a time limit is the network's alone. The
    function raises whatever the client library does when the index cannot be reached.
    """
    if name == TRANSFORMERS_JS:
        return lambda: [r for one in TRANSFORMERS_JS_NAMES for r in _npm_products(one, children)]
    if name in names_in("npm"):
        return lambda: [Release(version=v) for v in _npm_view(children, name, "versions")]
    return partial(_WheelIndex(sources).releases, name)


def usable_places(sources: Sources) -> Places:
    """Return where to install from. Settings that came from pip follow pip's rules."""
    places = sources.places
    has_several = places.extra or any("://" in link for link in places.find_links)
    is_in_doubt = places.searches_all and has_several and not places.no_index
    return _WheelIndex(sources).answering() if is_in_doubt else places


class _WheelIndex:
    def __init__(self, sources: Sources) -> None:
        import pypi_simple
        import requests

        self._client, self._session = pypi_simple, requests.Session()
        self._places, self._network = sources.places, {**os.environ, **sources.network()}

    def releases(self, name: str) -> list[Release]:
        by_version = defaultdict(list)
        for file in self._files(name):
            with suppress(InvalidWheelFilename):
                project, version, *_ = parse_wheel_filename(file.name)
                if project == name:
                    by_version[str(version)].append(file)
        releases = []
        for version_text, wheels in by_version.items():
            live = [wheel for wheel in wheels if not wheel.is_yanked]
            stems = [wheel.name.removesuffix(".whl") for wheel in live or wheels]
            tags = tuple(sorted({"-".join(stem.split("-")[-3:]) for stem in stems}))
            size = max(wheel.size for wheel in wheels)
            releases.append(Release(version=version_text, yanked=not live, wheels=tags, size=size))
        return releases

    def _files(self, name: str) -> Iterator[_File]:
        places = self._places
        for link in places.find_links:
            yield from self._listed_unless_down(link, name, None)
        default = places.default or Index(self._client.PYPI_SIMPLE_ENDPOINT)
        for index in () if places.no_index else (*places.extra, default):
            files = self._listed_unless_down(
                f"{index.url.rstrip('/')}/{name}/", name, index.credentials
            )
            yield from files
            if files and not places.searches_all:
                return

    def answering(self) -> Places:
        """Return the places less those that pip would pass over, and at which uv would stop."""

        def answers(url: str) -> bool:
            with suppress(OSError):
                self._listed(url, "onnxruntime", None)
                return True
            return False

        places = self._places
        indexes = [places.default or Index(self._client.PYPI_SIMPLE_ENDPOINT), *places.extra]
        links = tuple(filter(answers, places.find_links))
        up = [one for one in indexes if answers(f"{one.url.rstrip('/')}/onnxruntime/")]
        if not up:
            return replace(places, find_links=links, no_index=places.no_index or bool(links))
        return replace(places, default=up[0], extra=tuple(up[1:]), find_links=links)

    def _listed_unless_down(
        self, url: str, name: str, credentials: tuple[str, str] | None
    ) -> list[_File]:
        with suppress(*([OSError] if self._places.searches_all else [])):
            return self._listed(url, name, credentials)
        return []

    def _listed(self, url: str, name: str, credentials: tuple[str, str] | None) -> list[_File]:
        from urllib.request import url2pathname

        parts, client = urlsplit(url), self._client
        if parts.scheme in ("http", "https"):
            trusted = self._network.get("UV_INSECURE_HOST", "").split()
            is_trusted = bool({parts.hostname, parts.netloc.rpartition("@")[2]} & set(trusted))
            proxy = self._network.get(f"{parts.scheme.upper()}_PROXY")
            response = self._session.get(
                url,
                auth=credentials,
                headers={"Accept": client.ACCEPT_ANY},
                timeout=INDEX_SECONDS,
                verify=not is_trusted and (self._network.get("SSL_CERT_FILE") or True),
                cert=self._network.get("SSL_CLIENT_CERT"),
                proxies={parts.scheme: proxy} if proxy and proxy not in os.environ.values() else {},
            )
            if response.status_code == 404:
                return []
            response.raise_for_status()
            page = client.ProjectPage.from_response(response, name)
        else:
            path = Path(url2pathname(parts.path) if parts.scheme == "file" else url)
            listing = path / "index.html" if path.is_dir() else path
            if not listing.is_file():
                return [_File(file.name) for file in path.glob("*.whl")]
            page = client.ProjectPage.from_html(name, listing.read_bytes())
        return [_File(file.filename, file.is_yanked, file.size or 0) for file in page.packages]


def _npm_products(project: str, children: Children) -> list[Release]:
    fields = ("version", "dependencies", "optionalDependencies")
    releases = []
    # Every version, with no character that cmd would act on: on Windows npm is a batch file.
    for entry in _npm_view(children, f"{project}@x.x.x", *fields):
        needs = entry.get("dependencies", {}) | entry.get("optionalDependencies", {})
        ships = tuple(f"{name}@{needs[name]}" for name in names_in("npm") if name in needs)
        releases += [Release(version=entry["version"], ships=ships)] if ships else []
    return releases


def _npm_view(children: Children, *arguments: str) -> Any:
    command = [shutil.which("npm") or "npm", "view", *arguments, "--json", "--loglevel=silent"]
    ended = children.run([*command, "--no-update-notifier"], timeout=INDEX_SECONDS)
    if ended.code:
        raise ConnectionError("npm view failed")
    return json.loads(ended.output)
