"""A scan with all that its report folder needs: the hand-over facts and the saved inputs."""

from contextlib import suppress

from ortmatrix.errors import UnavailableError
from ortmatrix.outputs.data_files import save_samples
from ortmatrix.probing.protocol import Trial
from ortmatrix.probing.subject import as_shipped
from ortmatrix.results.answers import HandOver
from ortmatrix.results.matrix import CPU
from ortmatrix.runtimes.environments import Environments
from ortmatrix.runtimes.selectors import PRIMARY
from ortmatrix.scan.case import Case
from ortmatrix.scan.hand_over import hand_over
from ortmatrix.scan.plan import Plan
from ortmatrix.scan.replay import Finished
from ortmatrix.scan.steps import Scan, run_scan
from ortmatrix.scan.sweep import HAND_OVER_MAX_OPSET, Sweeper


def finished_scan(case: Case, plan: Plan, environments: Environments, command: str) -> Finished:
    scan = run_scan(case, plan, environments, command)
    facts = _primary_hand_over(scan, environments)
    inputs, baseline, saved = scan.matrix.measurements[0].inputs, scan.judge.baseline, None
    if inputs and baseline:
        saved = environments.workspace.new_path(f".{inputs.file}")
        save_samples(baseline.inputs.bundle, saved)
    # A provider's device and driver can change with no file of ours changing.
    are_lasting = all(
        r.verdict != "unavailable" and r.provider == CPU for r in scan.matrix.runtimes
    )
    return Finished(
        matrix=scan.matrix,
        hand_over=facts,
        saved_inputs=str(saved) if saved else None,
        sources=case.sources,
        runtime_files=tuple(file for build in case.prober.builds_asked for file in build.files),
        is_repeatable=are_lasting and facts is not None and case.prober.is_repeatable,
    )


def _primary_hand_over(scan: Scan, environments: Environments) -> HandOver | None:
    """None if the primary runtime cannot be measured."""
    model, prober = scan.case.model, scan.case.prober
    with suppress(UnavailableError):
        environment = environments.prepare(PRIMARY)
        prober.builds_asked.add(environment.build)
        trial = Trial(subject=as_shipped(model))
        # The same wheel on the same Python and NumPy has given these answers already.
        for twin in scan.environments.values():
            is_same = twin.build.digest == environment.build.digest and twin.provider == CPU
            if is_same and (not twin.is_borrowed or twin.command == environment.command):
                environment, trial = twin, scan.judge.trial(as_shipped(model))
                break
        own, sweep = prober.ask_one(environment, trial), None
        if not model.is_ort_format:
            sweep = Sweeper(model, prober).sweep(
                environment,
                ir_version=model.proto.ir_version,
                max_opset=HAND_OVER_MAX_OPSET,
                own=own.load,
                lanes=prober.jobs,
            )
        return hand_over(model, environment, own, sweep, prober.workspace)
    return None
