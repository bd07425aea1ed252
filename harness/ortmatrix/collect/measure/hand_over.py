"""The facts of the hand-over report: one model on one runtime."""

from collections.abc import Sequence
from contextlib import suppress

from onnx import AttributeProto, ModelProto, checker

from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.collect.measure.sweep import HAND_OVER_MAX_OPSET, Sweeper
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.deployment import CPU
from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.hand_over import CheckerGap, ExportReport, HandOver, opset_range
from ortmatrix.evidence.model_run import RefusedOpset, Sweep
from ortmatrix.model.checking import write_checkable
from ortmatrix.model.facts import node_types
from ortmatrix.model.graph import initializer_names, opsets_of, set_opset, text_of
from ortmatrix.model.model import Model
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.probing.model_file import original_file
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Trial
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.workspace.workspace import Workspace

_PLAIN = (AttributeProto.INT, AttributeProto.INTS, AttributeProto.FLOAT, AttributeProto.STRING)


def runtime_inputs(answer: Answer) -> tuple[str, ...] | None:
    return tuple(port.name for port in answer.takes) if answer.load.ok else None


def sweep_for_hand_over(
    measurer: Measurer, scanned: Sequence[Environment], environments: Environments
) -> HandOver | None:
    """Load and sweep the model on the primary runtime. None if that cannot be measured."""
    model, prober = measurer.model, measurer.prober
    with suppress(UnavailableError):
        environment, trial = environments.prepare(PRIMARY), Trial(model=original_file(model))
        prober.ledger.builds.add(environment.build)
        if twin := next((one for one in scanned if _is_twin(one, environment)), None):
            environment, trial = twin, measurer.trial(original_file(model), twin)
        own, sweep = prober.ask(environment, trial), None
        if not model.is_ort_format:
            with prober.workspace.progress.if_slow(f"{model.path.name}: writing the reports"):
                sweep = Sweeper(model, prober).sweep(
                    environment,
                    ir_version=model.proto.ir_version,
                    max_opset=HAND_OVER_MAX_OPSET,
                    own=own.load,
                    lanes=prober.jobs,
                )
        return hand_over(model, environment, own, sweep, prober.workspace)
    return None


def _is_twin(one: Environment, primary: Environment) -> bool:
    """Whether it is the same wheel on the same Python and NumPy, and so has the same answers."""
    deployment = one.deployment
    return (
        one.build.identity == primary.build.identity
        and (deployment.provider == CPU and not deployment.session)
        and (not deployment.interpreter or one.launcher == primary.launcher)
    )


def hand_over(
    model: Model, environment: Environment, own: Answer, sweep: Sweep | None, workspace: Workspace
) -> HandOver:
    proto, opsets = model.proto, opset_range(sweep)
    gap = _checker_gap(model, sweep, workspace) if sweep else None
    report = ExportReport(
        model=model.path.name,
        ir_version=None if model.is_ort_format else proto.ir_version,
        producer_name=text_of(proto.producer_name),
        opset=model.opsets.get(""),
        nodes=node_types(proto.graph),
        initializers=tuple(sorted(map(text_of, initializer_names(proto.graph)))),
        runtime_inputs=runtime_inputs(own),
        min_ok_opset=opsets.min_ok,
        max_ok_opset=opsets.max_ok,
        checker_ok_runtime_error=CheckerGap(opset=gap.opset) if gap else None,
    )
    return HandOver(
        runtime=f"{environment.build.package} {environment.build.version}",
        report=report,
        opsets=opsets,
        load_problem="" if own.load.ok else gist(own.load.message),
        gap_symptom=gap.symptom if gap else None,
    )


def _checker_gap(model: Model, sweep: Sweep, workspace: Workspace) -> RefusedOpset | None:
    """Find a stamp that the runtime refused and that the checker passes."""
    refused = [refusal for refusal in sweep.refusals if refusal.status == "error"]
    if not sweep.ok:
        own = model.opsets.get("", 0)
        candidates = sorted(refused, key=lambda refusal: abs(refusal.opset - own))
    else:
        candidates = [refusal for refusal in reversed(refused) if refusal.opset < min(sweep.ok)]
        candidates += [refusal for refusal in refused if refusal.opset > max(sweep.ok)]
    path = write_checkable(model.proto, workspace)
    stamp = ModelProto.FromString(path.read_bytes())
    if "" not in model.opsets:
        stamp.opset_import.add(domain="")
    context = checker.C.CheckerContext()
    context.ir_version = stamp.ir_version
    # A subgraph needs its scope, and a tensor its file.
    kinds = {
        (node.op_type, len(node.input), *(attribute.name for attribute in node.attribute)): node
        for node in stamp.graph.node
        if not node.domain and all(attribute.type in _PLAIN for attribute in node.attribute)
    }
    for refusal in candidates:
        set_opset(stamp, "", refusal.opset, in_functions=False)
        context.opset_imports = opsets_of(stamp)
        try:
            for node in kinds.values():  # Most stamps fail on one of these, far more quickly.
                checker.check_node(node, context)
            path.write_bytes(stamp.SerializeToString())
            checker.check_model(path)
        except (checker.ValidationError, ValueError, RuntimeError):
            continue
        return refusal
    return None
