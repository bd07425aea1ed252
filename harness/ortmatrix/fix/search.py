"""The least change that makes every runtime of a target take the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from onnx import ModelProto

from ortmatrix.compare.observer import Observer
from ortmatrix.explain.experiments import Experimenter
from ortmatrix.fix import CannotRewriteError
from ortmatrix.fix.expansion import expand_operator
from ortmatrix.fix.ir_version import lower_ir_version
from ortmatrix.fix.opset import lower_opset
from ortmatrix.fix.unsigned_weights import shift_conv_weights
from ortmatrix.fix.unused_imports import drop_unused_imports
from ortmatrix.model.graph import copy_of, opsets_of
from ortmatrix.model.schemas import schema_at
from ortmatrix.probing.control import FLOOR_OPSET
from ortmatrix.results.matrix import Finding

_MOST_ROUNDS = 20


@dataclass
class Candidate:
    proto: ModelProto
    steps: list[str] = field(default_factory=list)
    # Why no rewrite could go further.
    obstacle: str = ""


def find_candidate(labs: Sequence[Experimenter], judge: Observer) -> Candidate:
    """Fits the header to the ceilings, then answers each refusal that is left with one rewrite."""
    candidate = Candidate(copy_of(labs[0].model.proto))
    try:
        _fit_header(candidate, labs)
        for _ in range(_MOST_ROUNDS):
            finding = _first_failure(candidate.proto, labs, judge)
            steps = _answer(finding, candidate.proto) if finding else []
            if not steps:
                break
            candidate.steps += steps
    except CannotRewriteError as error:
        candidate.obstacle = str(error)
    return candidate


def _fit_header(candidate: Candidate, labs: Sequence[Experimenter]) -> None:
    proto, ceilings = candidate.proto, [lab.ceilings for lab in labs]
    refused = sorted({domain for ceiling in ceilings for domain in ceiling.opsets})
    candidate.steps += drop_unused_imports(proto, refused)
    for domain in [domain for domain in refused if domain in opsets_of(proto)]:
        highest = min(ceiling.opsets[domain] for ceiling in ceilings if domain in ceiling.opsets)
        candidate.steps += lower_opset(proto, domain, highest)
    if ir_versions := [ceiling.ir_version for ceiling in ceilings if ceiling.ir_version]:
        candidate.steps += lower_ir_version(proto, min(ir_versions))


def _first_failure(
    proto: ModelProto, labs: Sequence[Experimenter], judge: Observer
) -> Finding | None:
    for lab in labs:
        answer = lab.prober.ask(lab.environment, judge.trial(lab.stage(proto), lab.environment))
        if answer.failure:
            return lab.symptom(answer, proto)
    return None


def _answer(finding: Finding, proto: ModelProto) -> list[str]:
    op, opset = finding.op, opsets_of(proto).get("", 0)
    if op is None:
        return []
    if (finding.cause, op) == ("no_kernel", "ConvInteger"):
        return shift_conv_weights(proto)
    # Kernels lag behind the opsets that a release reads, so the older definition may have one.
    schema = schema_at(op, "", opset)
    older = schema.since_version - 1 if schema else 0
    if finding.cause == "no_kernel" and older >= FLOOR_OPSET and schema_at(op, "", older):
        *expansions, lowering = lower_opset(proto, "", older)
        return [*expansions, f"{lowering} A runtime has no kernel for {op} at opset {opset}."]
    return expand_operator(proto, op)
