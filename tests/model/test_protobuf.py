"""The wire-format code that we wrote, compared with the onnx library."""

import importlib.util
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from ortmatrix.model.graph import all_tensors
from ortmatrix.model.skeleton import MalformedError, read_skeleton
from ortmatrix.model.weights import embed, relocate
from support import ROOT

_spec = importlib.util.spec_from_file_location("probe", ROOT / "probes" / "probe.py")
probe = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(probe)


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int64, np.uint8]))
    array = np.arange(draw(st.sampled_from([0, 3, 255, 256, 1500]))).astype(dtype)
    if draw(st.booleans()):
        return numpy_helper.from_array(array, draw(st.text(max_size=4)))
    return helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array)


@st.composite
def graphs(draw, depth=2):
    nodes = [
        helper.make_node("Constant", [], ["c"], value=t)
        for t in draw(st.lists(tensors(), max_size=2))
    ]
    if depth and draw(st.booleans()):
        nodes.append(helper.make_node("If", ["c"], ["y"], then_branch=draw(graphs(depth - 1))))
    return helper.make_graph(nodes, "g", [], [], draw(st.lists(tensors(), max_size=2)))


@st.composite
def models(draw):
    domains = st.sampled_from([None, "", "ai.onnx", "ai.onnx.ml", "한"])
    model = onnx.ModelProto(graph=draw(graphs()), doc_string=draw(st.text(max_size=200)))
    if draw(st.booleans()):
        model.ir_version = draw(st.integers(-1, 300))
    for domain in draw(st.lists(domains, max_size=3)):
        model.opset_import.add(domain=domain, version=draw(st.none() | st.integers(0, 2**40)))
    if draw(st.booleans()):
        imports = [helper.make_opsetid("", 7)]
        model.functions.add(name="f", node=draw(graphs(0)).node, opset_import=imports)
    return model


@given(models(), st.integers(1, 2**20), st.integers(1, 300))
def test_a_stamp_changes_only_the_header(model, opset, ir_version):
    stamped = b"".join(probe.stamp(model.SerializeToString(), opset, ir_version))
    defaults = [entry for entry in model.opset_import if entry.domain in ("", "ai.onnx")]
    for entry in defaults or [model.opset_import.add(domain="")]:
        entry.version = opset
    model.ir_version = ir_version
    assert onnx.ModelProto.FromString(stamped) == model


@given(models())
def test_a_skeleton_points_at_the_same_values(model):
    data = model.SerializeToString()
    Path("m.onnx").write_bytes(data)
    skeleton = onnx.ModelProto.FromString(read_skeleton(io.BytesIO(data), len(data)))
    assert all(len(tensor.raw_data) < 1024 for tensor in all_tensors(skeleton))
    relocate(skeleton, lambda _: "m.onnx")
    embed(skeleton)
    for proto in (model, skeleton):
        for tensor in all_tensors(proto):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    assert skeleton == model


@given(models(), st.data())
def test_damaged_bytes_raise_only_the_declared_errors(model, data):
    damaged = bytearray(model.SerializeToString())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    damaged = bytes(damaged[: data.draw(st.integers(1, len(damaged)))])
    with suppress(ValueError):
        assert probe.stamp(damaged, 13, 7)
    with suppress(MalformedError):
        assert len(read_skeleton(io.BytesIO(damaged), len(damaged))) <= len(damaged)


@pytest.mark.parametrize("data", [b"\x08", b"\x3a\x05ab", b"\xff" * 11, b"\x0b"])
def test_bytes_that_are_no_message_are_refused(data):
    with pytest.raises(MalformedError):
        read_skeleton(io.BytesIO(data), len(data))
    with pytest.raises(ValueError, match="not an ONNX model"):
        probe.stamp(data, 13, 7)
