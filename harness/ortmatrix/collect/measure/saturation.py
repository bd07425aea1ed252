"""8-bit products that saturate, as uint8 x int8 does on AVX2 without VNNI.

Every release does it there, the baseline too, so no comparison between releases can show it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import onnx.parser
from onnx import TensorProto
from onnx.numpy_helper import from_array

from ortmatrix.collect.baseline.baseline import Baseline
from ortmatrix.collect.compare.cells import cells_of, distance
from ortmatrix.evidence.session import EXACT_PRODUCTS
from ortmatrix.evidence.table import Cell
from ortmatrix.model.graph import all_tensors
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.control import FLOOR_HEADER
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.protocol import Environment, Trial
from ortmatrix.runtimes.probing.values import Sample, Values
from ortmatrix.workspace.machine import this_host

_PRODUCT = FLOOR_HEADER + "g (uint8[8, 64] x) => (int32[8, 8] y) { y = MatMulInteger(x, w) }"


@dataclass(frozen=True)
class Saturation:
    # By sample: the outputs with default options, and with exact products.
    plain: list[Values | None]
    exact: list[Values | None]
    # The ordinary sample on which they are furthest apart, and how far.
    sample: Sample
    size: float

    def shows_in(self, outputs: Values) -> bool:
        """Whether these outputs for `sample` are nearer to the saturated ones."""
        plain, exact = self.plain[self.sample.number], self.exact[self.sample.number]
        assert plain and exact
        return distance(plain, outputs) < distance(exact, outputs)

    def cells_for(self, outputs: Mapping[int, Values]) -> Iterator[Cell]:
        """Compare a runtime's outputs with the exact ones, wherever saturation moves those."""
        for number, ours in outputs.items():
            if (plain := self.plain[number]) and (exact := self.exact[number]):
                moved = {cell.output for cell in cells_of(exact, plain) if cell.kind != "same"}
                yield from (c for c in cells_of(exact, ours, number) if c.output in moved)


def _can_saturate(environment: Environment, prober: Prober) -> bool:
    """Try the worst case of one product, which spares most CPUs two more runs of the model."""
    model = onnx.parser.parse_model(_PRODUCT)
    model.graph.initializer.append(from_array(np.full((64, 8), 127, np.int8), "w"))
    inputs = Values.write(prober.workspace.new_path(), {"x": np.full((8, 64), 255, np.uint8)})
    trial = Trial(model=staged(model, None, prober.workspace), samples=(Sample(inputs),))
    outputs = prober.ask(environment, trial).outputs
    return not (outputs and np.all(np.asarray(outputs[0]["y"]) == 64 * 127 * 255))


def measure_saturation(model: Model, baseline: Baseline, prober: Prober) -> Saturation | None:
    reference = baseline.reference
    is_signed = any(tensor.data_type == TensorProto.INT8 for tensor in all_tensors(model.proto))
    is_possible = is_signed or model.is_ort_format
    if not (reference and is_possible and this_host().arch == "x86_64"):
        return None
    # The option works through an optimiser.
    optimised = reference.environment.with_session({"optimization": "all"})
    if not _can_saturate(optimised, prober):
        return None
    trial = baseline.trial(baseline.samples)
    answers = prober.workspace.parallel(
        lambda environment: prober.ask(environment, trial),
        [optimised, optimised.with_session(EXACT_PRODUCTS)],
        prober.jobs,
    )
    plain, exact = ([*(r.outputs for r in a.runs), *[None] * len(trial.samples)] for a in answers)
    sizes = {
        sample: distance(right, wrong)
        for sample, wrong, right in zip(baseline.ordinary, plain, exact, strict=False)
        if wrong and right
    }
    worst = max(sizes, key=sizes.__getitem__, default=None)
    if worst is None or not sizes[worst]:
        return None
    return Saturation(plain, exact, worst, sizes[worst])
