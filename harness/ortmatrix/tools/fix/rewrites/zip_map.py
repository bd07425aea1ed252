"""Return a classifier's scores as a tensor, for builds that cannot return a list of maps."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, helper

from ortmatrix.collect.measure.measurer import Measurer
from ortmatrix.model.facts import map_labels
from ortmatrix.model.graph import copy_of, opsets_of
from ortmatrix.model.model import Model
from ortmatrix.runtimes.probing.control import FLOOR_OPSET
from ortmatrix.runtimes.probing.model_file import staged
from ortmatrix.runtimes.probing.prober import Prober
from ortmatrix.runtimes.probing.values import Value, Values
from ortmatrix.tools.fix.rewrites.changes import Step
from ortmatrix.wording import listing


def drop_zip_maps(model: ModelProto) -> list[Step]:
    zipped = map_labels(model)
    for node in (node for node in model.graph.node if set(node.output) & set(zipped)):
        node.op_type, node.domain = "Identity", ""
        del node.attribute[:]
    for value in (value for value in model.graph.output if value.name in zipped):
        shape = [None, len(zipped[value.name])]
        value.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))
    if zipped and "" not in opsets_of(model):
        model.opset_import.add(domain="", version=FLOOR_OPSET)
    return [
        Step(
            f"Dropped the ZipMap of '{name}', which changes that output's type: it is now a float "
            f"tensor with a row for each input, and columns for {listing(map(str, labels), 12)}."
        )
        for name, labels in zipped.items()
    ]


def expecting_tensors(measurer: Measurer, model: Model, prober: Prober) -> Measurer:
    """Return a measurer whose reference outputs are converted from ZipMap maps to tensors."""
    baseline, zipped, proto = measurer.baseline, map_labels(model.proto), copy_of(model.proto)
    assert baseline
    drop_zip_maps(proto)

    def as_tensor(value: Value, labels: list[int | str]) -> Value:
        rows = [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
        scores = [[row.get(label, np.nan) for label in labels] for row in rows]
        return np.array(scores, np.float32).reshape(-1, len(labels))

    def unzipped(values: Values) -> Values:
        changed = {n: as_tensor(v, zipped[n]) if n in zipped else v for n, v in values.items()}
        return Values.write(prober.workspace.new_path(), changed)

    baseline = replace(
        baseline,
        model=staged(proto, model, prober.workspace),
        runs=tuple(replace(r, outputs=r.outputs and unzipped(r.outputs)) for r in baseline.runs),
        expected=tuple(map(unzipped, baseline.expected)),
    )
    return replace(measurer, model=replace(model, proto=proto), baseline=baseline, prober=prober)
