"""Whether a variant of the model fails in the same way as the model."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from onnx import ModelProto

from ortmatrix.collect.compare.agreement import judge_between
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.rules import Rules
from ortmatrix.judge.rules import showing_drift
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.runtimes.probing.protocol import Answer
from ortmatrix.runtimes.probing.values import Values


def signature(answer: Answer) -> Hashable:
    """Return a failure without the names and numbers that cutting changes; None for success."""
    failure = answer.failure
    if failure is None:
        return None
    words = re.sub(r"\d+|'[^']*'|\"[^\"]*\"|\([^)]*\)", "", gist(failure.message))
    return answer.load.ok, failure.status, words[:60] if failure.status == "error" else ""


@dataclass(frozen=True, kw_only=True)
class FaultCheck:
    runtime: Experimenter
    # Computes the values at a cut, and the outputs that the runtime's are compared with.
    reference: Experimenter
    seed: int
    rules: Rules
    # None where the fault is a difference in outputs.
    failure: Hashable
    needs_inputs: bool
    # For a fault that shows only on some runs.
    repeats: int = 0

    @classmethod
    def seen_in(
        cls,
        answer: Answer,
        found: ModelJudgement,
        measurer: Measurer,
        runtime: Experimenter,
        reference: Experimenter | None,
    ) -> Self:
        """Describe the fault of an answer that has only the run which decided."""
        is_unstable, rules = found.reason == "unstable", measurer.rules
        return cls(
            runtime=runtime,
            # With nothing else, the runtime itself can compute what comes before its fault.
            reference=reference or runtime.unoptimised(),
            seed=measurer.baseline.seed if measurer.baseline else 0,
            rules=showing_drift(rules)
            if any(one.is_drift for one in found.wrong_outputs)
            else rules,
            failure=signature(answer),
            needs_inputs=answer.load.ok,
            repeats=measurer.repeats(runtime.environment, thorough=True) if is_unstable else 0,
        )

    def on_reference(self, proto: ModelProto, inputs: Values | None) -> Answer:
        return self.reference.run(proto, inputs, self.seed)

    def on_runtime(self, proto: ModelProto, inputs: Values | None) -> Answer:
        return self.runtime.run(proto, inputs, self.seed, self.repeats)

    def shows_in(self, proto: ModelProto, inputs: Values | None) -> bool:
        inputs = inputs if self.needs_inputs else None
        if self.failure is not None:
            return signature(self.on_runtime(proto, inputs)) == self.failure
        return self.differs_in({output.name for output in proto.graph.output}, proto, inputs)

    def differs_in(self, names: set[str], proto: ModelProto, inputs: Values | None) -> bool:
        prober = self.runtime.prober
        ours, theirs = prober.workspace.parallel(
            lambda run: run(proto, inputs), (self.on_runtime, self.on_reference), prober.jobs
        )
        if ours.outputs is None or theirs.outputs is None:
            return False
        runs = [*ours.outputs, *ours.runs[0].later]
        found = judge_between(theirs.outputs * len(runs), runs, self.rules)
        return any(one.cell.output in names for one in found.wrong_outputs)
