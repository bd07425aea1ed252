"""JUnit XML: a suite for each model, with a case for each runtime and target."""

from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ortmatrix.errors import OrtmatrixError
from ortmatrix.judge.gate.needs import needed_rows, status_of
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.privacy import for_others
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.outline import phrases
from ortmatrix.reports.outline.series import series_in
from ortmatrix.wording import printable

_RESULTS = {"met": None, "not_met": "failure", "unknown": "error"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(matrices: Sequence[Matrix], unusable: Mapping[str, OrtmatrixError]) -> str:
    root = Element("testsuites", name="ortmatrix")
    root.extend(_suite(for_others(one) if one.command else one) for one in matrices)
    for model, error in unusable.items():
        suite = SubElement(root, "testsuite", name=printable(model))
        _case(suite, model, "can be scanned", "error", error.problem, [error.remedy])
    for element in (root, *root):
        for name, tag in _COUNTS.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # JUnit's schema has it only on a suite.
    indent(root)
    # Characters beyond ASCII become references, so the console's encoding cannot spoil the XML.
    body: bytes = tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}'


def _suite(matrix: Matrix) -> Element:
    name = matrix.model.name
    suite = Element("testsuite", name=printable(matrix.model.path or name))
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="supported", value=printable(matrix.supported or ""))
    for series in series_in(matrix):
        for row in series.rows:
            details = [f"{finding.summary} {finding.remedy}" for finding in row.findings]
            details += [f"Caution, when {one.when}: {one.summary}" for one in row.cautions]
            message = f"{row.verdict}: {row.reason}" if row.reason else row.verdict
            message += f" (accepted: {row.accepted})" if row.accepted else ""
            _case(suite, f"{name}.{series.title}", row.id, _result(row, matrix), message, details)
    for target in matrix.targets:
        result = _RESULTS[target.status]
        message = f"{phrases.STATUS_WORDS[target.status]}: {phrases.target_text(target)}"
        _case(suite, f"{name}.targets", target.name, result, message, [])
    if matrix.strict:
        notes = [note for measurement in matrix.measurements for note in measurement.notes]
        _case(
            suite,
            f"{name}.strict",
            "--strict",
            _RESULTS[matrix.strict],
            phrases.STATUS_WORDS[matrix.strict],
            notes,
        )
    return suite


def _result(row: RuntimeResult, matrix: Matrix) -> str | None:
    """Return the JUnit result of a row.

    Where there are targets, a runtime that none of them needs cannot turn the job red.
    """
    status = status_of(row, matrix)
    if status == "met":
        return "skipped" if row.fails else None
    if row not in needed_rows(matrix, only_unmet=True):
        return "skipped" if not row.works else None
    return "failure" if status == "not_met" else "error" if matrix.exit_code else "skipped"


def _case(
    suite: Element, group: str, name: str, result: str | None, message: str, details: list[str]
) -> None:
    case = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
    if result:
        body = SubElement(case, result, message=printable(message))
        body.text = "\n".join(map(printable, details))
    else:
        SubElement(case, "system-out").text = "\n".join(map(printable, [message, *details]))
