"""Sorting onnxruntime's error messages into symptoms, by their text.

Exception classes change between releases, and the text changes less.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from onnx import ModelProto, defs

from ortmatrix.evidence.gist import gist
from ortmatrix.evidence.symptom import Cause, Symptom
from ortmatrix.evidence.table import MEMORY_LIMIT, Outcome
from ortmatrix.model.graph import domain_key, op_types_in, opsets_of, used_domains
from ortmatrix.model.inference import input_types_of
from ortmatrix.runtimes.probing.protocol import ADAPTER_FAULT, LOCALE_FAULT, Build, is_host_fault
from ortmatrix.wording import clip, listing

BUFFER_MISMATCH = "attempting to re-use buffer"
_NAMED_OPERATOR = (
    r"while running (\w+) node",
    r'In Node, \(".*?", (\w+),',
    r"of operator \((\w+)\)",
    r"Op \((\w+)\)",
    r"[Oo]p_?[Tt]ype[:=] ?\(?(\w+)",
)
_NO_KERNEL = re.compile(
    r"(?:implementation for (?:the node )?(?:\S*:)?|Failed to find kernel for (?:[\w.]+\.)?)(\w+)\("
)
_INVALID = re.compile(
    r"[Ii]nvalid model|INVALID_GRAPH|INVALID_PROTOBUF|InferenceError|Type Error|not acyclic"
    r"|[Pp]rotobuf parsing failed|ERROR_CODE: 10\b"
)


@dataclass(frozen=True, kw_only=True)
class Header:
    """What the file that was tried declares and uses."""

    ir_version: int
    opsets: Mapping[str, int]
    used_domains: Collection[str]
    op_types: Collection[str]
    # By operator. A function, since few messages need it and inference takes time.
    input_types: Callable[[str], Sequence[str]]


def header_of(model: ModelProto) -> Header:
    return Header(
        ir_version=model.ir_version,
        opsets=opsets_of(model),
        used_domains=used_domains(model),
        op_types=op_types_in(model),
        input_types=cache(partial(input_types_of, model)),
    )


def ir_too_new(ir_version: int | str, highest: int | str) -> Symptom:
    return Symptom("ir_too_new", "ir_too_new", (str(ir_version), str(highest)))


def import_too_new(
    domain: str, version: int | str, highest: int | str, *, is_used: bool
) -> Symptom:
    cause: Cause = "opset_too_new" if is_used else "unused_import"
    return Symptom(cause, cause, (f"{domain} opset {version}".strip(), str(highest)))


def symptom_of(outcome: Outcome, phase: str, header: Header, build: Build) -> Symptom:
    """Sort a failure into its kind. `phase` is "loading" or "running"."""
    text = " ".join(outcome.message.split())
    named = (found[1] for pattern in _NAMED_OPERATOR if (found := re.search(pattern, text)))
    op = next(named, None)
    # Old web builds throw a bare number.
    is_silent = outcome.error_type == "Number"
    if outcome.status == "crash":
        symptom = Symptom("crash", "crash", (phase, clip(text, 100)))
    elif outcome.status == "timeout":
        symptom = Symptom("timeout", "timeout", (phase, text))
    elif is_host_fault(outcome):
        symptom = _host_fault(outcome, text)
    elif phase == "running":
        symptom = _run_error(text, op if op in header.op_types else None, is_silent)
    else:
        symptom = _header_refusal(text, header, build, is_silent) or _graph_refusal(
            text, op, header, is_silent
        )
    # A message can name a fused operator that the model does not have.
    return symptom if symptom.op in header.op_types else replace(symptom, op=None)


def _run_error(text: str, op: str | None, is_silent: bool) -> Symptom:
    if re.search("[Nn]on.tensor type", text):
        return Symptom("run_error", "non_tensor", op="ZipMap")
    if "Dilation not supported for AutoPadType" in text:
        return Symptom("bad_attribute", "dilated_same", op=op or "Conv")
    if is_silent:
        return Symptom("run_error", "silent_run", op=op)
    return Symptom("run_error", "run_error", (gist(text),), op)


def _host_fault(outcome: Outcome, text: str) -> Symptom:
    if outcome.error_type == ADAPTER_FAULT:
        return Symptom("host", "adapter", (text,))
    if outcome.error_type == MEMORY_LIMIT:
        return Symptom("host", "memory_limit", (text,))
    if locale := LOCALE_FAULT.search(text):
        return Symptom("host", "locale", (locale[1],), "StringNormalizer")
    return Symptom("host", "out_of_memory")


def _header_refusal(text: str, header: Header, build: Build, is_silent: bool) -> Symptom | None:
    # Old builds name no number, or say nothing at all; the canary has measured their ceilings.
    is_silent |= "Unknown model file format" in text
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", text):
        return ir_too_new(found[1], found[2])
    if (is_silent or "IR version" in text) and header.ir_version > build.max_ir:
        return ir_too_new(header.ir_version, build.max_ir)
    if found := re.search(r"Opset (\d+) is under.*? for domain (\S*) is till opset (\d+)", text):
        domain = domain_key(found[2])
        return import_too_new(domain, found[1], found[3], is_used=domain in header.used_domains)
    if is_silent and header.opsets.get("", 0) > build.max_opset:
        is_used = "" in header.used_domains
        return import_too_new("", header.opsets[""], build.max_opset, is_used=is_used)
    if found := re.search(r"ORT format model version \[(\d+)\] is not supported", text):
        return Symptom("ir_too_new", "ort_format", found.groups())
    return None


def _graph_refusal(text: str, op: str | None, header: Header, is_silent: bool) -> Symptom:
    if found := _NO_KERNEL.search(text):
        types = listing(header.input_types(found[1]))
        kind = "no_kernel" if types else "no_kernel_untyped"
        return Symptom("no_kernel", kind, (found[1], types), found[1])
    if found := re.search(r"MLDataType for: tensor\((\w+)\) is not currently registered", text):
        return Symptom("no_kernel", "no_type", found.groups(), op)
    undefined = r"(?:No Op registered for|Op registered for) (\w+) .*?domain_version of (\d+)"
    if found := re.search(undefined, text):
        is_standard = defs.has(found[1]) or defs.has(found[1], "ai.onnx.ml")
        cause: Cause = "op_undefined" if is_standard else "unknown_op"
        return Symptom(cause, cause, found.groups(), found[1])
    if found := re.search(r"Fatal error: (\S*:)?([^\s(]+)(?:\(-?\d+\))? is not a registered", text):
        name = (found[1] or "").lstrip(":") + found[2]
        return Symptom("unknown_op", "unknown_op", (name,), found[2])
    if found := re.search(r"Unrecognized attribute: (\S+) for operator (\w+)", text):
        return Symptom("bad_attribute", "unknown_attribute", found.groups(), found[2])
    if found := re.search(r"Required attribute \S+ is missing|Mismatched attribute type.*", text):
        return Symptom("bad_attribute", "bad_attribute", (gist(found[0]),), op)
    if "Batchwise recurrent operations" in text:
        op = next((name for name in ("LSTM", "GRU", "RNN") if name in text.upper()), op)
        return Symptom("bad_attribute", "batch_first", op=op)
    if "Cannot parse data from external tensors" in text:
        return Symptom("external_constant", "external_constant", op=op)
    if "External data path" in text or "escapes model directory" in text:
        return Symptom("unknown", "linked_weights")
    if re.search("model_path must not be empty|MountedFiles is not available", text):
        return Symptom("unknown", "no_external_weights")
    if is_silent:
        return Symptom("unknown", "silent_load")
    cause = "invalid_model" if _INVALID.search(text) else "unknown"
    return Symptom(cause, cause, (gist(text),), op)
