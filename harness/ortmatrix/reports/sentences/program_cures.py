"""What was tried on a program that fails, and what made it pass."""

from collections.abc import Sequence
from dataclasses import replace

from ortmatrix.evidence.program_run import ProgramCure, ProgramRun
from ortmatrix.evidence.session import session_of
from ortmatrix.reports.matrix.row import Finding, RuntimeResult
from ortmatrix.reports.sentences.findings import advice_for
from ortmatrix.wording import listing


def with_cures(row: RuntimeResult, run: ProgramRun) -> RuntimeResult:
    """Offer the cures with which the whole program passed, and none that only a call did."""
    if not row.fails or not row.findings:
        return row
    main, passing = row.main_finding, [cure for cure in run.cures or () if cure.passes]
    offers = [_offer(cure, row) for cure in passing]
    cured = replace(
        _without_cure(main),
        session={key: value for cure in passing for key, value in cure.settings.items()},
        copies={name: path for cure in passing for name, path in cure.copies.items()},
    )
    if offers:
        how = "either change" if offers[1:] else "that change"
        text = f"To keep this release, {', or '.join(offers)}. The program passes with {how}."
        cured = replace(cured, workaround=text)
    elif run.cures is not None and row.first:
        cured = replace(cured, workaround=f"{cured.workaround} {_none_found(run.cures)}".strip())
    findings = (cured if one is main else _without_cure(one) for one in row.findings)
    return replace(row, findings=tuple(findings))


def _without_cure(finding: Finding) -> Finding:
    if finding.session or finding.cause == "provider":
        return replace(finding, session={}, workaround="")
    return finding


def _offer(cure: ProgramCure, row: RuntimeResult) -> str:
    if cure.copies:
        return "use " + listing(f"{path} in place of {name}" for name, path in cure.copies.items())
    return advice_for(cure.settings, row.deployment.package)


def _none_found(cures: Sequence[ProgramCure]) -> str:
    options = [str(session_of(one.settings)) or "the CPU" for one in cures if not one.copies]
    by_option = "no session option helps at that call"
    if options:
        by_option = f"the program still fails with {' and with '.join(options)}"
    by_copy = "`ortmatrix fix` has no copy that helps"
    if any(one.copies for one in cures):
        by_copy = "it fails with a copy from `ortmatrix fix`"
    return f"No cure was found for this release: {by_option}, and {by_copy}."
