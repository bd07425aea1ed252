"""The property that every rewrite of a node must have: it computes what the node does.

A case starts from one of onnx's own tests of the operator. Its attributes are drawn anew from the
schema, its types from those that the schema allows, its sizes from empty, unit and odd ones, and
its values from special ones. The truth is the node itself on the installed onnxruntime, or on
onnx.reference where that does not load it. `nox -s bench -- rewrites` makes a long run.
"""

import faulthandler
import multiprocessing
import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cache

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

from ortmatrix.model.graph import copy_of, domain_key, opsets_of, set_opset
from ortmatrix.model.inference import schema_at
from ortmatrix.tools.fix.rewrites import CannotRewriteError
from ortmatrix.tools.fix.rewrites.equivalents import EQUIVALENTS
from ortmatrix.tools.fix.rewrites.opset import lower_opset
from ortmatrix.tools.fix.rewrites.replacements import for_a_refusal
from ortmatrix.tools.fix.rewrites.wider_types import RETYPED

OPERATORS = sorted({op for op, _ in EQUIVALENTS} | RETYPED)
TYPES = [
    "float32",
    "float64",
    "float16",
    "int8",
    "uint8",
    "int16",
    "int32",
    "int64",
    "uint32",
    "bool",
]
SPECIAL = [0, -0.0, 1, -1, 0.5, np.nan, np.inf, -np.inf]
NEWEST_OPSET = 28
# ONNX leaves open what these do with an infinite pixel of weight 0, and with overflow.
NO_SPECIAL_VALUES = {"DeformConv": "f", "ReduceL2": "iu", "ReduceSumSquare": "iu"}


@cache
def seeds():
    """For each operator, onnx's tests of it that take plain arrays."""
    found = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in sorted(collect_testcases(None), key=lambda case: case.name):
            given = case.data_sets[0][0]
            given = [
                numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in given
            ]
            if len(case.model.graph.node) == 1 and not any(
                isinstance(v, list) or v is None for v in given
            ):
                found[case.model.graph.node[0].op_type].append(
                    (case.model, list(map(np.asarray, given)))
                )
    return found


def pick(random, choices):
    return choices[random.integers(len(choices))]


def with_attributes(node, schema, random):
    """Each keeps its value, goes, or takes one that another test has, or one near it."""
    known = [a for model, _ in seeds()[node.op_type] for a in model.graph.node[0].attribute]
    own = {attribute.name: attribute for attribute in node.attribute}
    for name, declared in sorted(schema.attributes.items()):
        choices = [a for a in known if a.name == name]
        if not declared.required or not choices:
            choices.append(None)
        if declared.type == onnx.defs.OpSchema.AttrType.INT:
            choices += [
                helper.make_attribute(name, n) for n in (0, 1, 1, -1)[: 3 + ("axis" in name)]
            ]
        if (
            declared.type == onnx.defs.OpSchema.AttrType.INTS
            and own.get("kernel_shape")
            and name != "kernel_shape"
        ):
            size, least = (
                len(own["kernel_shape"].ints) * (2 if name == "pads" else 1),
                int(name != "pads"),
            )
            choices = [None, helper.make_attribute(name, random.integers(least, least + 3, size))]
        if name == "auto_pad":
            choices += [
                helper.make_attribute(name, mode) for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
            ]
        if random.random() < min(0.5, 2 / len(schema.attributes)):
            own[name] = pick(random, choices)
    if own.get("auto_pad") and own["auto_pad"].s != b"NOTSET":
        own["pads"] = None
    attributes = [AttributeProto.FromString(a.SerializeToString()) for a in own.values() if a]
    for attribute in (a for a in attributes if a.name.startswith("keys_")):
        attribute.floats[:1] = [np.nan] if attribute.floats else []
    del node.attribute[:]
    node.attribute.extend(attributes)


def with_values(arrays, ports, schema, random):
    """Only the inputs that have the type of the first are data; the others are settings."""
    is_data = [port.type_str == ports[0].type_str for port in ports]
    allowed = next(
        (
            c.allowed_type_strs
            for c in schema.type_constraints
            if c.type_param_str == ports[0].type_str
        ),
        [],
    )
    kinds = [
        t
        for t in TYPES
        if f"tensor({t})".replace("32", "" if t == "float32" else "32").replace("float64", "double")
        in allowed
    ]
    kind = np.dtype(pick(random, kinds)) if kinds and random.random() < 0.5 else arrays[0].dtype
    old = pick(random, arrays[0].shape) if arrays[0].ndim and random.random() < 0.6 else None
    new, is_special = pick(random, [0, 1, 3, 7]), random.random() < 0.3
    is_special &= kind.kind not in NO_SPECIAL_VALUES.get(schema.name, "")
    for array, is_own in zip(arrays, is_data, strict=True):
        shape = tuple(new if size == old and is_own else size for size in array.shape)
        if not is_own or kind.kind not in "fiub":
            yield np.resize(array, shape)
        elif kind.kind == "f":
            values = random.standard_normal(shape)
            chosen = random.random(shape) < (0.3 if is_special else 0)
            yield np.asarray(np.where(chosen, random.choice(SPECIAL, shape), values), kind)
        else:
            low, high = (0, 1) if kind.kind == "b" else (np.iinfo(kind).min, np.iinfo(kind).max)
            low, high = (low, high) if is_special else (max(low, -9), min(high, 9))
            yield np.asarray(random.integers(low, high, shape, kind, endpoint=True))


