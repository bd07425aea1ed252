"""The answers of `explain` and `fix` for the terminal."""

from collections.abc import Iterator

from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.reports.formats.layout import labelled, paint, to_copy, wrapped
from ortmatrix.reports.formats.terminal import next_lines
from ortmatrix.reports.outline.next_step import NextStep
from ortmatrix.reports.outline.phrases import with_axes_named
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.reports.tools.explain import holdings_text, releases_text
from ortmatrix.reports.tools.results import Explanation, Repair
from ortmatrix.tools.explain.result import Reproducer
from ortmatrix.wording import VERDICT_WORDS, count, listing


def render_explanation(model: ModelFacts, explanation: Explanation, step: NextStep) -> str:
    verdict = VERDICT_WORDS[explanation.verdict]
    title = wrapped(f"{model.name} on {explanation.runtime}: {verdict}")
    lines = [paint("\n".join(title), "title"), ""]
    for number, finding in enumerate(explanation.findings, 1):
        lines += wrapped(f"{number}. {finding.cause}" + (f": {finding.op}" if finding.op else ""))
        lines += wrapped(finding.summary, indent="   ")
        lines += wrapped(f"Nodes: {listing(finding.nodes)}", indent="   ") if finding.nodes else []
        lines.append("")
    if not explanation.findings:
        opening = (
            "Nothing stands in the way" if explanation.verdict == "ok" else "No fault was found"
        )
        remark = f" ({explanation.reason})" if explanation.reason else ""
        lines += [*wrapped(f"{opening}{remark}."), ""]
    # A remedy with a workaround says all that the others do.
    advised = [finding for finding in explanation.findings if finding.workaround]
    remedies = dict.fromkeys(finding.remedy for finding in advised or explanation.findings)
    lines += [labelled("Remedy", remedy) for remedy in remedies]
    cautions = (f"When {caution.when}: {caution.summary}" for caution in explanation.cautions)
    lines += [labelled("Caution", with_axes_named(text, model)) for text in cautions]
    if explanation.baseline:
        lines.append(labelled("Baseline", plain_name(explanation.baseline)))
    lines += [labelled("Note", with_axes_named(note, model)) for note in explanation.notes]
    if made := explanation.reproducer:
        lines += _reproducer(made, explanation)
    return "\n".join([*lines, *next_lines(step)]).rstrip()


def _reproducer(made: Reproducer, explanation: Explanation) -> Iterator[str]:
    if releases := releases_text(explanation):
        yield labelled("Releases", releases)
    files = filter(None, (made.model, made.inputs, made.expected, made.script, made.report))
    yield labelled("Wrote", ", ".join(files))
    yield labelled("", f"The model has {count(made.nodes, 'node')}. {holdings_text(made)}")
    yield labelled("", f"To report it to onnxruntime, paste {made.report} and attach the rest.")


def render_repair(model: ModelFacts, repair: Repair) -> str:
    lines = [paint("\n".join(wrapped(repair.summary)), "bad" if repair.exit_code else "good"), ""]
    lines += [labelled("Tried" if repair.exit_code else "Step", step) for step in repair.steps]
    lines += [labelled("Remains", with_axes_named(text, model)) for text in repair.remaining]
    lines += [labelled("Verified", ", ".join(repair.verified_on))] if repair.verified_on else []
    lines += [labelled("Note", with_axes_named(note, model)) for note in repair.notes]
    lines += [to_copy("Wrote", repair.out)] if repair.out else []
    if repair.rejected:
        lines += [
            to_copy("Rejected", repair.rejected),
            labelled("", "Kept to look into, not to ship."),
        ]
    return "\n".join([*lines, labelled("Remedy" if repair.exit_code else "Then", repair.remedy)])
