"""Time and memory on large models: `nox -s bench -- scale`. Needs 12 GB of disk and of memory."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from tabulate import tabulate
from timing import ORTMATRIX, timed

WIDTH = 4096
LAYER_BYTES = 4 * WIDTH * WIDTH
RUNTIMES = ["--runtime", "1.17,latest"]


def chain(path, ops, width, weights=()):
    nodes = [
        helper.make_node(op, [f"v{i}", *([f"w{i}"] if weights else [])], [f"v{i + 1}"])
        for i, op in enumerate(ops)
    ]
    ends = [helper.make_tensor_value_info(f"v{i}", 1, [1, width]) for i in (0, len(ops))]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:], weights)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 13)])
    path.write_bytes(model.SerializeToString())
    return str(path)


def layers(number):
    random = np.random.default_rng(0)
    return (random.standard_normal((WIDTH, WIDTH), np.float32) / 64 for _ in range(number))


def with_external_weights(path, number):
    weights = []
    with path.with_suffix(".data").open("wb") as file:
        for index, layer in enumerate(layers(number)):
            tensor = TensorProto(name=f"w{index}", data_type=1, dims=layer.shape, data_location=1)
            place = {"location": f"{path.stem}.data", "offset": file.tell(), "length": LAYER_BYTES}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.append(tensor)
            file.write(layer.tobytes())
    return chain(path, ["MatMul"] * number, WIDTH, weights)


def in_one_file(path, number):
    weights = [numpy_helper.from_array(layer, f"w{i}") for i, layer in enumerate(layers(number))]
    return chain(path, ["MatMul"] * number, WIDTH, weights)


def commands(folder):
    modelmeta = [sys.executable, "-m", "ortmatrix.modelmeta"]
    scan = [*ORTMATRIX, "scan", *RUNTIMES, "--no-cache"]
    timed(scan, folder)  # Builds the environments.
    large = with_external_weights(folder / "large.onnx", 45)
    yield "3 GB external", "scan", [*scan, large]
    yield "3 GB external", "fix", [*ORTMATRIX, "fix", large, "--target", "1.17", "-o", "f/f.onnx"]
    for name in ("info", "check", "load", "scan", "report"):
        yield "3 GB external", f"modelmeta {name}", [*modelmeta, name, large]
    yield "3 GB external", "modelmeta stamp", [*modelmeta, "stamp", large, "14", "8", "s/s.onnx"]
    yield "1 GB file", "scan", [*scan, in_one_file(folder / "single.onnx", 15)]
    for nodes in (5_000, 50_000):
        path = chain(folder / f"{nodes}.onnx", ["Sin", "Cos"] * (nodes // 2), 4)
        yield f"{nodes:,} nodes", "scan --no-sweep", [*scan, "--no-sweep", path]
        # Another --tolerance rules out the stored scan but not the stored answers.
        again = [*ORTMATRIX, "scan", *RUNTIMES, "--no-sweep", "--tolerance", "2e-4", path]
        yield f"{nodes:,} nodes", "the harness's share", again


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for model, name, command in commands(Path(folder)):
            result = timed(command, folder, with_memory=True)
            rows.append([model, name, result.seconds, result.own_mb, result.largest_mb])
            print(*rows[-1], file=sys.stderr)
    headers = ["model", "command", "seconds", "harness MB", "largest process MB"]
    print(tabulate(rows, headers, floatfmt=("", "", ".1f", ".0f", ".0f")))


if __name__ == "__main__":
    main()
