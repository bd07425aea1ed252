"""What a new model loses and gains against an old one, in words."""

from ortmatrix.evidence.gist import gist
from ortmatrix.judge.gate.losses import Kind, RowChange, left_open, lost_targets, row_changes
from ortmatrix.judge.gate.needs import why_unmet
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.matrix.row import RuntimeResult
from ortmatrix.reports.sentences.reasons import differences_in, reason_text
from ortmatrix.reports.sentences.targets import unmet_text
from ortmatrix.reports.tools.model_changes import blamed_change, changes
from ortmatrix.reports.tools.results import ModelDiff
from ortmatrix.tools.diff import OutputChange
from ortmatrix.wording import count, listing

_OBSTACLES = {
    "stored": "that takes both model files",
    "other_inputs": "they take different inputs",
    "never_ran": "it takes a run of each",
}


def diff_of(before: Matrix, after: Matrix, outputs: OutputChange) -> ModelDiff:
    every = list(row_changes(before, after))
    lost = [change for change in every if change.kind == "lost"]
    compared = outputs.judgement if outputs.was_compared else None

    def ids(kind: Kind) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.row.id for change in every if change.kind == kind))

    def why(change: RowChange[RuntimeResult]) -> str:
        blamed = blamed_change(change.row, before.model, after.model) if change in lost else ""
        return "; ".join(filter(None, (blamed, change_text(change, before, after))))

    return ModelDiff(
        lost=ids("lost"),
        gained=ids("gained"),
        not_compared=ids("not_compared"),
        changes=changes(before.model, after.model),
        outputs=tuple(one for one in differences_in(compared) if one.is_fault)
        if compared
        else None,
        unchanged=ids("kept"),
        reasons={change.row.id: why(change) for change in (*every, *lost) if why(change)},
        lost_targets=tuple(target.name for target in lost_targets(before, after, lost)),
        notes=(_on_outputs(outputs),),
        metrics=compared.metrics if compared else {},
        outputs_gone=outputs.gone if compared else (),
        unmeasured=tuple(dict.fromkeys(left_open(every, after))),
    )


def change_text(change: RowChange[RuntimeResult], old: Matrix, new: Matrix) -> str:
    """Say why a runtime is lost, kept or not compared."""
    row = change.row
    match change.why:
        case "unlike":
            return f"the two were measured with unlike {listing(change.unlike)}"
        case "stopped_running":
            return "it takes the same inputs, and runs on none that was tried"
        case "only_new" | "only_old":
            side = "old" if change.why == "only_new" else "new"
            return f"it was not measured with the {side} model"
        case "old_row" if change.was:
            return f"with the old model, it {unmet_text(change.was, old)}"
    if change.kind == "not_compared":
        why = unmet_text(row, new) if why_unmet(row, new) else f"is unverified: {row.reason}"
        return f"with the new model, it {why}"
    if change.kind == "kept" and row.fails:
        return f"accepted: {row.accepted}" if row.accepted else "both fail there"
    return unmet_text(row, new) if change.kind == "lost" else ""


def _on_outputs(outputs: OutputChange) -> str:
    found, rules = outputs.judgement, outputs.rules
    if not (found and rules and outputs.was_compared):
        if found is None:
            why = _OBSTACLES[str(outputs.obstacle)]
        elif not found.run.ok:
            why = f"the new one refuses the old one's: {gist(found.run.message)}"
        else:
            why = reason_text(found)
        return f"The two models' outputs were not compared: {why}."
    judged = f"at tolerance {rules.other.tolerance:g}"
    if rules.limits:
        judged = "by the limits where they fit"
    how = f"on {count(len(found.ordinary), 'sample')}, {judged}"
    if outputs.gone or outputs.added:
        how = f"where both have them, {how}"
    verb = "differ from" if found.wrong_outputs else "agree with"
    return f"The new model's outputs {verb} the old one's, {how}."
