"""The answers of `explain` and `fix` for the terminal."""

from ortmatrix.evidence.model_facts import ModelFacts
from ortmatrix.reports.formats.layout import labelled, paint, to_copy, wrapped
from ortmatrix.reports.formats.terminal import next_line
from ortmatrix.reports.outline.next_step import NextStep
from ortmatrix.reports.outline.phrases import with_axes_named
from ortmatrix.reports.sentences.notes import plain_name
from ortmatrix.reports.tools.results import Explanation, Repair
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
    if explanation.experiments:
        lines.append(labelled("Found by", count(explanation.experiments, "experiment")))
    if made := explanation.reproducer:
        holds = "holds some of" if made.holds_weights else "holds none of"
        lines.append(to_copy("Wrote", made.model))
        about = f"{count(made.nodes, 'node')}, seen to fail the same way. It {holds} your weights."
        lines.append(labelled("", about))
        lines += [to_copy("Inputs", made.inputs)] if made.inputs else []
        step = NextStep("See the small model fail:", made.command)
    lines.append(next_line(step))
    return "\n".join(lines)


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
    return "\n".join([*lines, labelled("Next", repair.remedy)])
