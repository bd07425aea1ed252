"""A blind search for an input that tells two models apart. It uses nothing of ortmatrix."""

import multiprocessing
import os
import sys
from contextlib import suppress
from functools import partial

import numpy as np
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

SIZES = [*range(1, 41), 48, 64, 64, 96, 96, 128, 512, 512]


def session(proto):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def exit_code_of(work):
    """Does the work in a fork, since some inputs make onnxruntime kill its process."""
    fork = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(work()))
    fork.start()
    fork.join()
    return fork.exitcode


def refuses(loaded, feed):
    with suppress(Exception):
        loaded.run(None, feed)
        return False
    return True


def constants_in(nodes, tensors):
    """Every small number and every word that the model holds."""
    found = [numpy_helper.to_array(t).reshape(-1).tolist() for t in tensors if np.prod(t.dims) < 3]
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        found += [list(attribute.floats), [text.decode() for text in attribute.strings]]
        found += (
            [numpy_helper.to_array(attribute.t).reshape(-1).tolist()[:2]]
            if attribute.HasField("t")
            else []
        )
    every = [item for items in found for item in items]
    return [n for n in every if not isinstance(n, str) and abs(n) < 1e6], [
        w for w in every if isinstance(w, str)
    ]


class Search:
    """Holds `tries` random inputs that the original runs, with its outputs."""

    def __init__(self, proto, nodes, tries, largest, batches=SIZES):
        self._batches = batches
        self._random = np.random.default_rng(1)
        self._numbers, self._words = constants_in(nodes, proto.graph.initializer)
        weights = {tensor.name for tensor in proto.graph.initializer}
        self._inputs = [value for value in proto.graph.input if value.name not in weights]
        original, self.runs = session(proto), []
        for _ in range(30 * tries):
            feed = self._feed(largest)
            if feed and exit_code_of(partial(refuses, original, feed)) == 0:
                self.runs.append((feed, original.run(None, feed)))
            if len(self.runs) == tries:
                break

    def tells_apart(self, mutant, tolerance):
        """A mutant that does not load, or runs no input, is too gross to count. One that kills
        the process, as by an integer division by zero, is told apart."""
        return exit_code_of(lambda: self._finds_input(mutant, tolerance)) != 0

    def _finds_input(self, mutant, tolerance):
        try:
            loaded = session(mutant)
        except Exception:
            return False
        has_run = has_failed = False
        for feed, outputs in self.runs:
            try:
                theirs, has_run = loaded.run(None, feed), True
            except Exception:
                has_failed = True
                continue
            if any(differs(*pair, tolerance) for pair in zip(outputs, theirs, strict=True)):
                return True
        return has_run and has_failed

    def _feed(self, largest):
        random, sizes, shapes = self._random, {}, {}
        for value in self._inputs:
            dims = enumerate(value.type.tensor_type.shape.dim)
            keys = [
                d.dim_value if d.dim_value > 0 else d.dim_param.strip("?") or str(at)
                for at, d in dims
            ]
            pick = [
                int(
                    random.choice(
                        SIZES if at else self._batches if random.random() < 0.5 else [1, 2]
                    )
                )
                for at in range(len(keys))
            ]
            shapes[value.name] = [
                k if isinstance(k, int) else sizes.setdefault(k, n)
                for k, n in zip(keys, pick, strict=True)
            ]
        if sum(np.prod(shape) for shape in shapes.values()) > largest:
            return None
        types = {
            v.name: helper.tensor_dtype_to_np_dtype(v.type.tensor_type.elem_type)
            for v in self._inputs
        }
        return {
            name: np.asarray(self._values(types[name], shape)).astype(types[name])
            for name, shape in shapes.items()
        }

    def _values(self, dtype, shape):
        random, way = self._random, self._random.integers(8)
        if dtype.kind == "O":
            return random.choice([*self._words, "unseen"], shape)
        if way < 2 and self._numbers:
            return random.choice(self._numbers, shape)
        if dtype.kind != "f":
            low, high = [
                (0, 2),
                (0, 2),
                (0, 2),
                (1, 9),
                (0, 100),
                (0, 30_000),
                (-20, 20),
                (0, 2**40),
            ][way]
            return random.integers(low, high, shape)
        values = random.standard_normal(shape) * 10.0 ** random.choice([0, 0, 0, -3, -1, 1, 2, 5])
        if way == 2:
            return np.round(values * 2) / 2
        return np.where(random.random(shape) < 0.03, np.nan, values) if way == 3 else values


def differs(one, other, tolerance):
    one, other = (
        np.array([list(m.values()) for m in v] if isinstance(v, list) else v) for v in (one, other)
    )
    if one.shape != other.shape or one.dtype.kind != "f":
        return not np.array_equal(one, other)
    finite = np.isfinite(one)
    if not np.array_equal(finite, np.isfinite(other)):
        return True
    a, b = one[finite].astype(float), other[finite].astype(float)
    return np.linalg.norm(a - b) > tolerance * max(np.linalg.norm(a), 0.01 * np.sqrt(a.size))
