"""An entry of [[tool.ortmatrix.accept]], checked."""

import math
from collections.abc import Mapping
from typing import get_args

import msgspec

from ortmatrix.errors import OrtmatrixError, refuse_unknown_keys
from ortmatrix.evidence.symptom import Cause
from ortmatrix.judge.criteria import Acceptance
from ortmatrix.judge.kinds import CautionKind
from ortmatrix.wording import did_you_mean, listing

_KEYS = ("model", "runtime", "cause", "output", "up_to", "reason")
_CAUSES = (*get_args(Cause), *get_args(CautionKind))
_NEEDED = {
    "runtime": 'Name the releases that it is for, such as runtime = "1.26".',
    "reason": 'Say why it does no harm, such as reason = "Only the scores are used."',
}


def parse_acceptance(given: Mapping[str, object]) -> Acceptance:
    entry = "An accept entry" + (f" for {given['runtime']}" if "runtime" in given else "")
    refuse_unknown_keys(given, _KEYS, entry)
    for key, remedy in _NEEDED.items():
        if not str(given.get(key, "")).strip():
            raise OrtmatrixError(f"{entry} has no {key}.", remedy)
    if (cause := given.get("cause")) not in (None, *_CAUSES):
        raise OrtmatrixError(
            f"{entry} has an unknown cause, '{cause}'.",
            f"{did_you_mean(str(cause), _CAUSES)}The causes are {listing(_CAUSES, len(_CAUSES))}.",
        )
    try:
        accepted = msgspec.convert(given, Acceptance)
    except msgspec.ValidationError as error:
        problem = f"{entry} has a value of the wrong type: {error}."
        remedy = 'Write up_to as a number, and the others as strings, such as runtime = "1.20".'
        raise OrtmatrixError(problem, remedy) from None
    if not 0 <= (accepted.up_to or 0) < math.inf:
        raise OrtmatrixError(
            f"{entry} has up_to = {accepted.up_to}.", "Give a number of 0 or more."
        )
    return accepted
