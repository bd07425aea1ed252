"""Small models for tests, written as onnx.parser text."""

import ctypes
import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

from ortmatrix import read_matrix
from ortmatrix.reports.making import gated_again

ROOT = Path(__file__).parents[1]
# Written by the first release. It must never be regenerated: every later one has to read it.
STORED = ROOT / "tests" / "data" / "matrix-format-1.json"
HOSTILE = "<script>alert(1)</script> ![x](y) `a` | *b* \x1b[2J\x07\n# 모델 $(rm x) '"
OLD, MIDDLE, REGRESSED, NEW = "1.16.3", "1.20.1", "1.26.0", "1.32.0"
# What NEW is checked against as a baseline, where no older release is selected.
WITNESS = "1.29.0"
KNOWN = {"onnxruntime": [one["version"] for one in json.loads((ROOT / "matrix/releases.json").read_text())["packages"]["onnxruntime"] if not one.get("yanked")]}  # fmt: skip
RELU = "g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }"
FOREVER = """g (float[2] x) => (float[2] y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)
        w = Neg(v)
    }>
}"""
# Two classes with one probability a leaf: 1.26 and 1.27 give other labels and scores.
FOREST = """g (float[N, 1] x) => (int64[N] label, float[N, 2] p) {
    scaled = ai.onnx.ml.Scaler <offset = [500.0], scale = [0.1]> (x)
    label, p = ai.onnx.ml.TreeEnsembleClassifier <
        classlabels_int64s = [0, 1], nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
        nodes_featureids = [0, 0, 0], nodes_values = [3.0, 0.0, 0.0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], class_treeids = [0, 0], class_nodeids = [1, 2],
        class_ids = [0, 0], class_weights = [0.9, 0.2]> (scaled)
}"""
PAD_THEN_POOL = """g (float[1, 1, 3, 3] x) => (float[1, 1, 3, 3] y) <int64[8] pads = {0,0,1,1,0,0,0,0}> {
    [shift] low = Neg(x)
    [pad] padded = Pad(low, pads)
    [pool] pooled = MaxPool <kernel_shape = [2, 2]> (padded)
    [finish] y = Tanh(pooled)
}"""
# Releases up to 1.21 crash when they run it.
NO_DATA_ZERO_POINT = """g (uint8[1, 1, 3, 3] x) => (int32[1, 1, 2, 2] y)
    <uint8[1, 1, 2, 2] w = {1, 2, 3, 4}, uint8 zero = {7}> {
    [conv] sums = ConvInteger(x, w, "", zero)
    y = Abs(sums)
}"""
# Releases up to 1.24 crash as they fold the branch that never runs.
DIVIDES_BY_ZERO = """g (int64[2] x, bool c) => (int64[2] y) <int64 one = {1}, int64 ten = {10}> {
    y = If(c) <
        then_branch = t () => (int64[2] a) { zero = Sub(one, one) [divide] q = Div(ten, zero) a = Mul(x, q) },
        else_branch = e () => (int64[2] b) { b = Identity(x) }>
}"""
# Releases up to 1.31 fail when there are no candidates.
SCORER = """g (float[candidates, 8] x) => (float[candidates] y) { h = Neg(x) [score] y = MatMul(h, w) }"""
# One axis name on the past and the present cache.
SHARED_AXIS = """g (float[B, 1, 8] x, float[B, len, 8] past) => (float[B, len, 8] present) <float[B, len, 8] both> {
    a = Neg(past)
    b = Abs(a)
    c = Sigmoid(b)
    both = Concat <axis = 1> (c, x)
    present = Tanh(both)
}"""
SIGNED_PRODUCTS = """g (float[N, 64] x) => (float[N, 16] y) <int8 none = {0}> {
    q, scale, zero = DynamicQuantizeLinear(x)
    sums = MatMulInteger(q, w, zero, none)
    wide = Cast <to = 1> (sums)
    y = Mul(wide, scale)
}"""
TWO_LAYERS = (
    "g (float[N, 32] x) => (float[N, 32] y) { h = MatMul(x, w1) r = Relu(h) y = MatMul(r, w2) }"
)
# A program that feeds the model's choice back to it.
NEXT_TOKEN = "g (int64[1] token) => (float[2] y) <float[2] w = {1, 1}> { f = Cast <to = 1> (token) y = Mul(f, w) }"
DECODING = """
    session, token = ort.InferenceSession('model.onnx'), 1
    for step in range(4):
        token += 1 + int(session.run(None, {'token': [token]})[0].argmax())
"""


def model(graph, *, ir=8, opset=13, imports="", weights=None):
    entries = [f'"" : {opset}'] if opset else []
    if imports or "ai.onnx.ml" in graph:
        entries.append(imports or '"ai.onnx.ml" : 1')
    proto = onnx.parser.parse_model(
        f"<ir_version: {ir}, opset_import: [{', '.join(entries)}]>{graph}"
    )
    for name, array in (weights or {}).items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return proto


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def two_layers(**header):
    return model(TWO_LAYERS, weights={"w1": normal(32, 32), "w2": normal(32, 32, seed=1)}, **header)


def save(proto, path="model.onnx", *, external=False, **header):
    proto = model(proto, **header) if isinstance(proto, str) else proto
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(proto, path, "protobuf", save_as_external_data=external, location=f"{path.name}.data")
    return path


