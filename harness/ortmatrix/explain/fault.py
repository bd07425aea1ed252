"""Whether a variant of the model fails in the same way as the model."""

import re
from collections.abc import Hashable
from dataclasses import dataclass

from onnx import ModelProto

from ortmatrix.diagnosis.messages import gist
from ortmatrix.explain.lab import Lab
from ortmatrix.outputs.comparison import compare
from ortmatrix.outputs.tolerance import Tolerance
from ortmatrix.probing.bundle import Bundle
from ortmatrix.probing.protocol import Answer, Level


def signature(answer: Answer) -> Hashable:
    """A failure without the names and numbers that cutting a graph changes; None for success."""
    failure = answer.failure
    if failure is None:
        return None
    words = re.sub(r"\d+|'[^']*'|\"[^\"]*\"|\([^)]*\)", "", gist(failure.message))
    return answer.load.ok, failure.status, words[:60] if failure.status == "error" else ""


@dataclass(frozen=True, kw_only=True)
class Fault:
    lab: Lab
    # Computes the values at a cut, and the outputs that the runtime's are held against.
    reference: Lab
    reference_level: Level
    seed: int
    tolerance: Tolerance
    # None where the fault is a difference in outputs.
    failure: Hashable
    needs_inputs: bool

    def on_reference(self, proto: ModelProto, inputs: Bundle | None) -> Answer:
        return self.reference.run(proto, inputs, self.reference_level, self.seed)

    def on_runtime(self, proto: ModelProto, inputs: Bundle | None) -> Answer:
        return self.lab.run(proto, inputs, "all", self.seed)

    def shows_in(self, proto: ModelProto, inputs: Bundle | None) -> bool:
        inputs = inputs if self.needs_inputs else None
        if self.failure is not None:
            return signature(self.on_runtime(proto, inputs)) == self.failure
        return self.differs_in({output.name for output in proto.graph.output}, proto, inputs)

    def differs_in(self, names: set[str], proto: ModelProto, inputs: Bundle | None) -> bool:
        prober = self.lab.prober
        ours, theirs = prober.workspace.parallel(
            lambda run: run(proto, inputs), (self.on_runtime, self.on_reference), prober.jobs
        )
        if ours.outputs is None or theirs.outputs is None or ours.failure or theirs.failure:
            return False
        found = compare(theirs.outputs, ours.outputs, self.tolerance).differences
        return any(d.output in names and self.tolerance.is_exceeded_by(d) for d in found)
