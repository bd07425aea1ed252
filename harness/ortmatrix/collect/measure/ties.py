"""Labels that differ only because the scores behind them are as good as equal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.labels import Picker, label_pickers
from ortmatrix.evidence.table import Cell
from ortmatrix.model.extraction import with_outputs
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.values import Array, Values


@dataclass(frozen=True)
class Ties:
    pickers: dict[str, Picker]
    # By sample.
    scores: dict[int, Values]

    def gaps(self, sample: int, theirs: Mapping[str, Values], ours: Values) -> Iterator[Cell]:
        """Yield a cell for each output whose labels differ. `theirs` has each output's file."""
        for name in self.pickers.keys() & theirs.keys() & set(ours.names()):
            one, other = (np.asarray(side[name]).reshape(-1) for side in (theirs[name], ours))
            if sample in self.scores and one.shape == other.shape and (one != other).any():
                gap = self._widest_gap(self.pickers[name], self.scores[sample], one, other)
                yield from [Cell(output=name, sample=sample, error=gap)] if gap < np.inf else ()

    def _widest_gap(self, picker: Picker, values: Values, theirs: Array, ours: Array) -> float:
        """Return the widest gap between two differing labels' scores, as a share of a score."""
        try:
            scores = np.asarray(values[picker.scores]).astype(np.float64)
            one, other = (picker.chosen_scores(scores, labels) for labels in (theirs, ours))
        except (ValueError, IndexError, TypeError):  # A label is none that the model can give.
            return np.inf
        # Near zero the usual size of a score sets the scale, capped so that masks do not.
        scale = np.maximum(np.abs(one), min(1.0, float(np.median(np.abs(scores)))))
        with np.errstate(all="ignore"):
            gaps = np.where(np.isfinite(one) & (one == other), 0, np.abs(one - other) / scale)
        return float(np.max(gaps[theirs != ours]))


def measure_ties(model: Model, baseline: Baseline, prober: Prober) -> Ties | None:
    """Run the baseline once more, with the scores behind each label as outputs."""
    pickers = label_pickers(model.proto)
    if not pickers or baseline.reference is None:
        return None
    exposed = with_outputs(model.proto, (picker.scores for picker in pickers.values()))
    trial = baseline.trial(baseline.samples, staged(exposed, model, prober.workspace))
    runs = prober.ask(baseline.reference.environment, trial).runs
    scores = {number: run.outputs for number, run in enumerate(runs) if run.outputs}
    return Ties(pickers, scores)
