"""What was not tested, in words."""

from collections.abc import Iterator

from ortmatrix.evidence.evidence import Sampling
from ortmatrix.evidence.model_run import Gap
from ortmatrix.evidence.runtime import fields_of
from ortmatrix.reports.matrix.row import GapResult
from ortmatrix.reports.sentences.reasons import not_compared_text
from ortmatrix.wording import count, listing, shapes_text, statement

# By kind and case. {0} and {1} are the gap's names.
_GAPS = {
    ("baseline_crashed", "edge"): "The baseline crashed when {0}, so no outputs were compared for "
    "that case.",
    ("baseline_crashed", "ordinary"): "The baseline crashed on sample {sample} ({0}), so no "
    "outputs were compared for that case.",
    ("baseline_crashed", "backup"): "The baseline crashed on sample {sample} ({0}), so {1} gave "
    "its outputs.",
    ("unreached", "then_branch"): "No sample ran the branch that the If node '{0}' takes when its "
    "condition is true.",
    ("unreached", "else_branch"): "No sample ran the branch that the If node '{0}' takes when its "
    "condition is false.",
    ("unreached", "body"): "No sample ran the body of the Loop node '{0}'.",
    ("unreached", "selection"): "No sample ran the nodes after {1} '{0}' with data: it never "
    "selected anything.",
    ("unreached", "threshold"): "No sample is longer than {0}, the {1} of {2}.",
    ("unreached", "zeros"): "The baseline gives only zeros for '{0}', and so do the runtimes that "
    "agree with it. The model may overflow on these inputs.",
    ("unreached", "unknown"): "Which branches the samples reach could not be measured.",
    ("constant_input", "value"): "Input '{0}' was {1} in every sample.",
    ("constant_input", "tensor"): "Input '{0}' was the same in every sample.",
    ("not_repeated", "random"): "The model is random, so a fault that shows only on a second run "
    "would be missed. To test that, scan an export without its random operators.",
    ("not_repeated", "one_core"): "With one core, a race between threads cannot show. Scan on two "
    "or more.",
    ("not_repeated", "program"): "The program makes other calls each time it runs, so only each "
    "call's outputs and the exit code were compared. Fix its random seeds to have its path "
    "compared too.",
    ("not_repeated", "made_anew"): "The program makes {0} itself, and it is another file in each "
    "run. So each file was compared with the baseline's release on that same file. To compare the "
    "files with each other too, assert on the program's result.",
    ("not_repeated", "runs_once"): "The program fails when it runs again on the baseline, so its "
    "sequence of calls was not compared.",
    ("unreached", "calls"): "The baseline's run made calls to {0} that this run did not make.",
    ("unreached", "first_run_only"): "ortmatrix runs the program several times, and some calls "
    "to {0} happened only the first time. If your program keeps a cache, clear it as it starts.",
    ("unseen", ""): "The program starts a Python that ortmatrix cannot see into. Leave out -I and "
    "-E there, and pass PYTHONPATH and ORTMATRIX_PROGRAM on to it.",
    ("engine_only", ""): "A separate process ran your models on this runtime, while your code used "
    "the onnxruntime that you have installed. Your code is tested too only on the CPU provider, "
    "with a release that has a wheel for your Python and machine.",
    ("unavailable", ""): "The run could not be measured to its end.",
}


def gap_result(gap: Gap) -> GapResult:
    what = _gap_text(gap)
    return GapResult(**fields_of(gap, Gap), what=f"{gap.model}: {what}" if gap.model else what)


def _gap_text(gap: Gap) -> str:
    if gap.kind == "not_compared":
        return statement(not_compared_text(gap.names, gap.case))
    if gap.kind == "out_of_time":
        cut = zip(map(int, gap.names), ("sample", "edge sample"), strict=True)
        return f"The time limit cut {' and '.join(count(n, noun) for n, noun in cut if n)}."
    return _GAPS[gap.kind, gap.case].format(*gap.names, sample=gap.sample)


def left_out_texts(sampling: Sampling) -> Iterator[str]:
    """Name the samples that the model itself does not take."""
    for dropped in sampling.dropped:
        cause = f"fails with the error '{dropped.message}'" if dropped.message else "gives NaN"
        which = "some input values"
        if dropped.shapes is not None:
            which = f"inputs of the shapes {shapes_text(dropped.shapes)}"
        yield (
            f"{count(dropped.count, 'generated sample')} had to be dropped, because the "
            f"model itself does not take {which}: even the baseline {cause}."
        )
    if sampling.refused_edges:
        yield f"The baseline itself refuses inputs where {listing(sampling.refused_edges, 30)}."
