"""The types of `matrix.json`. A field is its JSON key, so none may be renamed or removed.

That holds for the types that these extend, too. A field added later needs a default, so that
stored files still open.
"""

from dataclasses import dataclass

from ortmatrix.evidence.measurement import Measurement
from ortmatrix.evidence.model_facts import ProgramModelFacts
from ortmatrix.judge.criteria import TargetVerdict
from ortmatrix.judge.judgement import Judgement
from ortmatrix.reports.matrix.row import RuntimeResult

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class TargetResult(TargetVerdict):
    reason: str = ""
    caveat: str = ""


@dataclass(frozen=True, kw_only=True)
class MeasurementResult(Measurement):
    # The samples that were planned and that the baseline does not take.
    left_out: tuple[str, ...] = ()
    # Those, and every gap of its rows.
    not_exercised: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Matrix(Judgement[RuntimeResult]):
    """One model or program on many runtimes: the judgement, with its reasons and remedies."""

    format: int = FORMAT
    targets: tuple[TargetResult, ...] = ()
    measurements: tuple[MeasurementResult, ...] = (MeasurementResult(),)
    # Minor releases that `supported` admits unmeasured, as the first release's pins could.
    unscanned: tuple[str, ...] = ()
    # For a program: its words, and the models that it opens.
    command: tuple[str, ...] = ()
    models: tuple[ProgramModelFacts, ...] = ()