def draw(op, number):
    """A model of one node, and its inputs. Settings are constants in some."""
    random = np.random.default_rng([number, *op.encode()])
    source, arrays = pick(random, seeds()[op])
    proto = copy_of(source)
    graph, node = proto.graph, proto.graph.node[0]
    domain = domain_key(node.domain)
    set_opset(proto, "", NEWEST_OPSET)
    schema = schema_at(op, domain, opsets_of(proto)[domain])
    with_attributes(node, schema, random)
    ports = [
        schema.inputs[min(n, len(schema.inputs) - 1)] for n, name in enumerate(node.input) if name
    ]
    feed = dict(
        zip(filter(None, node.input), with_values(arrays, ports, schema, random), strict=True)
    )
    del graph.input[:]
    has_constants = random.random() < 0.5
    for place, (name, array) in enumerate(list(feed.items())):
        if has_constants and (place or op == "DequantizeLinear"):
            graph.initializer.append(numpy_helper.from_array(feed.pop(name), name))
        else:
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, [None] * array.ndim))
    for output in graph.output:
        output.ClearField("type")
    proto.ir_version = 10
    return proto, feed, pick(random, [13, 16, 17, 19, 21]) if not domain else 3


def rewrites_of(proto, target):
    """Each replacement of ortmatrix's own that claims to be exact, and the lowering of the opset."""
    for choice in for_a_refusal(proto, {}):
        if not choice.loss and "Expanded" not in choice.step:
            yield choice.step, choice.proto
    with suppress(CannotRewriteError):
        lowered = copy_of(proto)
        steps = lower_opset(lowered, domain_key(proto.graph.node[0].domain), target)
        yield steps[0].text, lowered


def open_session(proto):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def session_of(proto):
    with suppress(Exception):
        return open_session(proto)


def outputs_of(make, proto, feed):
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return [np.asarray(value) for value in make(proto).run(None, feed)]


def are_same(ours, theirs, is_a_sum=False):
    def is_same(a, b):
        if a.dtype.kind == "f" and a.dtype != b.dtype:
            return False
        if a.shape != b.shape or a.dtype.kind != "f":
            return np.array_equal(a, b)
        near = 1e-2 if a.dtype == np.float16 else 1e-4
        # Beside an infinity, whether a NaN survives a sum is a matter of order.
        a = np.where(np.isnan(b), b, a) if is_a_sum else a
        return np.allclose(a, b, near, near, equal_nan=True)

    return ours is not None and theirs is not None and all(map(is_same, ours, theirs))


def judge(op, number, say):
    """Say what is being tried before trying it, so that a crash is charged to it."""
    proto, feed, target = draw(op, number)
    say("invalid")
    truth, witness = (
        outputs_of(session_of, proto, feed),
        outputs_of(ReferenceEvaluator, proto, feed),
    )
    # Where the two disagree, the case is outside what ONNX defines, or one of them has a fault.
    if truth is not None and witness is not None and not are_same(truth, witness):
        return
    used_onnx_reference = truth is None
    if used_onnx_reference and (witness is None or not is_unsupported(proto, feed)):
        return
    say("not rewritten")
    for step, copy in rewrites_of(proto, target):
        say(f"WRONG, it crashes: {step}")
        if used_onnx_reference:
            given = outputs_of(ReferenceEvaluator, copy, feed)
            is_right = given is None or are_same(given, witness)
        else:  # `fix` passes over a replacement that a runtime does not load.
            is_right = not session_of(copy) or are_same(
                outputs_of(session_of, copy, feed), truth, op == "ReduceLogSumExp"
            )
        if not is_right:
            say(f"WRONG: {step}")
            return
        say("right")


def is_unsupported(proto, feed):
    """Whether onnxruntime says that it lacks the node, and not that the node is invalid."""
    try:
        open_session(proto).run(None, feed)
    except Exception as error:
        return any(words in str(error) for words in ("NOT_IMPLEMENTED", "not supported"))
    return False


def outcomes(op, cases):
    """What became of each case. They run in a child process, since a wrong one can crash."""
    found, context = {}, multiprocessing.get_context("fork")
    seeds()

    def work(first, pipe):
        faulthandler.disable()
        for number in range(first, cases):
            judge(op, number, lambda outcome, number=number: pipe.send((number, outcome)))

    while len(found) < cases:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(len(found), writer))
        child.start()
        writer.close()
        with suppress(EOFError):
            while True:
                found.update([reader.recv()])
        child.join()
        assert child.exitcode != 1, f"The rewrite of {op} raised, in case {len(found) - 1}"
    return found


def tally(found):
    return Counter(outcome.split(":")[0] for outcome in found.values())
