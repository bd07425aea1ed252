"""Which side onnx.reference takes where a runtime and the baseline disagree."""

from dataclasses import dataclass, replace
from typing import Literal

from onnx import ModelProto

from ortmatrix.collect.baseline.choice import onnx_reference
from ortmatrix.collect.compare.agreement import agree
from ortmatrix.errors import UnavailableError
from ortmatrix.runtimes.probing.gist import gist
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.explain.fault import Fault

Side = Literal["baseline", "runtime", "both", "neither"]
_SIDES: dict[tuple[bool, bool], Side] = {
    (True, False): "baseline",
    (False, True): "runtime",
    (True, True): "both",
    (False, False): "neither",
}


@dataclass(frozen=True)
class ReferenceOpinion:
    side: Side | None
    note: str


def ask_onnx_reference(
    proto: ModelProto, inputs: Values, expected: Values | None, fault: Fault
) -> ReferenceOpinion:
    """Find which side onnx.reference agrees with.

    `expected` is the baseline's outputs, where no runtime gives them.
    """
    reference = replace(fault.runtime, environment=onnx_reference())
    try:
        said = reference.run(proto, inputs, fault.seed)
    except UnavailableError as error:
        return ReferenceOpinion(None, f"onnx.reference could not be asked. {error.problem}")
    ours = fault.on_runtime(proto, inputs).outputs
    theirs = [expected] if expected else fault.on_reference(proto, inputs).outputs
    if said.outputs is None or not ours or not theirs:
        why = f": {gist(said.failure.message)}" if said.failure else ""
        return ReferenceOpinion(None, f"onnx.reference cannot run this, so it takes no side{why}.")
    with_baseline, with_runtime = (agree(o, said.outputs, fault.rules) for o in (theirs, ours))
    side = _SIDES[with_baseline, with_runtime]
    runtime = fault.runtime.environment.deployment.id
    words = {
        "baseline": f"agrees with the baseline, not with {runtime}",
        "runtime": f"agrees with {runtime}, not with the baseline",
        "both": "lies between the two, within the tolerance of each",
        "neither": "agrees with neither",
    }
    return ReferenceOpinion(
        side, f"onnx.reference {words[side]}. It is only a second opinion, and can be wrong."
    )
