"""`diff`, once both sides have a matrix."""

from collections.abc import Mapping
from dataclasses import replace

from ortmatrix.collect.steps import Scan
from ortmatrix.judge.gate.losses import Kind, Shift, left_open, lost_targets, shifts
from ortmatrix.reports.formats.diff import shift_text
from ortmatrix.reports.matrix.conclusions import conclude
from ortmatrix.reports.matrix.matrix import Matrix
from ortmatrix.reports.sentences.model_changes import blamed_change, changes
from ortmatrix.reports.tool_results import ModelDiff
from ortmatrix.tools.diff.outputs import compare_outputs, not_compared


def matrix_of(side: Scan | Matrix) -> Matrix:
    return side if isinstance(side, Matrix) else side.unconcluded


def diff(old: Scan | Matrix, new: Scan | Matrix, newest: Mapping[str, str]) -> ModelDiff:
    """Find what the new model loses and gains. Both are judged for the targets of either."""
    before, after = matrix_of(old), matrix_of(new)
    targets = tuple({target.name: target for target in before.targets + after.targets}.values())
    before, after = (conclude(replace(one, targets=targets), newest) for one in (before, after))
    every = list(shifts(before, after))
    lost = [shift for shift in every if shift.kind == "lost"]
    outputs = not_compared("that takes both model files")
    if isinstance(old, Scan) and isinstance(new, Scan):
        outputs = compare_outputs(old, new)

    def ids(kind: Kind) -> tuple[str, ...]:
        return tuple(dict.fromkeys(shift.row.id for shift in every if shift.kind == kind))

    def why(shift: Shift) -> str:
        blamed = blamed_change(shift.row, before.model, after.model) if shift in lost else ""
        return "; ".join(filter(None, (blamed, shift_text(shift, before, after))))

    return ModelDiff(
        lost=ids("lost"),
        gained=ids("gained"),
        not_compared=ids("not_compared"),
        changes=changes(before.model, after.model),
        outputs=outputs.differences,
        unchanged=ids("kept"),
        reasons={shift.row.id: why(shift) for shift in (*every, *lost) if why(shift)},
        lost_targets=tuple(target.name for target in lost_targets(before, after, lost)),
        notes=(outputs.note,),
        metrics=outputs.metrics,
        outputs_gone=outputs.left_out,
        unmeasured=tuple(dict.fromkeys(left_open(every, after))),
    )
