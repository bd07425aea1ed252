"""Comparing each rewritten node with the old one, at its own outputs and on the same inputs."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from onnx import ModelProto, TensorProto

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.baseline.choice import onnx_reference
from ortmatrix.collect.compare.agreement import judge_between
from ortmatrix.collect.compare.traits import traits_of
from ortmatrix.collect.experiments.experimenter import Experimenter
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.errors import OrtmatrixError
from ortmatrix.evidence.table import Run
from ortmatrix.judge.copies import Deviation
from ortmatrix.judge.rules import rules_for_step
from ortmatrix.model.extraction import up_to
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.inference import types_of
from ortmatrix.model.randomness import is_random
from ortmatrix.runtimes.probing.protocol import SampleRun, Trial
from ortmatrix.runtimes.probing.values import Sample, Values
from ortmatrix.tools.explain.operators import kind_of
from ortmatrix.tools.fix.rewrites.changes import Change, Step

_FEW_ELEMENTS_BYTES = 512


@dataclass(frozen=True)
class StepProof:
    step: Step
    # What ran the old nodes; empty if nothing could.
    compared_with: tuple[str, ...]
    deviations: tuple[Deviation, ...]
    # The largest relative L2 on an ordinary sample, or on any if the step loses precision.
    worst: float

    @property
    def used_onnx_reference(self) -> bool:
        return onnx_reference().build.package in self.compared_with


class StepProver:
    def __init__(self, copy: ModelProto, baseline: Baseline, runtime: Experimenter) -> None:
        """Prove steps on `runtime`, which runs the copy and, if it can, the old nodes."""
        self._copy, self._baseline, self._runtime = copy, baseline, runtime
        self._onnx_reference = replace(runtime, environment=onnx_reference())

    def prove(self, step: Step, *, trusts_onnx_reference: bool) -> StepProof:
        """Compare a step's new nodes with the old ones.

        One node stands for all with its operator, types, attributes and integer constants.
        """
        kinds = {_kind(change): change for change in reversed(step.changes)}
        proofs = [self._prove(step, change, trusts_onnx_reference) for change in kinds.values()]
        compared_with = [truth for proof in proofs for truth in proof.compared_with]
        return StepProof(
            step,
            tuple(dict.fromkeys(compared_with)) if len(compared_with) == len(proofs) else (),
            tuple(deviation for proof in proofs for deviation in proof.deviations),
            max((proof.worst for proof in proofs), default=0),
        )

    def _prove(self, step: Step, change: Change, trusts_onnx_reference: bool) -> StepProof:
        inputs = {} if is_random(change.before) else self._inputs_of(change.before)
        truth, expected = self._runtime, self._outputs(self._runtime, change.before, inputs)
        if (
            not expected and trusts_onnx_reference
        ):  # On edge samples, it and a runtime often part ways.
            ordinary = {sample: values for sample, values in inputs.items() if not sample.edge}
            truth, expected = (
                self._onnx_reference,
                self._outputs(self._onnx_reference, change.before, ordinary),
            )
        if not expected:
            return StepProof(step, (), (), 0)
        given = self._run(self._runtime, change.after.proto, map(inputs.__getitem__, expected))
        samples, old, new = list(expected), list(expected.values()), [run.outputs for run in given]
        loses, has_bytes = bool(change.after.loss), change.op.startswith("QLinear")
        tight, usual = (
            rules_for_step(traits_of(change.before), has_bytes=has_bytes, is_tight=is_tight)
            for is_tight in (not loses, False)
        )
        # What a narrower type loses shows on an edge sample, which then counts as much as any.
        runs = [Run(sample=n, is_edge=bool(s.edge) and not loses) for n, s in enumerate(samples)]
        on_ordinary, on_edges = (judge_between(old, new, rules, runs) for rules in (tight, usual))
        deviations = []
        for number, (sample, run) in enumerate(zip(samples, given, strict=False)):
            where = Deviation(sample=sample.number, facts=sample.facts)
            if run.outputs is None:
                deviations.append(replace(where, outcome=run.run))
            elif fault := (on_edges if sample.edge else on_ordinary).fault_on(runs[number]):
                is_own = truth is self._runtime
                other = change.before if is_own else change.after.proto
                [second] = self._run(self._onnx_reference, other, [inputs[sample]])
                side = run.outputs if is_own else old[number]
                found = judge_between(
                    [second.outputs],
                    [side],
                    usual if sample.edge else tight,
                    [replace(runs[number], sample=0)],
                )
                agrees = bool(second.outputs) and not found.fault_on(found.table.runs[0])
                deviations.append(replace(where, difference=fault, onnx_reference_agrees=agrees))
        worst = max((one.size for one in on_ordinary.differences), default=0)
        return StepProof(step, (truth.environment.build.package,), tuple(deviations), worst)

    def _outputs(
        self, on: Experimenter, proto: ModelProto, inputs: Mapping[Sample, Values]
    ) -> dict[Sample, Values]:
        runs = self._run(on, proto, inputs.values()) if inputs else ()
        return {s: run.outputs for s, run in zip(inputs, runs, strict=False) if run.outputs}

    def _inputs_of(self, alone: ModelProto) -> dict[Sample, Values]:
        """Return the values that reach the node; inside a subgraph, samples made for it alone."""
        names, samples = [v.name for v in required_inputs(alone.graph)], self._baseline.samples
        if not names:
            return {samples[0]: Values.write(self._runtime.prober.workspace.new_path(), {})}
        if (front := up_to(self._copy, names)) is None:
            return {sample: sample.values for sample in self._generated(alone)}
        return self._outputs(self._runtime, front, {sample: sample.values for sample in samples})

    def _generated(self, alone: ModelProto) -> Iterator[Sample]:
        with suppress(OrtmatrixError):
            generator = Generator(alone, required_inputs(alone.graph), seed=self._baseline.seed)
            base = generator.first_that_fits()
            recipes = [base, *generator.ordinary(base), *generator.edges(base)]
            for number, recipe in enumerate(filter(generator.is_worth_trying, recipes)):
                path = self._runtime.prober.workspace.new_path()
                values = Values.write(path, generator.make(recipe))
                yield Sample(values, number, recipe.edge.when if recipe.edge else None)

    def _run(
        self, on: Experimenter, proto: ModelProto, inputs: Iterable[Values]
    ) -> Sequence[SampleRun]:
        """Run each input as an edge sample, so that one that fails does not end the trial."""
        samples = tuple(Sample(values, number, "proof") for number, values in enumerate(inputs))
        trial = Trial(model=on.stage(proto), samples=samples, seed=self._baseline.seed)
        answer = on.prober.ask(on.environment, trial)
        return answer.runs or [SampleRun(run=answer.load)] * len(samples)


def _kind(change: Change) -> Hashable:
    graph = change.before.graph
    constants = (
        (tuple(t.dims), t.raw_data, tuple(t.int64_data))
        if t.data_type == TensorProto.INT64 and t.ByteSize() < _FEW_ELEMENTS_BYTES
        else len(t.dims)
        for t in graph.initializer
    )
    return kind_of(graph.node[0], types_of(change.before)), tuple(constants)
