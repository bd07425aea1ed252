"""Refreshes the lists that ship with ortmatrix: `nox -s releases`."""

import re
from datetime import date

import msgspec
import requests

from ortmatrix.evidence.deployment import PACKAGES
from ortmatrix.evidence.versions import release_order
from ortmatrix.runtimes.catalogue import SNAPSHOT
from ortmatrix.runtimes.index import TRANSFORMERS_JS, Release, release_fetcher
from ortmatrix.runtimes.sources import Sources
from ortmatrix.workspace.files import write_atomically
from ortmatrix.workspace.paths import MATRIX
from ortmatrix.workspace.workspace import open_workspace

_TRITON_BUILD = "https://raw.githubusercontent.com/triton-inference-server/server/r{}/build.py"


def _line(release: Release) -> str:
    filled = {key: value for key, value in msgspec.to_builtins(release).items() if value}
    return msgspec.json.encode(filled).decode()


def later_triton_releases(last: str, address: str = _TRITON_BUILD) -> list[str]:
    """Return a line of triton.csv for each monthly release after `last` that has a branch."""
    year, month = map(int, last.split("."))
    release = f"{year + month // 12}.{month % 12 + 1:02}"
    response = requests.get(address.format(release), timeout=30)
    if response.status_code == 404:
        return []
    response.raise_for_status()
    shipped = re.search(r'"ort_version": "([\d.]+)"', response.text)
    return (
        [f"{release},{shipped[1]}\n", *later_triton_releases(release, address)] if shipped else []
    )


def refresh_triton() -> None:
    lines = (path := MATRIX / "triton.csv").read_text("utf-8").splitlines(keepends=True)
    try:
        write_atomically(path, "".join(lines + later_triton_releases(lines[-1].partition(",")[0])))
    except requests.RequestException as error:
        print(f"triton.csv was not refreshed: {type(error).__name__}.")


def refresh_releases() -> None:
    sections = []
    for name in (*PACKAGES, TRANSFORMERS_JS):
        with open_workspace() as workspace:
            fetched = release_fetcher(name, Sources(workspace), workspace.children)()
        releases = sorted(fetched, key=lambda r: release_order(r.version))
        lines = [_line(r) for r in releases if not release_order(r.version).is_prerelease]
        sections.append(f'"{name}": [\n' + ",\n".join(lines) + "\n]")
    body = ",\n".join(sections)
    write_atomically(SNAPSHOT, f'{{"date": "{date.today()}", "packages": {{\n{body}\n}}}}\n')


if __name__ == "__main__":
    refresh_releases()
    refresh_triton()
    print("ort-crate.csv and platforms.toml are kept by hand, from the sources that they name.")
