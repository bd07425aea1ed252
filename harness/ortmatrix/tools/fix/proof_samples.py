"""The samples on which a copy is proved: the user's, generated ones, and very large values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.samples.tracing import hints_for
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import GraphIndex, reads
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.values import Array, Sample, Values
from ortmatrix.tools.fix.rewrites.changes import Step

# Where float, int32 and double stop holding every integer. Each is odd, so that rounding shows.
_SIZES = {"2^24": 2**24 + 1, "2^30": 2**30 + 1, "2^31": 2**31 + 1, "2^53": 2**60 + 1}
_MOST_INPUTS = 4


def with_large_samples(
    baseline: Baseline, steps: Sequence[Step], model: Model, prober: Prober
) -> Baseline:
    """Add them as edge samples, where the baseline's runtime runs the original on them."""
    large = tuple(_large(baseline, steps, model, prober))
    if not large or baseline.reference is None:
        return baseline
    runs = prober.ask(baseline.reference.environment, baseline.trial(large)).runs
    ran = [(sample, run) for sample, run in zip(large, runs, strict=False) if run.outputs]
    added = (replace(sample, number=n) for n, (sample, _) in enumerate(ran, len(baseline.samples)))
    return replace(
        baseline,
        samples=(*baseline.samples, *added),
        runs=(*baseline.runs, *(run for _, run in ran)),
    )


def _large(
    baseline: Baseline, steps: Sequence[Step], model: Model, prober: Prober
) -> Iterator[Sample]:
    """Yield samples in which the data that feeds a rewritten node passes each type's limits.

    Indices and sizes stay as they are: the model takes no large ones. Floats are moved only for a
    narrower type, since at such sizes any other order of operations gives other values.
    """
    hints, _ = hints_for(model.proto, required_inputs(model.proto.graph))
    values = dict(baseline.ordinary[-1].values.items())
    changed, narrowed = (_feeding(own, model) for own in (steps, [s for s in steps if s.loss]))
    arrays = {
        name: value
        for name, value in values.items()
        if isinstance(value, np.ndarray) and name in hints and hints[name].is_plain_data
        if (value.dtype.kind in "iu" and name in changed)
        or (value.dtype.kind == "f" and name in narrowed)
    }
    groups = [[name] for name in list(arrays)[:_MOST_INPUTS]]
    if len(arrays) > 1:
        groups.append(list(arrays))
    for words, size in _SIZES.items():
        for group in groups:
            if moved := {n: np.asarray(arrays[n] + size) for n in group if _holds(arrays[n], size)}:
                file = Values.write(prober.workspace.new_path(), values | moved)
                yield Sample(file, edge=f"{' and '.join(moved)} holds values past {words}")


def _holds(array: Array, size: int) -> bool:
    most = np.finfo(array.dtype).max if array.dtype.kind == "f" else np.iinfo(array.dtype).max
    return size + float(array.max(initial=0)) < float(most)


def _feeding(steps: Sequence[Step], model: Model) -> set[str]:
    """Return the inputs that can reach these steps' nodes. All can, where that is not clear."""
    graph, index = model.proto.graph, GraphIndex(model.proto.graph.node)
    nodes = [change.before.graph.node[0] for step in steps for change in step.changes]
    inputs, names = (
        {value.name for value in graph.input},
        [n for node in nodes for n in reads(node)],
    )
    if any(name not in index.place for node in nodes for name in node.output if name):
        return inputs
    before = index.producers(index.sources(names))
    return inputs & {*names, *(name for node in before for name in reads(node))}
