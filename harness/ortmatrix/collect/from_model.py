"""A scan with the further steps that its report folder needs."""

from ortmatrix.collect.measure.hand_over import sweep_for_hand_over
from ortmatrix.collect.plan import Plan
from ortmatrix.collect.prepared_model import PreparedModel
from ortmatrix.collect.samples.data_files import write_samples
from ortmatrix.collect.steps import Scan, run_scan
from ortmatrix.collect.stored import ReportContents
from ortmatrix.evidence.deployment import CPU
from ortmatrix.runtimes.environments import Environments


def scan_for_report(
    prepared: PreparedModel, plan: Plan, environments: Environments, command: str
) -> tuple[ReportContents, bool]:
    """Return the folder's contents, and whether a later scan would give the same."""
    scan = run_scan(prepared, plan, environments, command)
    hand_over = sweep_for_hand_over(scan.measurer, scan.environments, environments)
    contents = ReportContents(
        matrix=scan.unconcluded,
        hand_over=hand_over,
        saved_inputs=_saved_inputs(scan),
        model_key=prepared.model.key,
        runtime_files=tuple(
            file for build in prepared.prober.ledger.builds for file in build.files
        ),
    )
    return contents, hand_over is not None and _is_repeatable(scan)


def _saved_inputs(scan: Scan) -> str | None:
    inputs, baseline = scan.unconcluded.measurements[0].inputs, scan.measurer.baseline
    if not (inputs and baseline):
        return None
    path = scan.prepared.prober.workspace.new_path(f".{inputs.file}")
    write_samples([sample.values for sample in baseline.ordinary], path)
    return str(path)


def _is_repeatable(scan: Scan) -> bool:
    # A provider's device and driver can change with no file of ours changing.
    rows = scan.unconcluded.runtimes
    are_lasting = all(row.verdict != "unavailable" and row.provider == CPU for row in rows)
    is_timed, is_host_bound = scan.prepared.options.bench, scan.prepared.prober.ledger.host_bound
    return are_lasting and scan.has_every_row and not (is_timed or is_host_bound)
