"""Write the example model: `python -m ortmatrix.build_mlp [OUT]`."""

import argparse
import sys
from pathlib import Path

from ortmatrix.errors import OrtmatrixError, from_os_error
from ortmatrix.workspace.destinations import require_replaceable
from ortmatrix.workspace.files import write_atomically

__all__: list[str] = []

_GRAPH = """
<ir_version: 7, opset_import: ["" : 13], producer_name: "ortmatrix">
mlp (float[batch, 8] x) => (float[batch, 4] y) {
    [matmul1] product1 = MatMul(x, W1)
    [add1] sum1 = Add(product1, B1)
    [relu1] hidden = Relu(sum1)
    [matmul2] product2 = MatMul(hidden, W2)
    [add2] sum2 = Add(product2, B2)
    [relu2] y = Relu(sum2)
}
"""
_WEIGHTS = {"W1": (8, 16), "B1": (16,), "W2": (16, 4), "B2": (4,)}


def example_model() -> bytes:
    import numpy as np
    import onnx.parser

    model = onnx.parser.parse_model(_GRAPH)
    # Unlike NumPy's newer generators, this one promises the same numbers in every release.
    random = np.random.RandomState(0)
    for name, shape in _WEIGHTS.items():
        values = random.normal(0, 0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return bytes(model.SerializeToString())


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m ortmatrix.build_mlp",
        description="Write the example model, a two-layer perceptron.",
        epilog="example: python -m ortmatrix.build_mlp models/mlp.onnx",
    )
    parser.add_argument("out", metavar="OUT", nargs="?", default="mlp.onnx", type=Path)
    out: Path = parser.parse_args().out
    out = out / "mlp.onnx" if out.is_dir() else out
    try:
        require_replaceable(out)
        write_atomically(out, example_model())
    except (OSError, OrtmatrixError) as error:
        print(from_os_error(error) if isinstance(error, OSError) else error, file=sys.stderr)
        return 2
    print(out)
    return 0


if __name__ == "__main__":
    sys.exit(main())
