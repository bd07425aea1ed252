"""Experiments: variants of one model, put to one runtime."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from ortmatrix.collect.measure.symptoms import header_of, symptom_of
from ortmatrix.collect.samples.signature import type_of_port
from ortmatrix.evidence.deployment import ONNXRUNTIME
from ortmatrix.evidence.symptom import Symptom
from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.graph import copy_of, op_types_in, set_opset
from ortmatrix.model.inference import types_of
from ortmatrix.model.model import Model
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import embed
from ortmatrix.runtimes.probing.control import FLOOR_IR, FLOOR_OPSET
from ortmatrix.runtimes.probing.live_session import LiveSession
from ortmatrix.runtimes.probing.model_file import ModelFile, staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Trial
from ortmatrix.runtimes.probing.values import Sample, Values

_HIGHEST_OPSET_TRIED = 64


@dataclass(frozen=True)
class Ceilings:
    """The most that a runtime reads, where a model's header asks for more."""

    ir_version: int | None
    opsets: dict[str, int]

    def applied_to(self, model: ModelProto) -> ModelProto:
        """Relabel a copy with these numbers, to see what else is in the way."""
        relaxed = copy_of(model)
        relaxed.ir_version = self.ir_version or model.ir_version
        for domain, version in self.opsets.items():
            set_opset(relaxed, domain, version)
        return relaxed


@dataclass(frozen=True)
class Experimenter:
    model: Model
    environment: Environment
    prober: Prober

    def stage(self, proto: ModelProto) -> ModelFile:
        if self.model.total_bytes < MAX_FILE_BYTES and not self.reads_external_weights:
            proto = copy_of(proto)
            embed(proto)
        return staged(proto, self.model, self.prober.workspace)

    def unoptimised(self) -> "Experimenter":
        return replace(self, environment=self.environment.with_session({"optimization": "off"}))

    def load(self, protos: Sequence[ModelProto]) -> list[Answer]:
        return self.prober.ask_all(self.environment, [Trial(model=self.stage(p)) for p in protos])

    def run(self, proto: ModelProto, inputs: Values | None, seed: int, repeats: int = 0) -> Answer:
        samples = (Sample(inputs),) if inputs else ()
        trial = Trial(model=self.stage(proto), samples=samples, seed=seed, repeats=repeats)
        return self.prober.ask(self.environment, trial)

    def symptom(self, answer: Answer, proto: ModelProto) -> Symptom:
        """Sort the failure in an answer into its kind."""
        header = replace(header_of(proto), op_types=self.model.op_types | op_types_in(proto))
        phase = "running" if answer.load.ok else "loading"
        return symptom_of(answer.failure or answer.load, phase, header, self.environment.build)

    def defaults_of(self, node: NodeProto) -> dict[str, AttributeProto]:
        """Return each optional attribute in the runtime's own schema.

        One with no default is empty.
        """

        def ask(live: LiveSession) -> dict[str, str]:
            return dict(live.ask("defaults", op=node.op_type, domain=node.domain))

        if self.environment.build.package != ONNXRUNTIME.name:
            return {}
        trial = Trial(model=self.stage(_bare(FLOOR_IR, "", FLOOR_OPSET)))
        found = self.prober.drive(self.environment, trial, ask)
        return {name: AttributeProto.FromString(bytes.fromhex(found[name])) for name in found}

    @cached_property
    def ceilings(self) -> Ceilings:
        """The highest IR version and opsets that the runtime reads, tried on an empty graph."""
        declared = self.model.opsets
        bare = [_bare(self.model.proto.ir_version, "", FLOOR_OPSET)]
        bare += [_bare(FLOOR_IR, domain, version) for domain, version in declared.items()]
        ir_answer, *answers = self.load(bare)
        opsets = {}
        for (domain, version), answer in zip(declared.items(), answers, strict=True):
            lower = range(min(version - 1, _HIGHEST_OPSET_TRIED), 0, -1)
            tried = [] if answer.load.ok else self.load([_bare(FLOOR_IR, domain, n) for n in lower])
            if opened := [n for n, other in zip(lower, tried, strict=False) if other.load.ok]:
                opsets[domain] = opened[0]
        highest = self.environment.build.max_ir
        is_too_new = not ir_answer.load.ok and self.model.proto.ir_version > highest
        return Ceilings(highest if is_too_new else None, opsets)

    @cached_property
    def reads_external_weights(self) -> bool:
        """Whether the runtime can be handed a second file. Old web builds cannot."""
        if self.environment.launcher.takes_paths:
            return True
        workspace = self.prober.workspace
        data = workspace.new_path(".data")
        data.write_bytes(np.ones(2, np.float32).tobytes())
        proto = _bare(FLOOR_IR, "", FLOOR_OPSET)
        weight = proto.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2])
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=str(data))
        proto.graph.node.append(helper.make_node("Add", ["x", "w"], ["y"]))
        proto.graph.output[0].name = "y"
        trial = Trial(model=staged(proto, None, workspace))
        return self.prober.ask(self.environment, trial).load.ok


def _bare(ir_version: int, domain: str, version: int) -> ModelProto:
    value = helper.make_tensor_value_info("x", TensorProto.FLOAT, [2])
    imports = [helper.make_opsetid(*pair) for pair in {"": FLOOR_OPSET, domain: version}.items()]
    graph = helper.make_graph([], "bare", [value], [value])
    return ModelProto(ir_version=ir_version, opset_import=imports, graph=graph)


def known_types(model: ModelProto, reference: Experimenter | None) -> dict[str, TypeProto]:
    """Return the type of each value.

    onnx cannot infer past an operator that it lacks; a runtime that opens the model can.
    """
    types = types_of(model)
    untyped = [n for node in model.graph.node for n in node.output if n and n not in types]
    if untyped and reference:
        ports = reference.unoptimised().load([with_outputs(model, untyped)])[0].gives
        types = {port.name: type_of_port(port) for port in ports if port.type} | types
    return types
