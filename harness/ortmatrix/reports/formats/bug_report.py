"""A bug report to paste, under the headings of onnxruntime's issue form."""

import re
from pathlib import Path

from ortmatrix.reports.formats.markdown_text import code, code_block, escaped, paragraph
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.reports.sentences.rows import result_of
from ortmatrix.reports.sentences.targets import how_it_fails
from ortmatrix.reports.tools.explain import holdings_text, releases_text
from ortmatrix.reports.tools.results import Explanation
from ortmatrix.tools.explain.result import BugReport, Explained
from ortmatrix.wording import listing

FIRST_LINE = "<!-- Written by `ortmatrix explain`. Read it before you post it. -->"
_MOST_LINES_PRINTED = 25
_SOURCE = re.compile(r" {4}\S|\s+[~^]+$")


def render_bug_report(explanation: Explanation, found: Explained) -> str:
    assert found.bug_report
    report, row = found.bug_report, result_of(found.judgement.runtimes[0])
    host, made = found.evidence.measurement.host, report.reproducer
    files = (Path(path).name for path in (made.model, made.inputs, made.expected) if path)
    summaries = [one.summary for one in explanation.findings]
    summaries = summaries or [f"When {one.when}: {one.summary}" for one in explanation.cautions]
    system = {
        "Platform": "Linux (emulated)" if row.emulated else host.os,
        "OS Version": f"{host.os} {host.release}",
        "ONNX Runtime Installation": "Released Package" if row.is_a_release else "Other / Unknown",
        "ONNX Runtime Version or Commit ID": f"{row.package} {row.version}",
        "ONNX Runtime API": f"Python {row.python}, NumPy {row.numpy}"
        if row.python
        else "JavaScript",
        "Architecture": f"ARM64 ({row.cpu})" if row.cpu else f"{host.arch} ({host.cpu})",
        "Execution Provider": row.provider,
    }
    # Those sentences quote values of the user's own samples.
    is_private = (
        found.evidence.measurement.inputs and not found.evidence.measurement.inputs.generated
    )
    blocks = [
        FIRST_LINE,
        "### Describe the issue",
        paragraph(escaped(_title(explanation, row))),
        *(() if is_private else (paragraph(escaped(text)) for text in summaries)),
        paragraph(releases_text(explanation)),
        *_expected_and_actual(report, explanation),
        "### To reproduce",
        paragraph(f"Attached: {', '.join(map(code, files))}. {holdings_text(made)}"),
        code_block(*report.code.splitlines()) if report.code else "",
        *(f"### {heading}\n\n{escaped(text)}" for heading, text in system.items()),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _title(explanation: Explanation, row: RuntimeResult) -> str:
    ops = listing(dict.fromkeys(one.op for one in explanation.findings if one.op))
    model = f"A model with {ops}" if ops else "The attached model"
    how = how_it_fails(row) if row.fails else "goes wrong for the attached inputs"
    return f"{model} {how} on {row.package} {row.version}."


def _expected_and_actual(report: BugReport, explanation: Explanation) -> list[str]:
    if not report.code:
        return []
    expected = "The script ends with no error."
    if report.reproducer.expected:
        source = plain_name(explanation.baseline or "")
        expected = f"The outputs in {Path(report.reproducer.expected).name}, from {source}."
    # A traceback's frames hold the paths of this machine.
    lines = [
        line
        for line in report.printed.splitlines()
        if not line.startswith(("  File ", "Traceback")) and not _SOURCE.match(line)
    ]
    if report.exit_code < 0:
        lines.append(f"(The process dies with signal {-report.exit_code}.)")
    actual = code_block(*lines[:_MOST_LINES_PRINTED])
    return [paragraph(f"**Expected:** {escaped(expected)}"), "**Actual:**", actual]
