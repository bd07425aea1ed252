"""Reading onnxruntime's error messages. Exception classes change between releases; text less so."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from onnx import defs

from ortmatrix.evidence.table import MEMORY_LIMIT, Outcome
from ortmatrix.model.graph import domain_key
from ortmatrix.reports.matrix.row import Cause, Finding
from ortmatrix.runtimes.probing.gist import gist
from ortmatrix.runtimes.probing.protocol import ADAPTER_FAULT, LOCALE_FAULT, Build, is_host_fault
from ortmatrix.wording import clip, listing

BUFFER_MISMATCH = "attempting to re-use buffer"
NO_EXTERNAL_WEIGHTS = "this build cannot read external weights; they must be inside the file"
FIX_DOES_THAT = "`ortmatrix fix` does that."
_NO_REASON = "this web build gives no reason"
_SIGNALS = {
    "SIGSEGV": "it touched memory that is not its own",
    "SIGFPE": "a division by zero",
    "SIGILL": "an instruction that the CPU lacks",
}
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


def ir_too_new(ir_version: int, highest: int) -> Finding:
    summary = f"the file format IR {ir_version} is too new: this release reads up to IR {highest}"
    return Finding(cause="ir_too_new", summary=summary)


def import_too_new(domain: str, version: int, highest: int | str, *, is_used: bool) -> Finding:
    name = f"{domain} opset {version}" if domain else f"opset {version}"
    if is_used:
        return Finding(
            cause="opset_too_new",
            summary=f"{name} is too new: this release reads up to opset {highest}",
        )
    summary = f"the import of {name} is too new (it reads up to {highest}), and no node uses it"
    return Finding(cause="unused_import", summary=summary)


def read_failure(outcome: Outcome, phase: str, header: Header, build: Build) -> Finding:
    """Turn a runtime's error into a finding.

    `phase` is "loading" or "running". The finding's operator is one of the model's own.
    """
    text = " ".join(outcome.message.split())
    named = (found[1] for pattern in _NAMED_OPERATOR if (found := re.search(pattern, text)))
    op = next(named, None)
    # Old web builds throw a bare number.
    is_silent = outcome.error_type == "Number"
    if outcome.status == "crash":
        finding = Finding(cause="crash", summary=f"crashes while {phase}: {_death(text)}")
    elif outcome.status == "timeout":
        workaround = "If it is only slow, raise --timeout."
        finding = Finding(cause="timeout", summary=f"{text} while {phase}", workaround=workaround)
    elif outcome.error_type == ADAPTER_FAULT:
        workaround = "Scan it with --adapter hardware, on a GPU like your users'."
        finding = Finding(
            cause="host", summary=f"{text}, which the model needs", workaround=workaround
        )
    elif outcome.error_type == MEMORY_LIMIT:
        workaround = "If the model needs that much, raise --max-memory."
        finding = Finding(cause="host", summary=text, workaround=workaround)
    elif is_host_fault(outcome):
        finding = _host_fault(text)
    elif phase == "running":
        finding = _run_error(text, op if op in header.op_types else None, is_silent)
    else:
        finding = _header_refusal(text, header, build, is_silent) or _graph_refusal(
            text, op, header, is_silent
        )
    return finding if finding.op in header.op_types else replace(finding, op=None)


def _death(text: str) -> str:
    meaning = next((f" ({words})" for name, words in _SIGNALS.items() if name in text), "")
    return clip(text, 100) + meaning


def _run_error(text: str, op: str | None, is_silent: bool) -> Finding:
    if re.search("[Nn]on.tensor type", text):
        return Finding(
            cause="run_error",
            op="ZipMap",
            summary="the JavaScript API cannot return an output that is a sequence or a map",
            workaround="Export with tensor outputs only; in skl2onnx, options={'zipmap': False}.",
        )
    if "Dilation not supported for AutoPadType" in text:
        return Finding(
            cause="bad_attribute",
            op=op or "Conv",
            summary="it cannot run a convolution that has both dilations and auto_pad SAME",
            workaround=f"Spell out the padding: {FIX_DOES_THAT}",
        )
    why = _NO_REASON if is_silent else gist(text)
    return Finding(cause="run_error", op=op, summary=f"{op or 'it'} fails at run time: {why}")


def _host_fault(text: str) -> Finding:
    if locale := LOCALE_FAULT.search(text):
        return Finding(
            cause="host",
            op="StringNormalizer",
            summary=f"this machine lacks the locale {locale[1]}, which StringNormalizer needs",
            workaround=f"Install the locale here and where you deploy (`locale-gen {locale[1]}` on "
            f"Ubuntu), or set the model's locale to C.UTF-8: {FIX_DOES_THAT}",
        )
    workaround = "Free some memory, raise the limit, lower --jobs, or use smaller inputs."
    return Finding(cause="host", summary="this machine ran out of memory", workaround=workaround)


def _header_refusal(text: str, header: Header, build: Build, is_silent: bool) -> Finding | None:
    # Old builds name no number, or say nothing at all; the canary has measured their ceilings.
    is_silent |= "Unknown model file format" in text
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", text):
        return ir_too_new(int(found[1]), int(found[2]))
    if (is_silent or "IR version" in text) and header.ir_version > build.max_ir:
        return ir_too_new(header.ir_version, build.max_ir)
    if found := re.search(r"Opset (\d+) is under.*? for domain (\S*) is till opset (\d+)", text):
        domain = domain_key(found[2])
        is_used = domain in header.used_domains
        return import_too_new(domain, int(found[1]), found[3], is_used=is_used)
    if is_silent and header.opsets.get("", 0) > build.max_opset:
        is_used = "" in header.used_domains
        return import_too_new("", header.opsets[""], build.max_opset, is_used=is_used)
    if found := re.search(r"ORT format model version \[(\d+)\] is not supported", text):
        return Finding(cause="ir_too_new", summary=f"it does not read .ort format {found[1]}")
    return None


def _graph_refusal(text: str, op: str | None, header: Header, is_silent: bool) -> Finding:
    def finding(cause: Cause, op: str | None, summary: str) -> Finding:
        return Finding(cause=cause, op=op, summary=summary)

    if found := _NO_KERNEL.search(text):
        types = listing(header.input_types(found[1])) or "the data types that it gets here"
        return finding("no_kernel", found[1], f"it has no kernel that runs {found[1]} on {types}")
    if found := re.search(r"MLDataType for: tensor\((\w+)\) is not currently registered", text):
        return finding("no_kernel", op, f"it has no kernel for the type {found[1]}")
    undefined = r"(?:No Op registered for|Op registered for) (\w+) .*?domain_version of (\d+)"
    if found := re.search(undefined, text):
        if defs.has(found[1]) or defs.has(found[1], "ai.onnx.ml"):
            return finding("op_undefined", found[1], f"opset {found[2]} has no {found[1]}")
        return finding("unknown_op", found[1], f"it does not know the operator {found[1]}")
    if found := re.search(r"Fatal error: (\S*:)?([^\s(]+)(?:\(-?\d+\))? is not a registered", text):
        name = (found[1] or "").lstrip(":") + found[2]
        return finding("unknown_op", found[2], f"it does not know the operator {name}")
    if found := re.search(r"Unrecognized attribute: (\S+) for operator (\w+)", text):
        return finding("bad_attribute", found[2], f"its {found[2]} has no attribute '{found[1]}'")
    if found := re.search(r"Required attribute \S+ is missing|Mismatched attribute type.*", text):
        return finding("bad_attribute", op, f"{op or 'a node'}: {gist(found[0])}")
    if "Batchwise recurrent operations" in text:
        op = next((name for name in ("LSTM", "GRU", "RNN") if name in text.upper()), op)
        summary = f"it has no {op} with the batch first (layout=1)"
        workaround = f"Transpose it to put time first: {FIX_DOES_THAT}"
        return Finding(cause="bad_attribute", op=op, summary=summary, workaround=workaround)
    if "Cannot parse data from external tensors" in text:
        return Finding(
            cause="external_constant",
            op=op,
            summary=f"a constant that {op or 'a node'} needs for its shape lies in external data",
            workaround=f"Keep small tensors in the model's own file: {FIX_DOES_THAT}",
        )
    if "External data path" in text or "escapes model directory" in text:
        return finding("unknown", None, "it refuses weights that are reached through a symlink")
    if re.search("model_path must not be empty|MountedFiles is not available", text):
        return finding("unknown", None, NO_EXTERNAL_WEIGHTS)
    if is_silent:
        return finding("unknown", None, f"it refuses the model: {_NO_REASON}")
    if _INVALID.search(text):
        return finding("invalid_model", op, f"rejected as invalid: {gist(text)}")
    return finding("unknown", op, gist(text))
