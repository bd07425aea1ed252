"""The user's samples and generated ones, as one baseline."""

from dataclasses import replace

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.baseline.inner import with_inner_tensors
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.prober import Prober


def with_generated(given: Baseline, generated: Baseline, model: Model, prober: Prober) -> Baseline:
    """Add generated samples to the user's, if one runtime has given the outputs for both."""
    if given.reference is None or generated.reference != given.reference:
        return given
    start = len(given.samples)
    merged = replace(
        given,
        samples=(*given.samples, *(replace(s, number=start + s.number) for s in generated.samples)),
        runs=(*given.runs, *generated.runs),
        sizes=(*[()] * start, *generated.sizes),
        crashed=tuple(start + number for number in generated.crashed),
        backup=generated.backup,
        sampling=generated.sampling,
        frozen=generated.frozen,
        cut_ordinary=generated.cut_ordinary,
        cut_edges=generated.cut_edges,
        work=max(given.work, generated.work),
        gaps=tuple(gap for gap in given.gaps if gap in generated.gaps),
        behind={},
        inner=None,
    )
    return with_inner_tensors(model, merged, prober)
