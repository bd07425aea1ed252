"""Where the user gets packages from. uv and pip are asked, so their rules are not repeated here."""

import ast
import os
import re
import sys
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from ortmatrix.workspace.workspace import Workspace

_ASK_SECONDS = 60
# uv reads none of pip's settings, so these are handed over.
_NETWORK = {
    "client-cert": ("SSL_CLIENT_CERT",),
    "trusted-host": ("UV_INSECURE_HOST",),
    "proxy": ("HTTP_PROXY", "HTTPS_PROXY"),
}


@dataclass(frozen=True)
class Index:
    url: str
    name: str = ""

    @property
    def credentials(self) -> tuple[str, str] | None:
        stem = "UV_INDEX_" + re.sub(r"\W", "_", self.name).upper()
        user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
        return (user, password) if self.name and (user or password) else None

    def __str__(self) -> str:
        return f"{self.name}={self.url}" if self.name else self.url


@dataclass(frozen=True, kw_only=True)
class Places:
    # None for the client's own default.
    default: Index | None = None
    extra: tuple[Index, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    # pip looks in every index and passes over one that fails; uv stops at the first that has the
    # package, or that fails.
    searches_all: bool = False
    has_cutoff: bool = field(default=False, compare=False)


class Sources:
    """The user's package indexes. uv and pip are asked for them only when one is needed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()

    @property
    def places(self) -> Places:
        """Where packages come from: uv's settings, and pip's where uv has none."""
        with self._lock:
            uv, pip = self._uv, self._pip
        default = Index(pip["index-url"]) if "index-url" in pip else None
        if uv != Places():
            return replace(uv, default=uv.default or default)
        return Places(
            default=default,
            extra=tuple(map(Index, pip.get("extra-index-url", "").split())),
            find_links=_existing(pip.get("find-links", "").split()),
            no_index=pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
            searches_all=True,
        )

    def network(self) -> dict[str, str]:
        """Return the variables that say how to reach an index."""
        with self._lock:
            pip, trust = self._pip, self._trust
        given = {name: pip[key] for key, names in _NETWORK.items() if key in pip for name in names}
        joined = {name: " ".join(value.split("\n")).strip() for name, value in given.items()}
        return joined | trust

    @property
    def has_cutoff(self) -> bool:
        """Whether the user's own settings of uv rule out what was published after some date."""
        with self._lock:
            return self._uv_outside.has_cutoff

    def variables(self, places: Places, *, isolated: bool) -> dict[str, str]:
        """Return the variables that send uv to these places from outside the user's project."""
        variables = self.network()
        with self._lock:
            is_known_anyway = places == self._uv_outside and not isolated
        if is_known_anyway:
            return variables
        variables |= {
            "UV_DEFAULT_INDEX": str(places.default or ""),
            "UV_INDEX": " ".join(map(str, places.extra)),
            "UV_FIND_LINKS": ",".join(places.find_links),
            "UV_INDEX_STRATEGY": "unsafe-best-match" if places.searches_all else "",
        }
        return {name: value for name, value in variables.items() if value}

    @cached_property
    def _pip(self) -> dict[str, str]:
        command = [sys.executable, "-P", "-m", "pip", "config", "list"]
        said = self._workspace.children.run(command, timeout=_ASK_SECONDS).output
        found = re.findall(r"""^(global|install|:env:)\.([\w-]+)=(['"].*['"])\s*$""", said, re.M)
        found.sort(key=lambda entry: ("global", "install", ":env:").index(entry[0]))
        return {key: value for _, key, text in found if (value := ast.literal_eval(text))}

    @cached_property
    def _trust(self) -> dict[str, str]:
        from ortmatrix.runtimes.certificates import needs_bundle, write_bundle

        named = self._pip.get("cert")
        if not needs_bundle(named):
            return {}
        return {"SSL_CERT_FILE": str(write_bundle(self._workspace.new_path(".pem"), named))}

    @cached_property
    def _uv(self) -> Places:
        return self._ask_uv(Path.cwd())

    @cached_property
    def _uv_outside(self) -> Places:
        return self._ask_uv(Path(Path.cwd().anchor))

    def _ask_uv(self, folder: Path) -> Places:
        from pypi_simple import PYPI_SIMPLE_ENDPOINT
        from uv import find_uv_bin

        nothing = self._workspace.new_path(".txt")
        nothing.touch()
        command = [find_uv_bin(), "pip", "compile", str(nothing), "--directory", str(folder)]
        command += ["--python", sys.executable, "--offline", "--no-cache", "--color", "never"]
        run = self._workspace.children.run
        ended = run([*command, "--emit-index-url", "--emit-find-links"], timeout=_ASK_SECONDS)
        # Only its dump of settings has the indexes' names, by which it finds their credentials.
        dump = run([*command, "--show-settings"], timeout=_ASK_SECONDS).output
        named = re.findall(r'IndexName\(\s*"([^"]+)".*?given: Some\(\s*"([^"]+)"', dump, re.S)
        names = {url.rstrip("/"): name for name, url in named}

        def emitted(flag: str) -> list[str]:
            return re.findall(rf"^--{flag} (.*?)\s*$", ended.output, re.M)

        default, extra = (
            [Index(url, names.get(url.rstrip("/"), "")) for url in emitted(flag)]
            for flag in ("index-url", "extra-index-url")
        )
        chosen = (i for i in default if i.url.rstrip("/") != PYPI_SIMPLE_ENDPOINT.rstrip("/"))
        return Places(
            default=next(chosen, None),
            extra=tuple(extra),
            find_links=_existing(emitted("find-links")),
            no_index=not ended.code and not default,
            has_cutoff=bool(
                re.search(
                    r"exclude_newer: \w+ {\s*global: (Some|None,\s*package: \w+\(\s*{\s)", dump
                )
            ),
        )


def _existing(links: list[str]) -> tuple[str, ...]:
    """Drop the folders that do not exist. pip passes over them, and uv would stop."""
    paths = (link if "://" in link else os.path.abspath(os.path.expanduser(link)) for link in links)
    return tuple(path for path in paths if "://" in path or os.path.exists(path))
