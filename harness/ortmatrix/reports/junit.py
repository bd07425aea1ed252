"""JUnit XML: a suite for each model, with a case for each runtime and target."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ortmatrix.reports import stories
from ortmatrix.results.matrix import Matrix, RuntimeResult
from ortmatrix.wording import printable

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(matrices: Sequence[Matrix]) -> str:
    root = Element("testsuites", name="ortmatrix")
    root.extend(map(_suite, matrices))
    for element in (root, *root):
        for name, tag in _COUNTS.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    indent(root)
    # Characters beyond ASCII become references, so the console's encoding cannot spoil the XML.
    body: bytes = tostring(root, "us-ascii")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body.decode()}'


def _suite(matrix: Matrix) -> Element:
    name = matrix.model.name
    suite = Element("testsuite", name=printable(matrix.model.path or name))
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="supported", value=printable(matrix.supported or ""))
    for series in stories.series_in(matrix):
        for row in series.rows:
            details = [f"{finding.summary} {finding.remedy}" for finding in row.findings]
            message = f"{row.verdict}: {row.reason}" if row.reason else row.verdict
            _case(suite, f"{name}.{series.title}", row.id, _result(row, matrix), message, details)
    for target in matrix.targets:
        result = {"met": None, "not_met": "failure", "unknown": "error"}[target.status]
        message = f"{stories.STATUS_WORDS[target.status]}: {stories.target_text(target)}"
        _case(suite, f"{name}.targets", target.name, result, message, [])
    return suite


def _result(row: RuntimeResult, matrix: Matrix) -> str | None:
    """Where there are targets, a runtime that none of them needs cannot turn the job red."""
    is_needed = any(row.id in target.needs and not target.met for target in matrix.targets)
    if row.works:
        return None
    if row.fails:
        return "failure" if is_needed or not matrix.targets else "skipped"
    return "error" if is_needed or matrix.exit_code == 3 else "skipped"


def _case(
    suite: Element, group: str, name: str, result: str | None, message: str, details: list[str]
) -> None:
    case = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
    if result:
        body = SubElement(case, result, message=printable(message))
        body.text = "\n".join(map(printable, details))
    else:
        SubElement(case, "system-out").text = printable(message)
