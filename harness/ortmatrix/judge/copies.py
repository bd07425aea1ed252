"""Whether a copy that `fix` has made may be written."""

from collections.abc import Sequence
from dataclasses import dataclass

from ortmatrix.evidence.model_run import SampleFacts
from ortmatrix.evidence.table import OK, Outcome
from ortmatrix.judge.differences import Difference
from ortmatrix.judge.judgement import AnyRow


@dataclass(frozen=True, kw_only=True)
class Deviation:
    """A sample on which a rewrite's new nodes do not give what the old node gives."""

    sample: int
    facts: SampleFacts
    # How the new nodes ran, and if they did, how their output differs.
    outcome: Outcome = OK
    difference: Difference | None = None
    # onnx.reference gives for the old node what the new ones give: on the runtime if that ran the
    # old node too, and else on onnx.reference itself.
    onnx_reference_agrees: bool = False


def is_excused(deviation: Deviation, *, is_loss_allowed: bool, truth_is_reference: bool) -> bool:
    """Whether a deviation is the runtime's own fault, or a loss that the user has allowed."""
    if deviation.onnx_reference_agrees and (deviation.facts.edge or truth_is_reference):
        return True
    return is_loss_allowed and deviation.outcome.ok


def rows_against_copy(rows: Sequence[AnyRow], *, is_only_relabelled: bool) -> list[AnyRow]:
    """Return the rows that keep a copy from being written.

    A copy must be `ok` on each. If no node or weight has changed, it need only run.
    """
    doubtful = [row for row in rows if row.verdict != "ok"]
    if is_only_relabelled and all(
        row.works and row.run.ok and row.reason_kind != "disputed" for row in doubtful
    ):
        return []
    return doubtful
