"""The findings of a scan: why one runtime does not work."""

from dataclasses import replace

from onnx import ModelProto

from ortmatrix.diagnosis.messages import Header, read_failure
from ortmatrix.model.graph import op_types_in, opsets_of, used_domains
from ortmatrix.outputs.judge import Judge, Judgement
from ortmatrix.probing.prober import Prober
from ortmatrix.probing.protocol import Answer, Environment, Level
from ortmatrix.probing.subject import Subject
from ortmatrix.results.matrix import CPU, Cause, Finding, Placement
from ortmatrix.results.remedies import HEADER_CAUSES
from ortmatrix.wording import count

_SYMPTOMS = ("crash", "timeout", "run_error", "output_differs")
_LOWER_LEVELS: tuple[Level, ...] = ("extended", "basic", "off")
_PYTHON_LEVELS = {
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "off": "ORT_DISABLE_ALL",
}


def header_of(model: ModelProto) -> Header:
    return Header(
        ir_version=model.ir_version,
        opsets=opsets_of(model),
        used_domains=used_domains(model),
        op_types=op_types_in(model),
    )


def symptom(answer: Answer, header: Header, environment: Environment) -> Finding:
    if answer.load.ok:
        return read_failure(answer.run, "running", header, environment.build)
    return read_failure(answer.load, "loading", header, environment.build)


def difference_finding(judgement: Judgement, judge: Judge) -> Finding:
    name = judge.baseline.name if judge.baseline else ""
    return Finding(cause="output_differs", summary=f"differs from {name} in {judgement.reason}")


def curing_level(
    finding: Finding, subject: Subject, environment: Environment, judge: Judge, prober: Prober
) -> Level | None:
    """The highest optimisation level at which the fault is gone."""
    # A runtime reads the header before it optimises anything.
    if finding.cause in HEADER_CAUSES or finding.cause == "host":
        return None
    # Each hang costs the whole time limit.
    levels = _LOWER_LEVELS[-1:] if finding.cause == "timeout" else _LOWER_LEVELS
    answers = prober.ask(environment, [judge.trial(subject, level) for level in levels])
    for level, answer in zip(levels, answers, strict=True):
        if judge.is_cure(answer, of_difference=finding.cause == "output_differs"):
            return level
    return None


def with_optimizer(finding: Finding, level: Level, environment: Environment) -> list[Finding]:
    if environment.build.node:
        line = f"graphOptimizationLevel: '{'disabled' if level == 'off' else level}'"
    else:
        constant = f"onnxruntime.GraphOptimizationLevel.{_PYTHON_LEVELS[level]}"
        line = f"options.graph_optimization_level = {constant}"
    cure = "it works with optimisation off" if level == "off" else f"it works at level '{level}'"
    workaround = f"To stay on this release, set `{line}`."
    return _blamed(finding, "optimizer", "graph optimisation", cure, workaround)


def _blamed(
    finding: Finding, cause: Cause, culprit: str, cure: str, workaround: str
) -> list[Finding]:
    blame = Finding(cause=cause, summary=f"{culprit} causes that; {cure}", workaround=workaround)
    if finding.cause in _SYMPTOMS:
        return [finding, blame]
    # The refusal is about a graph that the culprit made, so its own cause would mislead.
    summary = f"{culprit} breaks it ({finding.summary}); {cure}"
    return [replace(blame, op=finding.op, summary=summary)]


def placement_of(answer: Answer, provider: str) -> Placement | None:
    if not answer.placed:
        return None
    nodes = [(owner, op) for owner, op in answer.placed if not op.startswith("Memcpy")]
    fell_back = [op for owner, op in nodes if owner != provider]
    taken = len(nodes) - len(fell_back)
    return Placement(taken=taken, total=len(nodes), fell_back=tuple(sorted(set(fell_back))))


def provider_findings(
    finding: Finding, subject: Subject, environment: Environment, judge: Judge, prober: Prober
) -> list[Finding]:
    """Empty unless the same build is free of the fault on the CPU."""
    if environment.provider == CPU or finding.cause in HEADER_CAUSES:
        return []
    is_difference = finding.cause == "output_differs"
    on_cpu = prober.ask_one(replace(environment, provider=CPU), judge.trial(subject))
    if not judge.is_cure(on_cpu, of_difference=is_difference):
        return []
    workaround = f"To stay on this release, use {CPU}."
    return _blamed(finding, "provider", environment.provider, "it works on the CPU", workaround)


def idle_provider_finding(placement: Placement, provider: str) -> Finding:
    return Finding(
        cause="provider",
        op=placement.fell_back[0] if len(placement.fell_back) == 1 else None,
        summary=f"{provider} took none of {count(placement.total, 'node')}; all ran on the CPU",
        workaround="Use the CPU package, or export with operators that the provider has.",
    )
