"""Scans of public models that are in wide use: `nox -s bench -- healthy [MODEL ...]`.

Prints each verdict other than `ok`, and each caution. Each needs a check against the runtime itself.
"""

import sys
from collections import Counter, defaultdict

from public_models import KINDS, path_of

from ortmatrix import scan_model
from ortmatrix.reports.sentences.ranges import ids_folded


def main(*names):
    tally = Counter()
    for name in names or KINDS:
        matrix = scan_model(path_of(name), sweep=False)
        inputs, found = matrix.measurements[0].inputs, defaultdict(list)
        print(
            f"{name} ({KINDS[name]}): {inputs.samples} samples and {inputs.edge_samples} edges",
            flush=True,
        )
        for row in matrix.runtimes:
            tally.update([row.verdict, *(["with a caution"] if row.cautions else [])])
            for what, why in [
                (row.verdict, row.reason),
                *((f"caution when {c.when}", c.summary) for c in row.cautions),
            ]:
                found[what] += [(row.id, why)] if what != "ok" else []
        for what, rows in ((what, rows) for what, rows in found.items() if rows):
            print(
                f"  {ids_folded([release for release, _ in rows])}: {what}: {rows[-1][1]}",
                flush=True,
            )
    print("rows:", ", ".join(f"{number} {what}" for what, number in tally.most_common()))


if __name__ == "__main__":
    main(*sys.argv[1:])
