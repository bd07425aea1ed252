"""The property test of every rewrite, at length: `nox -s bench -- rewrites [CASES [OP ...]]`."""

import os
import sys
from collections import Counter
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))

from rewrite_cases import OPERATORS, outcomes, tally


def main(cases="500", *operators):
    total = Counter()
    for op in operators or OPERATORS:
        found = outcomes(op, int(cases))
        total += tally(found)
        wrong = {outcome: number for number, outcome in found.items() if "WRONG" in outcome}
        print(
            op,
            dict(tally(found)),
            *(f"\n  case {n}: {text}" for text, n in wrong.items()),
            flush=True,
        )
    print("all:", dict(total))
    return int(any("WRONG" in outcome for outcome in total))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
