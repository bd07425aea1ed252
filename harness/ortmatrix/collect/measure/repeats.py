"""How often a session runs its samples again. A stale buffer shows at once; a race needs many."""

from itertools import accumulate

from onnx import ModelProto

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.evidence.deployment import CPU
from ortmatrix.model.graph import all_nodes
from ortmatrix.model.workload import LIGHT
from ortmatrix.runtimes.probing.protocol import Environment

# The most repeats, and the most work that they may add up to. Generated samples are mostly too
# small for threads to race over, so they get fewer.
_MANY, _FEW = (300, 5 * LIGHT), (32, LIGHT / 5)
# Which thread writes where depends on their inputs, so two can write to one place.
_SCATTERING = ("Scatter", "ScatterElements", "ScatterND", "Col2Im", "MaxUnpool")


def scatters(model: ModelProto) -> bool:
    return any(node.op_type in _SCATTERING for node in all_nodes(model))


def repeats_for(
    baseline: Baseline, environment: Environment, work: float, *, thorough: bool, may_race: bool
) -> int:
    """Count a session's further runs: fewer for a heavy model, and none for a random one."""
    if baseline.is_random:
        return 0
    most, budget = _MANY if thorough or not baseline.is_generated else _FEW
    is_plain = environment.deployment.provider == CPU and not environment.session
    slowness = environment.launcher.slowness
    if (most, budget) == _FEW and is_plain and not may_race:
        # One pass, which starts with the small samples, and ends where the budget does.
        spent = accumulate(max(own, work) * slowness for own in baseline.works)
        return max(1, sum(total <= budget for total in spent))
    return max(1, min(most, int(budget / (max(work, 1) * slowness))))
