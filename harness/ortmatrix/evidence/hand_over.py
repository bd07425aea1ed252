"""The facts of the hand-over files: one model on one runtime."""

from dataclasses import dataclass

from ortmatrix.evidence.model_run import Sweep
from ortmatrix.evidence.symptom import Symptom


@dataclass(frozen=True, kw_only=True)
class CheckerGap:
    opset: int
    checker: str = "ok"
    load: str = "error"


@dataclass(frozen=True, kw_only=True)
class ExportReport:
    """The keys of `export_report.json`."""

    model: str
    ir_version: int | None
    producer_name: str
    opset: int | None
    nodes: tuple[str, ...]
    initializers: tuple[str, ...]
    runtime_inputs: tuple[str, ...] | None
    min_ok_opset: int | None
    max_ok_opset: int | None
    checker_ok_runtime_error: CheckerGap | None


@dataclass(frozen=True, kw_only=True)
class OpsetRange:
    """The keys of `opset_range.json`."""

    min_ok: int | None
    max_ok: int | None
    ok: tuple[int, ...]
    failed: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class HandOver:
    runtime: str
    report: ExportReport
    opsets: OpsetRange
    # The runtime's message, if the model does not load.
    load_problem: str
    # Why it refuses the opset that the checker passes.
    gap_symptom: Symptom | None


def opset_range(sweep: Sweep | None) -> OpsetRange:
    ok = sweep.ok if sweep else ()
    failed = tuple(refusal.opset for refusal in sweep.refusals) if sweep else ()
    lowest, highest = min(ok, default=None), max(ok, default=None)
    return OpsetRange(min_ok=lowest, max_ok=highest, ok=ok, failed=failed)
