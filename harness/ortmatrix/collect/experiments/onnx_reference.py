"""Which side onnx.reference takes where a runtime and the baseline disagree."""

from dataclasses import replace

from onnx import ModelProto

from ortmatrix.collect.baseline.choice import onnx_reference
from ortmatrix.collect.compare.agreement import agree
from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.measurement import ReferenceOpinion, Side
from ortmatrix.runtimes.probing.values import Values

_SIDES: dict[tuple[bool, bool], Side] = {
    (True, False): "baseline",
    (False, True): "runtime",
    (True, True): "both",
    (False, False): "neither",
}


def ask_onnx_reference(
    proto: ModelProto, inputs: Values, expected: Values | None, fault: FaultCheck
) -> ReferenceOpinion:
    """Find which side onnx.reference agrees with.

    `expected` is the baseline's outputs, where no runtime gives them.
    """
    reference = replace(fault.runtime, environment=onnx_reference())
    try:
        said = reference.run(proto, inputs, fault.seed)
    except UnavailableError as error:
        return ReferenceOpinion(None, error.problem.rstrip("."))
    ours = fault.on_runtime(proto, inputs).outputs
    theirs = [expected] if expected else fault.on_reference(proto, inputs).outputs
    if said.outputs is None or not ours or not theirs:
        return ReferenceOpinion(None, gist(said.failure.message) if said.failure else "")
    with_baseline, with_runtime = (agree(o, said.outputs, fault.rules) for o in (theirs, ours))
    return ReferenceOpinion(_SIDES[with_baseline, with_runtime])
