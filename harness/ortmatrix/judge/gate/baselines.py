"""Whether the baselines of two shards gave the same answers."""

import math
from dataclasses import replace
from itertools import combinations

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.judge.thresholds import FINGERPRINT_FACTOR
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult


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


def pairs_where(matrix: Matrix, answer: bool | None) -> list[tuple[int, int]]:
    numbered = combinations(enumerate(matrix.measurements), 2)
    return [(i, j) for (i, one), (j, other) in numbered if do_baselines_agree(one, other) is answer]


def with_disputes(matrix: Matrix) -> Matrix:
    disputed = {number for pair in pairs_where(matrix, False) for number in pair}

    def marked(row: RuntimeResult) -> RuntimeResult:
        is_disputed = row.measurement in disputed
        return replace(row, facts=replace(row.facts, is_disputed=True)) if is_disputed else row

    return replace(matrix, runtimes=tuple(map(marked, matrix.runtimes)))
