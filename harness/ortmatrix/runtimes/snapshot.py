"""Writes the release list that ships with ortmatrix: `nox -s releases`."""

from datetime import date

import msgspec

from ortmatrix.files import write_atomically
from ortmatrix.results.pins import release_order
from ortmatrix.runtimes.catalogue import SNAPSHOT
from ortmatrix.runtimes.index import TRANSFORMERS_JS, Release, fetch_releases
from ortmatrix.runtimes.packages import PACKAGES
from ortmatrix.workspace.children import Children


def _line(release: Release) -> str:
    filled = {key: value for key, value in msgspec.to_builtins(release).items() if value}
    return msgspec.json.encode(filled).decode()


def main() -> None:
    sections = []
    for name in (*PACKAGES, TRANSFORMERS_JS):
        releases = sorted(fetch_releases(name, Children()), key=lambda r: release_order(r.version))
        lines = [_line(r) for r in releases if not release_order(r.version).is_prerelease]
        sections.append(f'"{name}": [\n' + ",\n".join(lines) + "\n]")
    body = ",\n".join(sections)
    write_atomically(SNAPSHOT, f'{{"date": "{date.today()}", "packages": {{\n{body}\n}}}}\n')


if __name__ == "__main__":
    main()
