"""How much a model's outputs move on the baseline alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ortmatrix.model.graph import all_nodes, attribute_of, copy_of
from ortmatrix.model.model import Model
from ortmatrix.outputs.baseline import Baseline, Witness
from ortmatrix.outputs.comparison import compare
from ortmatrix.outputs.tolerance import Tolerance
from ortmatrix.probing.bundle import Bundle, Sample, Value
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.subject import Subject, staged
from ortmatrix.results.matrix import Difference
from ortmatrix.workspace.workspace import Workspace

# All on one side of the input. Comparing them with each other, and never with the input itself,
# keeps a jump at exactly that input, such as a rounding tie, from passing as noise.
_FLOAT_STEPS = (2, 4, 8)
# A few trials see less than the worst noise.
_MARGIN = 4
# Not 1: onnxruntime's generator gives the same numbers for the seeds 0 and 1.
_OTHER_SEED = 7919
RANDOM = "the model is random"


@dataclass(frozen=True)
class Noise:
    on_repeating: tuple[Difference, ...] = ()
    on_nudging: tuple[Difference, ...] = ()

    def explanation(self, difference: Difference, *, shares_seed: bool) -> str | None:
        if not shares_seed and any(_covers(noise, difference) for noise in self.on_repeating):
            return RANDOM
        nearby = (noise for noise in self.on_nudging if noise.sample == difference.sample)
        if any(_covers(noise, difference) for noise in nearby):
            return "a change of a few float steps in the inputs moves it as far"
        return None


def _covers(noise: Difference, difference: Difference) -> bool:
    if noise.output != difference.output:
        return False
    if noise.kind == "shape":
        return difference.kind != "non_finite"
    return noise.kind == difference.kind and _MARGIN * (noise.size or 0) >= (difference.size or 0)


def measure_noise(
    model: Model, baseline: Baseline, witness: Witness, tolerance: Tolerance, prober: Prober
) -> Noise:
    trial = baseline.trial(baseline.subject, witness.level)
    subject = _reseeded(model, prober.workspace) or trial.subject
    trials = [trial, replace(trial, subject=subject, seed=trial.seed + _OTHER_SEED)]
    for steps in _FLOAT_STEPS:
        nudged = Bundle.write(prober.workspace.new_path(), _nudged(baseline.inputs.bundle, steps))
        if nudged.sha256 != baseline.inputs.bundle.sha256:
            trials.append(replace(trial, inputs=nudged))
    answers = prober.workspace.parallel(
        lambda trial: prober.ask_one(witness.environment, trial), trials, prober.jobs
    )
    outputs = [answer.outputs if answer.run.ok else None for answer in answers]

    def between(bundles: list[Bundle | None]) -> tuple[Difference, ...]:
        pairs = pairwise(bundle for bundle in bundles if bundle is not None)
        return tuple(d for one, other in pairs for d in compare(one, other, tolerance).differences)

    return Noise(between(outputs[:2]), between(outputs[2:]))


def _reseeded(model: Model, workspace: Workspace) -> Subject | None:
    """A node's own seed overrides the runtime's, yet gives other numbers on another platform."""
    proto = copy_of(model.proto)
    seeds = [seed for node in all_nodes(proto) if (seed := attribute_of(node, "seed"))]
    for seed in seeds:
        if seed.HasField("f"):
            seed.f += _OTHER_SEED
        else:
            seed.i += _OTHER_SEED
    return staged(proto, model, workspace) if seeds else None


def _nudged(inputs: Bundle, steps: int) -> Iterator[Sample]:
    random = np.random.default_rng(0)

    def nudge(value: Value) -> Value:
        if isinstance(value, list):
            return [nudge(item) for item in value]
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
            return value
        sign = random.integers(0, 2, value.shape, np.int8) * 2 - 1
        with np.errstate(all="ignore"):
            moved = value + sign * steps * np.spacing(value)
        return np.where(np.isfinite(moved) & (value != 0), moved, value).astype(value.dtype)

    return ({name: nudge(value) for name, value in sample.items()} for sample in inputs)
