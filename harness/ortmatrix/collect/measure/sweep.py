"""Which opset stamps a runtime opens. A stamp is a label, not a conversion.

A stamp is made of the model's skeleton, and so copies no weights. Where a runtime cannot read the
model's IR version, its stamps get the newest that it can read.
"""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace

from onnx import defs

from ortmatrix.collect.measure.symptoms import header_of, symptom_of
from ortmatrix.errors import UnavailableError
from ortmatrix.evidence.gist import without_padding
from ortmatrix.evidence.model_run import RefusedOpset, Sweep
from ortmatrix.evidence.table import Outcome
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.model_file import ModelFile, original_file, staged, whole_copy
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment, Trial

HAND_OVER_MAX_OPSET = 27
NEWEST_OPSET = max(HAND_OVER_MAX_OPSET, defs.onnx_opset_version())
# Each lane starts the runtime again, and only a few stamps of a sweep are slow.
_MOST_LANES = 4
_ABOUT_WEIGHTS = re.compile(
    r"[Ee]xternal (data|tensor|init)|MountedFiles|model_path must|GetFileLength|GetExtData"
)


class Sweeper:
    """Stamps a skeleton, staged once for all runtimes, and whole copies where that misleads."""

    def __init__(self, model: Model, prober: Prober) -> None:
        self._model = model
        self._prober = prober
        self._header = header_of(model.proto)
        self._skeleton = staged(model.proto, model, prober.workspace)
        self._whole: ModelFile | None = None
        self._lock = threading.Lock()

    def sweep(
        self,
        environment: Environment,
        *,
        ir_version: int,
        max_opset: int,
        own: Outcome | None = None,
        lanes: int = 1,
    ) -> Sweep:
        """Load the model under each opset label.

        `own` is how the user's file loaded, if that is known already.
        """
        own = own or self._prober.ask(environment, Trial(model=original_file(self._model))).load
        opsets, lanes = range(1, max_opset + 1), min(lanes, _MOST_LANES)
        is_own_header = ir_version == self._model.proto.ir_version
        own_opset = self._model.opsets.get("") if is_own_header else None
        stamps = [(opset, ir_version) for opset in opsets if opset != own_opset]
        # The unstamped skeleton is the control. Where the file opens it is seldom needed.
        outcomes = self._load(
            environment, self._skeleton, stamps if own.ok else [*stamps, None], lanes
        )
        control = None if own.ok else outcomes.pop()
        if self._is_misled(environment, own, outcomes, control):
            outcomes = self._load(environment, self._whole_copy(), stamps, lanes)
            if own.ok and any(_ABOUT_WEIGHTS.search(outcome.message) for outcome in outcomes):
                raise UnavailableError("A stamped copy cannot reach the weights on this runtime.")
        by_opset = dict.fromkeys(opsets, own)
        by_opset |= {opset: one for (opset, _), one in zip(stamps, outcomes, strict=True)}
        failed = (opset for opset in opsets if not by_opset[opset].ok)
        return Sweep(
            ir_version=ir_version,
            ok=tuple(opset for opset in opsets if by_opset[opset].ok),
            refusals=tuple(self._refusal(environment, n, ir_version, by_opset[n]) for n in failed),
        )

    def _is_misled(
        self,
        environment: Environment,
        own: Outcome,
        outcomes: Sequence[Outcome],
        control: Outcome | None,
    ) -> bool:
        if not self._skeleton.weights and not self._model.weight_files:
            return False  # The skeleton is the whole model.
        if any(
            outcome.status == "crash" or _ABOUT_WEIGHTS.search(outcome.message)
            for outcome in outcomes
        ):
            return True
        # Where the file opens, any stamp that opens shows that the skeleton serves.
        if control is None and not any(outcome.ok for outcome in outcomes):
            control = self._load(environment, self._skeleton, [None], 1)[0]
        return control is not None and control.status != own.status

    def _load(
        self,
        environment: Environment,
        file: ModelFile,
        stamps: Sequence[tuple[int, int] | None],
        lanes: int,
    ) -> list[Outcome]:
        # Packing weights for the kernels would read them all; it comes after any refusal.
        prepack = file is not self._skeleton or not file.weights
        trials = [Trial(model=file, stamp=stamp, prepack=prepack) for stamp in stamps]
        return [answer.load for answer in self._prober.ask_all(environment, trials, lanes)]

    def _whole_copy(self) -> ModelFile:
        with self._lock:
            self._whole = self._whole or whole_copy(self._model, self._prober.workspace)
            return self._whole

    def _refusal(
        self, environment: Environment, opset: int, ir_version: int, outcome: Outcome
    ) -> RefusedOpset:
        opsets = {**self._header.opsets, "": opset}
        header = replace(self._header, ir_version=ir_version, opsets=opsets)
        symptom = symptom_of(outcome, "loading", header, environment.build)
        message = without_padding(outcome.message)
        return RefusedOpset(opset=opset, status=outcome.status, message=message, symptom=symptom)
