"""One trial on one runtime, with the table that was drawn from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from onnx import ModelProto

from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Table
from ortmatrix.judge.verdict import ModelJudgement, judge_table
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Trial
from ortmatrix.runtimes.probing.values import Values


@dataclass(frozen=True, kw_only=True)
class Observation:
    environment: Environment
    trial: Trial
    answer: Answer
    # By sample.
    outputs: Mapping[int, Values]
    table: Table
    rules: Rules
    # The trial's graph, for experiments on it.
    proto: ModelProto | None = None

    @cached_property
    def judgement(self) -> ModelJudgement:
        return judge_table(self.table, self.rules)

    @property
    def ordinary_outputs(self) -> list[Values]:
        """The outputs of the ordinary samples, if all of them ran."""
        found = (self.outputs.get(number) for number in self.judgement.ordinary)
        return list(filter(None, found)) if self.judgement.run.ok else []

    @property
    def refused_by_baseline(self) -> dict[int, Values]:
        """Its outputs for the samples that the baseline refuses."""
        refused = (sample.number for sample in self.trial.samples if sample.kind == "refused")
        return {number: self.outputs[number] for number in refused if number in self.outputs}
