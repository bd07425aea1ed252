"""Whether a baseline stands: against its witness, and against the baseline of another shard."""

import math
from itertools import combinations

from ortmatrix.evidence.measurement import Measurement, Witness
from ortmatrix.judge.judgement import Judgement, Row
from ortmatrix.judge.thresholds import FINGERPRINT_FACTOR


def disputes(witness: Witness | None) -> bool:
    """Whether a witness keeps the baseline from standing.

    Of two releases that disagree the newer stands, unless onnx.reference sides with the older.
    """
    if witness is None or not witness.differs_in:
        return False
    if witness.is_optimiser_at_fault:
        return True
    if witness.is_newer:
        return witness.reference_agrees_with != "baseline"
    return witness.reference_agrees_with == "runtime"


def do_baselines_agree(one: Measurement, other: Measurement) -> bool | None:
    """Tell whether two scans' baselines give the same outputs. None if the files cannot tell."""
    if not (one.baseline and one.inputs and other.baseline and other.inputs):
        return True  # Nothing was compared with one of them.
    theirs = {mark.inputs: mark for mark in other.baseline.fingerprints}
    pairs = [(m, theirs[m.inputs]) for m in one.baseline.fingerprints if m.inputs in theirs]
    if pairs:
        limit = FINGERPRINT_FACTOR * max(one.tolerance or 0, other.tolerance or 0)
        return all(
            a.exact == b.exact and math.dist(a.sketch, b.sketch) <= limit * math.sqrt(a.outputs)
            for a, b in pairs
        )
    if one.inputs.sha256 == other.inputs.sha256:
        return one.baseline.outputs_sha256 == other.baseline.outputs_sha256 or None
    return (one.baseline.name, one.host) == (other.baseline.name, other.host) or None


def pairs_where(judgement: Judgement[Row], answer: bool | None) -> list[tuple[int, int]]:
    numbered = combinations(enumerate(judgement.measurements), 2)
    return [(i, j) for (i, one), (j, other) in numbered if do_baselines_agree(one, other) is answer]


def disputed_scans(judgement: Judgement[Row]) -> set[int]:
    """Return the index of each measurement whose baseline disagrees with another's."""
    return {number for pair in pairs_where(judgement, False) for number in pair}
