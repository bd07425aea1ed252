"""Writes the release list that ships with ortmatrix: `nox -s releases`."""

from datetime import date

import msgspec

from ortmatrix.files import write_atomically
from ortmatrix.results.deployment import PACKAGES
from ortmatrix.results.versions import release_order
from ortmatrix.runtimes.catalogue import SNAPSHOT
from ortmatrix.runtimes.index import TRANSFORMERS_JS, Release, release_fetcher
from ortmatrix.runtimes.sources import Sources
from ortmatrix.workspace.workspace import open_workspace


def _line(release: Release) -> str:
    filled = {key: value for key, value in msgspec.to_builtins(release).items() if value}
    return msgspec.json.encode(filled).decode()


def main() -> None:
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
    main()
