"""From a scan's verdict on one runtime to the user's nodes that are at fault."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from onnx import ModelProto, NodeProto

from ortmatrix.collect.description import known_optimizers
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.experiments.fault import FaultCheck
from ortmatrix.collect.experiments.slicing import Subgraph, smallest_part
from ortmatrix.collect.measure.cures import CureSearch
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.symptoms import import_too_new, ir_too_new
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.evidence.table import Run
from ortmatrix.judge.rows import JudgedRow
from ortmatrix.judge.verdict import ModelJudgement
from ortmatrix.model.graph import used_domains
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.randomness import is_random_node
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.protocol import Answer, SampleRun
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.explain.labels import Labels
from ortmatrix.tools.explain.operators import operator_blockers
from ortmatrix.tools.explain.result import Blocker, Label, Location

# These carry a fused pattern's values, but the operator between them is the one to name.
_CARRIERS = ("QuantizeLinear", "DequantizeLinear")


@dataclass
class Investigation:
    row: JudgedRow
    found: ModelJudgement
    # The one sample that is looked into; None if the model does not load.
    run: Run | None
    runtime: Experimenter
    measurer: Measurer
    # A runtime that opens the model, if there is one.
    reference: Experimenter | None
    # The smallest model seen to fail, with its inputs.
    smallest: tuple[ModelProto, Values | None] | None = None
    blockers: list[Blocker] = field(default_factory=list)
    location: Location | None = None
    optimizer: str | None = None

    def __post_init__(self) -> None:
        self._labels = Labels(self.runtime.model.proto)
        self._flat = without_local_functions(self._labels.tagged)

    def investigate(self) -> None:
        """Find the blockers of a load, or else the nodes at fault and the optimiser to blame."""
        if self.row.works:
            self._locate(None, self.fault(), [self._flat])
            return
        first, cure = self.row.faults[0], self.row.parts[0].run.cure
        # A part of the graph has none of its shape hints, and so none of their faults.
        if first.reason == "idle_provider" or (
            cure and cure.result != "differs" and "mem_reuse" in cure.settings
        ):
            return
        if not self.row.load.ok and not (cure and cure.culprit):
            self._find_blockers()
            return
        self._locate(first.op, self.fault(), [self._flat, self._labels.tagged])
        if "optimizer" in first.causes:
            self.optimizer = self._optimizer_to_blame()

    def smallest_to_reproduce(self) -> tuple[ModelProto, Values | None] | None:
        if self.smallest or self.row.load.ok:
            return self.smallest
        # The header alone is at fault, which the first node shows as well as any.
        part = smallest_part(self.runtime.model.proto, None, self.fault())
        return (part.proto, None) if part else None

    def fault(self, answer: Answer | None = None) -> FaultCheck:
        runs = (SampleRun(run=self.run.outcome),) if self.run else ()
        answer = answer or Answer(load=self.row.load, runs=runs)
        return FaultCheck.seen_in(answer, self.found, self.measurer, self.runtime, self.reference)

    def _find_blockers(self) -> None:
        runtime, ceilings, model = self.runtime, self.runtime.ceilings, self.runtime.model
        highest = ceilings.ir_version
        symptoms = [ir_too_new(model.proto.ir_version, highest)] if highest else []
        for domain, most in ceilings.opsets.items():
            is_used = domain in used_domains(model.proto)
            symptoms.append(import_too_new(domain, model.opsets[domain], most, is_used=is_used))
        has_header_blockers = bool(symptoms)
        if model.weight_files and not runtime.reads_external_weights:
            symptoms.append(Symptom("unknown", "no_external_weights"))
        self.blockers = [Blocker(symptom) for symptom in symptoms]

        relaxed = ceilings.applied_to(self._labels.tagged)
        [answer] = runtime.load([relaxed])
        if answer.load.ok:
            return
        if refused := operator_blockers(self._flat, runtime, self.reference, self._labels):
            self.blockers += [blocker for blocker, _ in refused]
            self.smallest = refused[0][1], None
            return
        self.blockers.append(Blocker(symptom := runtime.symptom(answer, relaxed)))
        self._locate(symptom.op, self.fault(answer), [ceilings.applied_to(self._flat), relaxed])
        if has_header_blockers:  # That part has our header, so it fails in another way.
            self.smallest = None

    def _locate(
        self, named_op: str | None, fault: FaultCheck, candidates: list[ModelProto]
    ) -> None:
        """Cut the first of these graphs that keeps the fault down to the nodes that show it."""
        baseline, run = self.measurer.baseline, self.run
        inputs = baseline.samples[run.sample].values if baseline and run else None
        parts = (smallest_part(candidate, inputs, fault) for candidate in candidates)
        part = next(filter(None, parts), None)
        labels = list(filter(None, map(self._labels.of, part.nodes))) if part else []
        if part is None or not labels:
            self.location = Location()
            return
        self.smallest = part.proto, part.inputs
        self.location = Location(
            nodes=tuple(labels),
            op=self._culprit(part, labels, named_op).op,
            is_first_of_several=part.has_successor,
            is_random=any(map(is_random_node, part.nodes)),
        )

    def _culprit(self, part: Subgraph, labels: list[Label], named_op: str | None) -> Label:
        """Pick the node that the runtime points to, else the last that computes."""
        quoted = set(re.findall(r"'([^']+)'", self.row.load.message + self.row.run.message))

        def is_named(node: NodeProto) -> bool:
            return node.op_type == named_op or not quoted.isdisjoint(node.output)

        pointed = [
            label for node in part.nodes if is_named(node) and (label := self._labels.of(node))
        ]
        return (pointed or [x for x in labels if x.op not in _CARRIERS] or labels)[-1]

    def _optimizer_to_blame(self) -> str | None:
        runtime, environment = self.runtime, self.runtime.environment
        search = CureSearch(original_file(runtime.model), self.measurer, runtime.prober, self.found)
        own = str(environment.session.as_dict().get("disabled_optimizers", "")).split(",")

        def is_cured_without(names: tuple[str, ...]) -> bool:
            every = ",".join(filter(None, (*own, *names)))
            return search.is_cured_by(environment.with_session({"disabled_optimizers": every}))

        return _guilty_optimizer(is_cured_without)


def _guilty_optimizer(is_cured_without: Callable[[tuple[str, ...]], bool]) -> str | None:
    """Find, by halving, the one optimiser whose absence cures the fault."""
    suspects: Sequence[str] = known_optimizers()
    if not is_cured_without(tuple(suspects)):
        return None
    while len(suspects) > 1:
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = first if is_cured_without(tuple(first)) else second
    return suspects[0] if is_cured_without(tuple(suspects)) else None
