"""A scan, with the further steps that its report folder needs."""

from ortmatrix.collect.from_model import Scan, scan_model_file
from ortmatrix.collect.measure.hand_over import sweep_for_hand_over
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.samples.data_files import write_samples
from ortmatrix.collect.stored import Collected
from ortmatrix.evidence.deployment import CPU
from ortmatrix.runtimes.environments import Environments


def collect_for_folder(
    prepared: PreparedModel, plan: Plan, environments: Environments
) -> tuple[Collected, bool]:
    """Return what was collected, and whether a later scan would give the same."""
    scan = scan_model_file(prepared, plan, environments)
    scanned = [test.environment for test in scan.collector.tests.values() if test.environment]
    hand_over = sweep_for_hand_over(scan.measurer, scanned, environments)
    collected = Collected(
        evidence=scan.evidence,
        criteria=scan.collector.criteria,
        hand_over=hand_over,
        saved_inputs=_saved_inputs(scan),
        model_key=prepared.model.key,
        runtime_files=tuple(
            file for build in prepared.prober.ledger.builds for file in build.files
        ),
    )
    return collected, hand_over is not None and _is_repeatable(scan)


def _saved_inputs(scan: Scan) -> str | None:
    inputs, baseline = scan.evidence.measurement.inputs, scan.measurer.baseline
    if not (inputs and baseline):
        return None
    path = scan.prepared.prober.workspace.new_path(f".{inputs.file}")
    write_samples([sample.values for sample in baseline.ordinary], path)
    return str(path)


def _is_repeatable(scan: Scan) -> bool:
    # A provider's device and driver can change with no file of ours changing.
    are_lasting = all(not one.obstacle and one.provider == CPU for one in scan.evidence.runtimes)
    is_timed, is_host_bound = scan.prepared.options.bench, scan.prepared.prober.ledger.host_bound
    was_limited = scan.collector.declined or scan.collector.candidates.were_limited
    return are_lasting and not (was_limited or is_timed or is_host_bound)
