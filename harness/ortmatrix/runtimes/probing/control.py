"""A model so trivial that only a broken environment fails on it."""

from dataclasses import replace

import numpy as np
import onnx.parser

from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.protocol import Answer, Environment, Trial
from ortmatrix.runtimes.probing.values import Sample, Values
from ortmatrix.wording import clip
from ortmatrix.workspace.cache import remember
from ortmatrix.workspace.workspace import Workspace

# Every release from 1.8 reads this pair.
FLOOR_IR, FLOOR_OPSET = 7, 13
FLOOR_HEADER = f'<ir_version: {FLOOR_IR}, opset_import: ["" : {FLOOR_OPSET}]>'
_DOUBLER = FLOOR_HEADER + "control (float[2] x) => (float[2] y) { y = Add(x, x) }"


def control_trial(workspace: Workspace) -> Trial:
    values = Values.write(workspace.new_path(), {"x": np.array([1, -2], np.float32)})
    model = staged(onnx.parser.parse_model(_DOUBLER), None, workspace)
    return Trial(model=model, samples=(Sample(values),))


def control_problem(answer: Answer) -> str:
    if answer.failure:
        return clip(" ".join(answer.failure.message.split()), 300) or "it failed with no message"
    outputs = [np.asarray(values["y"]).tolist() for values in answer.outputs or ()]
    return "" if outputs == [[2, -4]] else "it computed a wrong answer"


def forget_canary(environment: Environment) -> None:
    """Make an environment pass its canary again before it is next used."""
    if environment.canary_record:
        remember(environment.canary_record, replace(environment.build, files=()))
