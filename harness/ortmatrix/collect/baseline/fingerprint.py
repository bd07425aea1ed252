"""A few numbers by which another machine's baseline can be compared with this one."""

import hashlib
import math

import numpy as np

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.contents import elements, is_numeric, layout
from ortmatrix.evidence.measurement import Fingerprint
from ortmatrix.evidence.rules import Rules
from ortmatrix.judge.thresholds import NEAR_ZERO, NEGLIGIBLE
from ortmatrix.runtimes.probing.values import Array, Values, is_float, is_text

_MOST_SAMPLES = 8
_MOST_ELEMENTS = 1 << 18
_WIDTH = 16


def fingerprints(baseline: Baseline, rules: Rules) -> tuple[Fingerprint, ...]:
    return tuple(
        _fingerprint(sample.values, outputs, rules)
        for sample in baseline.ordinary[:_MOST_SAMPLES]
        if (outputs := baseline.outputs_for(sample))
    )


def _fingerprint(inputs: Values, outputs: Values, rules: Rules) -> Fingerprint:
    exact, sketch, measured = hashlib.sha256(), np.zeros(_WIDTH), 0
    for name in sorted(outputs.names()):
        value = outputs[name]
        flat = elements(value)
        flat = flat[:: 1 + flat.size // _MOST_ELEMENTS]
        exact.update(repr((name, layout(value))).encode())
        rule = rules.of(name)
        if is_float(flat) or (is_numeric(flat) and (rule.traits.is_quantised or rule.limits)):
            numbers = np.real(flat.astype(np.complex128))
            exact.update(np.packbits(np.isfinite(numbers)).tobytes())
            sketch += _sketch(
                np.where(np.isfinite(numbers), numbers, 0), rules.other.tolerance, measured
            )
            measured += 1
        else:
            exact.update(
                repr(flat.tolist()).encode() if is_text(flat) else flat.astype("<i8").tobytes()
            )
    rounded = tuple(float(f"{number:.8g}") for number in sketch)
    return Fingerprint(
        inputs=inputs.sha256[:16], exact=exact.hexdigest()[:16], outputs=measured, sketch=rounded
    )


def _sketch(numbers: Array, tolerance: float, seed: int) -> Array:
    """Sum a vector's direction and log length into a few cells, under fixed random signs."""
    numbers = np.clip(numbers, -1e100, 1e100)
    floor = min(NEAR_ZERO, NEGLIGIBLE / (tolerance or NEGLIGIBLE)) * math.sqrt(numbers.size)
    length = max(float(np.linalg.norm(numbers)), floor, 1e-30)
    terms = np.concatenate([[math.log(length)], numbers / length])
    terms = np.pad(terms, (0, -terms.size % _WIDTH))
    # Unlike NumPy's newer generators, this one promises the same numbers in every release.
    signs = np.random.RandomState(seed).randint(0, 2, terms.size) * 2 - 1
    return np.asarray((terms * signs).reshape(-1, _WIDTH).sum(axis=0))
