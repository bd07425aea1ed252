"""From a scan's verdict on one runtime to findings that name the user's nodes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from onnx import ModelProto, NodeProto

from ortmatrix.collect.description import known_optimizers
from ortmatrix.collect.measure.cures import CureSearch
from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.symptoms import NO_EXTERNAL_WEIGHTS, import_too_new, ir_too_new
from ortmatrix.evidence.table import Run
from ortmatrix.judge.verdict import Judgement
from ortmatrix.model.graph import used_domains
from ortmatrix.model.inference import without_local_functions
from ortmatrix.model.randomness import is_random_node
from ortmatrix.reports.matrix.row import Caution, Finding, RuntimeResult
from ortmatrix.reports.sentences.session_code import session_advice
from ortmatrix.runtimes.probing.model_file import as_shipped
from ortmatrix.runtimes.probing.protocol import Answer, SampleRun
from ortmatrix.runtimes.probing.values import Values
from ortmatrix.tools.explain.experiments import Experimenter
from ortmatrix.tools.explain.fault import Fault
from ortmatrix.tools.explain.labels import Label, Labels
from ortmatrix.tools.explain.operators import operator_blockers
from ortmatrix.tools.explain.slicing import Part, smallest_part
from ortmatrix.wording import count, listing, sentence

# These carry a fused pattern's values, but the operator between them is the one to name.
_CARRIERS = ("QuantizeLinear", "DequantizeLinear")
_MOST_NODES_NAMED = 12


@dataclass
class Investigation:
    row: RuntimeResult
    found: Judgement
    # The one sample that is looked into; None if the model does not load.
    run: Run | None
    runtime: Experimenter
    measurer: Measurer
    # A runtime that opens the model, if there is one.
    reference: Experimenter | None
    notes: list[str] = field(default_factory=list)
    # The smallest model seen to fail, with its inputs.
    smallest: tuple[ModelProto, Values | None] | None = None
    part: Part | None = None

    def __post_init__(self) -> None:
        self._labels = Labels(self.runtime.model.proto)
        self._flat = without_local_functions(self._labels.tagged)

    def findings(self) -> list[Finding]:
        known = list(self.row.findings)
        # A part of the graph has none of its shape hints, and so none of their faults.
        if self.found.reason == "idle_provider" or "mem_reuse" in known[-1].session:
            return known
        if not self.row.load.ok and known[-1].cause not in ("optimizer", "provider"):
            return self._blockers() or known
        found = self._located(known, self.fault(), [self._flat, self._labels.tagged])
        return [self._with_optimizer_name(f) if f.cause == "optimizer" else f for f in found]

    def located(self, cautions: tuple[Caution, ...]) -> tuple[Caution, ...]:
        def with_nodes(caution: Caution) -> Caution:
            symptom = Finding(cause="unknown", summary=caution.summary)
            [found] = self._located([symptom], self.fault(), [self._flat])
            return replace(caution, summary=sentence(found.summary))

        assert self.run
        return tuple(with_nodes(one) if one.sample == self.run.sample else one for one in cautions)

    def smallest_to_reproduce(self) -> tuple[ModelProto, Values | None] | None:
        if self.smallest or self.row.load.ok:
            return self.smallest
        # The header alone is at fault, which the first node shows as well as any.
        part = smallest_part(self.runtime.model.proto, None, self.fault())
        return (part.proto, None) if part else None

    def fault(self, answer: Answer | None = None) -> Fault:
        runs = (SampleRun(run=self.run.outcome),) if self.run else ()
        answer = answer or Answer(load=self.row.load, runs=runs)
        return Fault.seen_in(answer, self.found, self.measurer, self.runtime, self.reference)

    def _blockers(self) -> list[Finding]:
        runtime, ceilings, model = self.runtime, self.runtime.ceilings, self.runtime.model
        highest = ceilings.ir_version
        found = [ir_too_new(model.proto.ir_version, highest)] if highest else []
        for domain, most in ceilings.opsets.items():
            is_used = domain in used_domains(model.proto)
            found.append(import_too_new(domain, model.opsets[domain], most, is_used=is_used))
        has_header_blockers = bool(found)
        if model.weight_files and not runtime.reads_external_weights:
            found.append(Finding(cause="unknown", summary=NO_EXTERNAL_WEIGHTS))
        relaxed = ceilings.applied_to(self._labels.tagged)
        [answer] = runtime.load([relaxed])
        if answer.load.ok:
            return found
        if blockers := operator_blockers(self._flat, runtime, self.reference, self._labels):
            self.smallest = blockers[0].alone, None
            return found + [blocker.finding for blocker in blockers]
        candidates = [ceilings.applied_to(self._flat), relaxed]
        found += self._located([runtime.symptom(answer, relaxed)], self.fault(answer), candidates)
        if has_header_blockers:  # That part has our header, so it fails in another way.
            self.smallest = None
        return found

    def _located(
        self, known: list[Finding], fault: Fault, candidates: list[ModelProto]
    ) -> list[Finding]:
        baseline, run = self.measurer.baseline, self.run
        inputs = baseline.samples[run.sample].values if baseline and run else None
        parts = (smallest_part(candidate, inputs, fault) for candidate in candidates)
        part = self.part = next(filter(None, parts), None)
        labels = [
            label for node in (part.nodes if part else ()) if (label := self._labels.of(node))
        ]
        if part is None or not labels:
            self.notes.append("The fault did not survive cutting the graph, so no node is named.")
            return known
        self.smallest = part.proto, part.inputs
        if part.has_successor:
            self.notes.append("This is the first divergence. Later nodes differ on their own too.")
        if any(map(is_random_node, part.nodes)):
            self.notes.append("The graph first diverges at a random node, so no node is named.")
            return known
        symptom = sentence(known[0].summary)
        if len(labels) > _MOST_NODES_NAMED:
            where = f"It builds up over {count(len(labels), 'node')}, ending at {labels[-1].text}"
            return [replace(known[0], summary=f"{symptom} {where}"), *known[1:]]
        where = f"It needs these nodes together: {listing((x.text for x in labels), len(labels))}"
        where = f"{labels[0].text} alone shows it" if len(labels) == 1 else where
        op = self._culprit(part, labels, known[0]).op
        named = [replace(f, op=op, nodes=tuple(label.name for label in labels)) for f in known]
        return [replace(named[0], summary=f"{symptom} {where}"), *named[1:]]

    def _culprit(self, part: Part, labels: list[Label], symptom: Finding) -> Label:
        """Pick the node that the runtime points to, else the last that computes."""
        quoted = set(re.findall(r"'([^']+)'", self.row.load.message + self.row.run.message))

        def is_named(node: NodeProto) -> bool:
            return node.op_type == symptom.op or not quoted.isdisjoint(node.output)

        pointed = [
            label for node in part.nodes if is_named(node) and (label := self._labels.of(node))
        ]
        return (pointed or [x for x in labels if x.op not in _CARRIERS] or labels)[-1]

    def _with_optimizer_name(self, finding: Finding) -> Finding:
        runtime, environment = self.runtime, self.runtime.environment
        search = CureSearch(as_shipped(runtime.model), self.measurer, runtime.prober, self.found)
        own = str(environment.session.as_dict().get("disabled_optimizers", "")).split(",")

        def is_cured_without(names: tuple[str, ...]) -> bool:
            every = ",".join(filter(None, (*own, *names)))
            return search.is_cured_by(environment.with_session({"disabled_optimizers": every}))

        name = _guilty_optimizer(is_cured_without)
        if name is None:
            return finding
        advice = session_advice({"disabled_optimizers": name}, environment.deployment.package)
        return replace(
            finding,
            summary=f"{sentence(finding.summary)} Switching off {name} alone cures it",
            workaround=f"{finding.workaround} Or {advice}.",
        )


def _guilty_optimizer(is_cured_without: Callable[[tuple[str, ...]], bool]) -> str | None:
    """Find, by halving, the one optimiser whose absence cures the fault."""
    suspects: Sequence[str] = known_optimizers()
    if not is_cured_without(tuple(suspects)):
        return None
    while len(suspects) > 1:
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        suspects = first if is_cured_without(tuple(first)) else second
    return suspects[0] if is_cured_without(tuple(suspects)) else None