def hub_layout(proto):
    """As a Hugging Face cache stores it: links in one folder to blobs in another."""
    source = save(proto, "source/model.onnx", external=True)
    snapshot, blobs = Path("hub/snapshots/abc"), Path("hub/blobs")
    snapshot.mkdir(parents=True)
    blobs.mkdir()
    for number, file in enumerate(sorted(source.parent.iterdir())):
        file.rename(blobs / f"blob{number}")
        (snapshot / file.name).symlink_to(f"../../blobs/blob{number}")
    return snapshot / "model.onnx"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def run_directly(python, path, **feed):
    """With no code of ours in between."""
    np.savez("direct.npz", **feed)
    script = (
        "import sys, json, numpy, onnxruntime\n"
        "s = onnxruntime.InferenceSession(sys.argv[1], providers=['CPUExecutionProvider'])\n"
        "print(json.dumps([y.tolist() for y in s.run(None, dict(numpy.load('direct.npz')))]))"
    )
    return json.loads(subprocess.check_output([python, "-I", "-c", script, str(path)]))


def with_mock(python, code, name="mock"):
    """The interpreter of a real environment, in which `code` has changed onnxruntime's `Session`."""
    Path(f"{name}.py").write_text(
        "import os, runpy, sys, time\n"
        "os.environ['ORT_DISABLE_TELEMETRY'] = '1'\n"
        f"from onnxruntime import InferenceSession as Session\n{code}\n"
        "runpy.run_path(sys.argv[-1], run_name='__main__')\n"
    )
    wrapper = Path(name, "python").absolute()
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec "{python}" "{wrapper.parent}.py" "$@"\n')
    wrapper.chmod(0o755)
    return wrapper


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        return {row["id"]: row for row in self.json["runtimes"]}

    @property
    def verdicts(self):
        return [row["verdict"] for row in self.json["runtimes"]]

    @property
    def words(self):
        """Both streams, with the line breaks of the layout undone."""
        return " ".join((self.out + self.err).split())


def start(*arguments, **options):
    command = [sys.executable, "-m", "ortmatrix", *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    out, err = process.communicate(timeout=240)
    assert "Traceback" not in err
    return Result(process.returncode, out, err)


def pip_download(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", *arguments], check=True)


def obey_permissions():
    """For a child process: root gives up its right to ignore them."""
    if os.geteuid() == 0:
        drop_capability, override_permissions, read_anything = 24, 1, 2
        for capability in (override_permissions, read_anything):
            ctypes.CDLL(None).prctl(drop_capability, capability)


def hostile_matrix():
    """The stored matrix, with text that would act in a page, Markdown, XML or a terminal."""
    matrix = read_matrix(STORED)
    rows = [
        replace(
            row,
            reason=row.reason and HOSTILE,
            load=replace(row.load, message=HOSTILE),
            findings=tuple(replace(finding, summary=HOSTILE) for finding in row.findings),
        )
        for row in matrix.runtimes
    ]
    texts = {"metadata": {HOSTILE: HOSTILE}, "operators": {HOSTILE: 1}, "producer": HOSTILE}
    facts = replace(matrix.model, name=HOSTILE, path=HOSTILE, **texts)
    return gated_again(replace(matrix, model=facts, runtimes=tuple(rows)), KNOWN)


# 1.26 fuses this into a kernel that scales the bias by alpha too.
QDQ_GEMM = """g (float[N, 16] x) => (float[N, 8] y)
    <float sx = {0.03}, float sw = {0.005}, float sb = {0.00015}, float sy = {0.05}, uint8 mid = {128}> {
    q = QuantizeLinear(x, sx, mid) a = DequantizeLinear(q, sx, mid)
    w = DequantizeLinear(wq, sw, mid) b = DequantizeLinear(bq, sb)
    g = Gemm <alpha = 2.0> (a, w, b)
    r = QuantizeLinear(g, sy, mid) y = DequantizeLinear(r, sy, mid)
}"""


def quantised_gemm(bias=900):
    """1.20 to 1.27 forget its alpha for the bias, which moves the output within its tolerance."""
    random = np.random.default_rng(0)
    wq, bq = random.integers(64, 192, (16, 8), "uint8"), random.integers(-900, 900, 8, "int32")
    return model(QDQ_GEMM, weights={"wq": wq, "bq": bq // (900 // bias)})


def with_mock_package(python, code, name="mock"):
    """An interpreter whose onnxruntime is a real one, but that `code` has changed its `Session`."""
    real = next(Path(python).parents[1].glob("lib/*/site-packages"))
    site = Path(name, "site").absolute()
    (site / "onnxruntime").mkdir(parents=True)
    for part in (*real.glob("onnxruntime-*"), *real.glob("onnxruntime/capi"), *real.glob("onnxruntime/[a-z]*.py")):  # fmt: skip
        (site / part.relative_to(real)).symlink_to(part)
    core = "capi._pybind_state.InferenceSession"
    (site / "onnxruntime/__init__.py").write_text(
        (real / "onnxruntime/__init__.py").read_text()
        + f"import os, time\nclass Session({core}): pass\n{code}\n{core} = Session\n"
    )
    wrapper = site.with_name("python")
    start = f"import runpy, sys; sys.path.insert(0, '{site}'); runpy.run_path(sys.argv[-1], run_name='__main__')"
    wrapper.write_text(f'#!/bin/sh\nexec "{python}" -c "{start}" "$@"\n')
    wrapper.chmod(0o755)
    return wrapper
