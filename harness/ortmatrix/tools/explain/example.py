"""The example for a bug report: the least of a model, and of its data, that shows a fault."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

from ortmatrix.collect.experiments.fault import FaultCheck, signature
from ortmatrix.collect.samples.filling import CannotGenerateError
from ortmatrix.collect.samples.generator import Generator
from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import required_inputs
from ortmatrix.model.graph import all_nodes, all_tensors, copy_of
from ortmatrix.model.inference import with_types
from ortmatrix.model.reading import MAX_FILE_BYTES
from ortmatrix.model.weights import array_of, data_bytes, embed
from ortmatrix.runtimes.probing.control import FLOOR_IR
from ortmatrix.runtimes.probing.values import Values, is_text

_NUMBER_LISTS = (AttributeProto.FLOATS, AttributeProto.STRINGS)
# Wider integers are shapes, axes and indices, on which the graph's meaning rests.
_STRUCTURAL = (TensorProto.INT64, TensorProto.BOOL)


@dataclass(frozen=True, kw_only=True)
class Example:
    proto: ModelProto
    inputs: Values | None
    # The right outputs, where the fault is a difference.
    expected: Values | None = None
    holds_weights: bool
    # Its inputs are the user's, or were computed from those.
    holds_data: bool


@dataclass(frozen=True)
class Checks:
    """An example must fail where the model does, and pass where the model is known to."""

    faulty: FaultCheck
    sound: FaultCheck | None

    @classmethod
    def around(cls, fault: FaultCheck, model: ModelProto, inputs: Values | None) -> Self:
        """Take the baseline's release as the sound one, if it is so with the runtime's options."""
        other = fault.reference.environment
        deployment = replace(other.deployment, session=fault.runtime.environment.session)
        runtime = replace(fault.reference, environment=replace(other, deployment=deployment))
        sound = replace(fault, runtime=runtime)
        return cls(fault, None if sound.shows_in(model, inputs) else sound)

    def accept(self, example: Example) -> bool:
        shown = example.proto, example.inputs
        return self.faulty.shows_in(*shown) and not (self.sound and self.sound.shows_in(*shown))


def example_of(
    proto: ModelProto, inputs: Values | None, checks: Checks, *, is_users_data: bool
) -> Example | None:
    """Return a copy that is seen to show the fault, with as little of the user's as it can have."""
    fault = checks.faulty
    example = as_example(proto, inputs or _generated(proto, fault), is_users_data and bool(inputs))
    if example is None or not checks.accept(example):
        return None
    # A change must not make the example itself invalid.
    on_reference = signature(fault.on_reference(example.proto, example.inputs))
    for change in (_with_oldest_header, _with_random_weights, _with_generated_inputs):
        changed = change(example, fault)
        if changed is None or not checks.accept(changed):
            continue
        if signature(fault.on_reference(changed.proto, changed.inputs)) == on_reference:
            example = changed
    if fault.failure is not None:
        return example
    outputs = fault.on_reference(example.proto, example.inputs).outputs
    return replace(example, expected=outputs[0] if outputs else None)


def as_example(proto: ModelProto, inputs: Values | None, is_users_data: bool) -> Example | None:
    """Put a model into one file, without the exporter's remarks. None if it is too large."""
    if sum(map(data_bytes, all_tensors(proto))) > MAX_FILE_BYTES:
        return None
    hints, proto = list(proto.graph.value_info), with_types(proto)
    embed(proto)
    del proto.graph.value_info[:]
    proto.graph.value_info.extend(hints)
    proto.producer_name = "ortmatrix"
    for holder in (proto, *all_nodes(proto)):
        holder.ClearField("doc_string")
        holder.ClearField("metadata_props")  # Exporters put stack traces with local paths there.
    holds_weights = bool(_weights(proto)) or _has_number_lists(proto)
    return Example(
        proto=proto, inputs=inputs, holds_weights=holds_weights, holds_data=is_users_data
    )


def _with_oldest_header(example: Example, fault: FaultCheck) -> Example | None:
    """Let old releases read it, so that they can tell whether they have the fault."""
    proto = copy_of(example.proto)
    oldest = helper.find_min_ir_version_for(list(proto.opset_import), ignore_unknown=True)
    proto.ir_version = max(oldest, FLOOR_IR)
    return replace(example, proto=proto) if proto.ir_version < example.proto.ir_version else None


def _with_random_weights(example: Example, fault: FaultCheck) -> Example | None:
    """Draw each weight anew, between its tensor's least and greatest value."""
    proto, random = copy_of(example.proto), np.random.default_rng(0)
    for tensor in (weights := _weights(proto)):
        array = array_of(tensor)
        if is_text(array) or not np.isfinite(values := array.astype(np.float64)).all():
            return None
        drawn = random.uniform(values.min(), values.max(), array.shape).astype(array.dtype)
        tensor.CopyFrom(numpy_helper.from_array(drawn, tensor.name))
    changed = replace(example, proto=proto, holds_weights=_has_number_lists(proto))
    return changed if weights else None


def _with_generated_inputs(example: Example, fault: FaultCheck) -> Example | None:
    inputs = _generated(example.proto, fault, example.inputs) if example.holds_data else None
    return replace(example, inputs=inputs, holds_data=False) if inputs else None


def _generated(proto: ModelProto, fault: FaultCheck, like: Values | None = None) -> Values | None:
    """Generate a sample, of the same shapes as `like` if that is given."""
    proto, workspace = with_types(proto), fault.runtime.prober.workspace
    with suppress(CannotGenerateError, OrtmatrixError):
        shapes = like.shapes() if like else {}
        generator = Generator(proto, required_inputs(proto.graph), shapes=shapes)
        generator.require_within_limit()
        return Values.write(workspace.new_path(), generator.make(generator.first_that_fits()))
    return None


def _weights(proto: ModelProto) -> list[TensorProto]:
    tensors = (one for one in all_tensors(proto) if one.data_type not in _STRUCTURAL)
    return [one for one in tensors if math.prod(one.dims) > 1]


def _has_number_lists(proto: ModelProto) -> bool:
    """Whether it has the attributes in which a tree or a linear model keeps its weights."""
    return any(one.type in _NUMBER_LISTS for node in all_nodes(proto) for one in node.attribute)
