"""Whether a copy, as it is written, works on every target and still on the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ortmatrix.compare.comparison import agree
from ortmatrix.fix.search import Candidate
from ortmatrix.fix.unused_weights import drop_unused_weights
from ortmatrix.model.graph import copy_of
from ortmatrix.model.model import Model
from ortmatrix.probing.model_file import as_shipped
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Environment
from ortmatrix.results.matrix import RuntimeResult
from ortmatrix.scan.rows import RowMaker
from ortmatrix.wording import count, listing, sentence

_HEADER_PROOF = (
    "Not every output could be compared on {}. The proof there is only this: no node or weight "
    "changed, the copy runs, and on the baseline it agrees with the original."
)


@dataclass(frozen=True)
class Verification:
    rows: Sequence[RuntimeResult]
    # Empty if the copy may be written.
    objections: Sequence[str]
    proof: Sequence[str] = ()


def is_verified(row: RuntimeResult) -> bool:
    return row.verdict == "ok" and not row.not_compared


def objections_of(rows: Sequence[RuntimeResult]) -> list[str]:
    return [sentence(f"{row.id}: {row.reason}") for row in rows if not is_verified(row)]


def verify(
    copy: Model,
    candidate: Candidate,
    original: Model,
    environments: Sequence[Environment],
    prober: Prober,
) -> Verification:
    measurer, baseline = candidate.measurer, candidate.measurer.baseline
    assert baseline
    maker = RowMaker(copy, measurer, prober, thorough=True)
    rows = prober.workspace.parallel(maker.result_on, environments, prober.jobs)
    doubtful = [row for row in rows if not is_verified(row)]
    do_all_run = all(row.works and row.run.ok for row in doubtful)
    if doubtful and not (do_all_run and _is_same_but_for_header(copy, candidate, original, prober)):
        return Verification(rows, objections_of(rows))
    if baseline.reference:
        reference = baseline.reference.environment
        reference = replace(reference, deployment=replace(reference.deployment, release="baseline"))
        again = RowMaker(copy, measurer, prober).result_on(reference)
        if not again.works:
            return Verification(rows, [sentence(f"On {baseline.reference.name}: {again.reason}")])
    proof = []
    if compared := list(filter(is_verified, rows)):
        differences = (d for row in compared for d in row.differences if d.excuse != "cpu")
        worst = max((difference.size or 0 for difference in differences), default=0)
        proof.append(
            f"On {count(len(baseline.ordinary), 'sample')}, each run again and again, it agrees "
            f"with the original on {baseline.name}: relative L2 at most {worst:.2g}, within "
            f"{measurer.tolerance.relative_l2:g}."
        )
    if doubtful:
        proof.append(_HEADER_PROOF.format(listing(f"{r.id} ({r.reason})" for r in doubtful)))
    return Verification(rows, (), proof)


def _is_same_but_for_header(
    copy: Model, candidate: Candidate, original: Model, prober: Prober
) -> bool:
    before, baseline = copy_of(original.proto), candidate.measurer.baseline
    drop_unused_weights(before)
    if candidate.proto.graph != before.graph or not baseline or not baseline.reference:
        return False
    trial = baseline.trial(baseline.ordinary, as_shipped(copy))
    after = prober.ask(baseline.reference.environment, trial).outputs or []
    pairs, tolerance = zip(baseline.runs, after, strict=False), candidate.measurer.tolerance
    return bool(after) and all(r.outputs and agree(r.outputs, new, tolerance) for r, new in pairs)
