"""The three hand-over files. Existing readers match on the four Korean headings."""

from collections import Counter

from ortmatrix.evidence.hand_over import HandOver
from ortmatrix.reports.formats.markdown_text import escaped, paragraph
from ortmatrix.reports.matrix.storage import to_json
from ortmatrix.reports.sentences.symptoms import symptom_text
from ortmatrix.wording import count, listing, spans

HAND_OVER_FILES = ("opset_range.json", "export_report.json", "export_report.md")


def render_hand_over(facts: HandOver) -> dict[str, str]:
    sections = {
        "무엇을 내보냈나": f"What was exported: {_exported(facts)}",
        "판이 굳는 자리": f"Where the versions are fixed: {_versions(facts)}",
        "검사기가 못 잡는 것": f"What the checker does not catch: {_checker_gap(facts)}",
        "다음 사람에게 넘길 것": f"What to hand to the next person: {_to_hand_over(facts)}",
    }
    blocks = [f"# Export report: {escaped(facts.report.model)}"]
    for heading, text in sections.items():
        blocks += [f"## {heading}", paragraph(escaped(text))]
    contents = (
        to_json(facts.opsets, indent=2),
        to_json(facts.report, indent=2),
        "\n\n".join(blocks),
    )
    return dict(zip(HAND_OVER_FILES, contents, strict=True))


def _exported(facts: HandOver) -> str:
    report = facts.report
    if report.ir_version is None:
        return f"{report.model}, in onnxruntime's own .ort format, which has no ONNX header."
    operators = listing((f"{op} x{n}" for op, n in Counter(report.nodes).most_common()), 12)
    return (
        f"{report.model}, made by {report.producer_name or 'an unnamed producer'}. It has "
        f"{count(len(report.nodes), 'node')} ({operators or 'none'}) and "
        f"{count(len(report.initializers), 'initializer')}."
    )


def _versions(facts: HandOver) -> str:
    report, opsets = facts.report, facts.opsets
    if report.ir_version is None:
        return "inside the .ort file, which cannot be stamped, so there is no opset range."
    opset = "no default opset" if report.opset is None else f"opset {report.opset}"
    header = f"in the file's header, written at export: IR {report.ir_version} and {opset}."
    if not opsets.ok:
        return f"{header} No opset stamp opens on {facts.runtime}, so there are no bounds."
    return (
        f"{header} On {facts.runtime}, the lowest opset stamp that opens is {opsets.min_ok} and "
        f"the highest is {opsets.max_ok} (all that open: {spans(opsets.ok)}). A stamp changes only "
        "the opset number and is not a conversion: the model can then compute something else."
    )


def _checker_gap(facts: HandOver) -> str:
    general = "whether a runtime has the opset and the kernels."
    if (gap := facts.report.checker_ok_runtime_error) and facts.gap_symptom:
        return (
            f"{general} Stamped as opset {gap.opset}, this model passes onnx.checker, and "
            f"{facts.runtime} refuses it: {symptom_text(facts.gap_symptom)}."
        )
    return f"{general} For this model, no stamp was found that it passes and the runtime refuses."


def _to_hand_over(facts: HandOver) -> str:
    inputs = facts.report.runtime_inputs
    if inputs is None:
        state = f"It does not open on {facts.runtime}: {facts.load_problem}."
    else:
        state = (
            f"It opens on {facts.runtime}, and needs these inputs: {listing(inputs, 20) or 'none'}."
        )
    return (
        "the model with any weight files, this report, export_report.json and opset_range.json. "
        f"{state} This covers loading on one runtime; ortmatrix scan runs it on the others."
    )
