"""How many planted faults the generated samples catch: `nox -s bench -- mutants [unseen | MODEL ...]`.

A mutant counts only if `witness.py` finds an input that tells it from the original. It is caught
if a scan's own samples and judgement give it a failing verdict or a caution.
"""

import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from mutations import KINDS
from public_models import UNSEEN, path_of
from small_models import GRAPHS, small_model
from tabulate import tabulate
from witness import Search

from ortmatrix.collect.from_model import scan_model_file
from ortmatrix.collect.options.table import Options
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import prepare_model
from ortmatrix.collect.tester import Tester
from ortmatrix.model.graph import all_bodies, all_nodes, constants_of, copy_of, replace_nodes
from ortmatrix.model.inference import types_of
from ortmatrix.model.model import open_model
from ortmatrix.runtimes.environments import open_environments
from ortmatrix.runtimes.selectors import PRIMARY

REAL = [
    "MiniLM",
    "OCR direction",
    "Silero VAD",
    "mel spectrogram",
    "wake word",
    "random forest",
    "gradient boosting",
]
# Of each kind in one model: how many count, and how many are tried for that.
MOST_COUNTED, MOST_TRIED = 4, 12
# For the blind search: inputs, their most elements, and batches. Whisper pads each row to 30 s.
BUDGETS = {"MiniLM": (40, 600), "Whisper features": (40, 30_000, [1, 2, 3])}


@dataclass
class Facts:
    constants: dict
    types: dict
    inputs: set
    random: np.random.Generator


def mutants_of(proto, kind):
    """Yields copies with one fault each, and the operator that has it, in a seeded order."""
    types = {name: one.tensor_type.elem_type for name, one in types_of(proto).items()}
    facts = Facts(
        constants_of(proto), types, {v.name for v in proto.graph.input}, np.random.default_rng(0)
    )
    places = [
        (number, at, nodes)
        for number, body in enumerate(all_bodies(proto))
        for at, node in enumerate(body.node)
        for nodes in kind(node, facts)
    ]
    for number, at, nodes in (
        places[n] for n in facts.random.permutation(len(places))[:MOST_TRIED]
    ):
        mutant = copy_of(proto)
        body = list(all_bodies(mutant))[number]
        op = body.node[at].op_type
        replace_nodes(body, [*body.node[:at], *nodes, *body.node[at + 1 :]])
        yield mutant, op


def outcomes(name, folder, environments):
    """Yields each mutant's kind, its operator, and what the scan gave it."""
    proto = small_model(name) if name in GRAPHS else onnx.load(path_of(name))
    onnx.save(proto, folder / "original.onnx")
    prepared = prepare_model(folder / "original.onnx", Options(sweep=False), environments)
    measurer = scan_model_file(prepared, Plan((PRIMARY,)), environments).measurer
    runtime = environments.prepare(PRIMARY)
    is_small = (
        sum(len(tensor.raw_data) for tensor in proto.graph.initializer) < 1e5 and "OCR" not in name
    )
    budget = BUDGETS.get(name, (200, 50_000) if is_small else (40, 30_000))
    search = Search(proto, list(all_nodes(proto)), *budget)
    is_quantised = any(rule.traits.is_quantised for rule in measurer.rules.by_value.values())
    tolerance = 2e-2 if is_quantised else 1e-3
    for kind in KINDS:
        real = (one for one in mutants_of(proto, kind) if search.tells_apart(one[0], tolerance))
        for _, (mutant, op) in zip(range(MOST_COUNTED), real, strict=False):
            onnx.save(mutant, path := environments.workspace.new_path(".onnx"))
            tester = Tester(
                open_model(path, environments.workspace),
                measurer,
                prepared.prober.for_experiments(),
            )
            found = tester.test(runtime).observation.judgement
            has_caution = found.edges or found.drifts
            path.unlink()
            yield (
                kind.__name__,
                op,
                "verdict"
                if found.verdict not in ("ok", "unverified", "unavailable")
                else "caution"
                if has_caution
                else "missed",
            )


def main(*names):
    names = UNSEEN if names == ("unseen",) else names
    by_kind, by_model = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, open_environments(quiet=True) as environments:
        for name in names or [*GRAPHS, *REAL]:
            for kind, op, outcome in outcomes(name, Path(folder), environments):
                for group in (by_kind[kind], by_model[name]):
                    group.append(outcome)
                if outcome == "missed":
                    print(f"missed: {kind} of {op} in {name}", flush=True)
    by_kind["all"] = [outcome for group in by_model.values() for outcome in group]
    for title, groups in (("model", by_model), ("kind", by_kind)):
        rows = [
            (
                name,
                len(found),
                found.count("verdict"),
                found.count("caution"),
                f"{1 - found.count('missed') / len(found):.1%}",
            )
            for name, found in groups.items()
        ]
        print(
            "", tabulate(rows, [title, "mutants", "by verdict", "by caution", "caught"]), sep="\n"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
