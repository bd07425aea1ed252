import pickle
import zipfile
from pathlib import Path

import onnx
import pytest
from onnx import helper

from support import RELU, model, save, two_layers

PATH = Path("model.onnx")


def checkpoint():
    with zipfile.ZipFile(PATH, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))


def weights(change):
    save(two_layers(), external=True)
    change(Path("model.onnx.data"))


def located_at(location):
    proto = onnx.load(
        save(two_layers(), "inner/model.onnx", external=True), load_external_data=False
    )
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location
    PATH.write_bytes(proto.SerializeToString())


def linked_outside():
    save(two_layers(), "inner/model.onnx", external=True)
    Path("inner/model.onnx.data").rename("elsewhere.data")
    Path("inner/model.onnx.data").symlink_to("../elsewhere.data")
    return "inner/model.onnx"


def nested(levels):
    proto = model(RELU)
    graph = proto.graph
    for _ in range(levels):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.node.append(helper.make_node("Relu", ["x" * 2000], ["y"]))
    PATH.write_bytes(proto.SerializeToString())


def oversized():
    with save(RELU).open("r+b") as file:
        file.truncate(2**31 + 1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: None, "does not exist"),
        (PATH.touch, "is empty"),
        (PATH.mkdir, "is a folder"),
        (lambda: PATH.symlink_to("gone"), "link to a file that does not exist"),
        (lambda: PATH.write_bytes(two_layers().SerializeToString()[:5000]), "is truncated"),
        (lambda: PATH.write_bytes(b"\x08\x07"), "holds no ONNX graph"),
        (lambda: PATH.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
        (lambda: PATH.write_text("\n<!DOCTYPE html><html>"), "web page"),
        (lambda: PATH.write_text("some notes\n"), "not an ONNX model"),
        (checkpoint, "PyTorch checkpoint"),
        (lambda: PATH.write_bytes(pickle.dumps({}, 2)), "PyTorch checkpoint"),
        (lambda: weights(Path.unlink), "weights are missing"),
        (lambda: weights(lambda file: file.write_bytes(b"0" * 99)), "too short"),
        (lambda: located_at(str(Path("inner/model.onnx.data").absolute())), "absolute path"),
        (lambda: located_at("../model.onnx.data"), "leads out"),
        (lambda: located_at("..\\model.onnx.data"), "leads out"),
        (linked_outside, "leads out"),
        (lambda: nested(40), "nests its subgraphs"),
        (
            lambda: PATH.write_bytes(
                model(RELU).SerializeToString().replace(b"\x01x", b"\x01\xff")
            ),
            "not UTF-8",
        ),
        (oversized, "larger than 2 GiB"),
    ],
)
def test_one_message_names_the_cause_before_anything_is_built(ortmatrix, own_cache, make, cause):
    made = make()
    result = ortmatrix("scan", made if isinstance(made, str) else PATH, "--offline")
    assert result.code == 2
    assert cause in result.err
    assert result.err.count("error:") == 1
    assert not result.out
    assert not list(own_cache.rglob("environments/*"))
    assert not Path("ortmatrix-report").exists()


def test_no_modelmeta_command_reads_weights_outside_the_folder(modelmeta):
    located_at(str(Path("inner/model.onnx.data").absolute()))
    assert modelmeta("load", PATH).json["error_type"] == "UnsafeWeightsError"
    assert modelmeta("info", PATH).json["runtime_inputs"] is None
    assert modelmeta("check", PATH).json["checker"] == "error"
    assert modelmeta("stamp", PATH, 13, 8, "out/s.onnx").code == 1
    assert not Path("out").exists()
