"""Labels that differ only because the scores behind them are as good as equal."""

from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto

from ortmatrix.collect.compare.cells import cell_of
from ortmatrix.collect.compare.labels import Picker, label_pickers
from ortmatrix.evidence.rules import Rules
from ortmatrix.evidence.table import Cell
from ortmatrix.judge.differences import difference_in
from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment, Trial
from ortmatrix.runtimes.probing.values import Array, Value, Values


@dataclass(frozen=True)
class Scores:
    """One runtime's run of a model, with the scores behind each label as outputs too."""

    pickers: dict[str, Picker]
    # By sample.
    outputs: dict[int, Values]

    def of(self, label: str, sample: int) -> Array | None:
        if label not in self.pickers or sample not in self.outputs:
            return None
        return np.asarray(self.outputs[sample][self.pickers[label].scores])


def measure_scores(
    proto: ModelProto, source: Model, trial: Trial, environment: Environment, prober: Prober
) -> Scores:
    """Run the trial's samples once more. `source` is the model whose weights `proto` uses."""
    if not (pickers := label_pickers(proto)):
        return Scores({}, {})
    exposed = with_outputs(proto, (picker.scores for picker in pickers.values()))
    trial = replace(
        trial, model=staged(exposed, source, prober.workspace), repeats=0, is_live=False
    )
    runs = zip(trial.samples, prober.ask(environment, trial).runs, strict=False)
    return Scores(pickers, {sample.number: run.outputs for sample, run in runs if run.outputs})


def tie_cell(
    name: str, sample: int, labels: tuple[Value, Value], scores: tuple[Scores, Scores], rules: Rules
) -> Cell | None:
    """Measure how near the scores of the two sides' labels are. The baseline's side comes first.

    None where that can be no tie: the runtime's scores are not the baseline's.
    """
    theirs, ours = (np.asarray(one).reshape(-1) for one in labels)
    expected, given = (side.of(name, sample) for side in scores)
    if expected is None or given is None or theirs.shape != ours.shape or (theirs == ours).all():
        return None
    picker = scores[0].pickers[name]
    cell = cell_of(picker.scores, expected, given)
    difference = difference_in(cell, "baseline", rules.of(picker.scores), floor=0, is_edge=False)
    if difference and difference.is_beyond:
        return None
    gap = _widest_gap(picker, expected, theirs, ours)
    return Cell(output=name, sample=sample, error=gap) if gap < np.inf else None


def _widest_gap(picker: Picker, values: Array, theirs: Array, ours: Array) -> float:
    """Return the widest gap between two differing labels' scores, as a share of a score."""
    try:
        scores = values.astype(np.float64)
        one, other = (picker.chosen_scores(scores, labels) for labels in (theirs, ours))
    except (ValueError, IndexError, TypeError):  # A label is none that the model can give.
        return np.inf
    # Near zero the usual size of a score sets the scale, capped so that masks do not.
    scale = np.maximum(np.abs(one), min(1.0, float(np.median(np.abs(scores)))))
    with np.errstate(all="ignore"):
        gaps = np.where(np.isfinite(one) & (one == other), 0, np.abs(one - other) / scale)
    return float(np.max(gaps[theirs != ours]))
