"""A symptom in words."""

from ortmatrix.evidence.symptom import Symptom
from ortmatrix.reports.matrix.row import Finding

_FIX_DOES_THAT = "`ortmatrix fix` does that."
# By kind. {0} and {1} are the symptom's values, and {op} is its operator.
_SUMMARIES = {
    "ir_too_new": "the file format IR {0} is too new: this release reads up to IR {1}",
    "opset_too_new": "{0} is too new: this release reads up to opset {1}",
    "unused_import": "the import of {0} is too new (it reads up to {1}), and no node uses it",
    "ort_format": "this release does not read .ort format {0}",
    "no_kernel": "this release has no kernel that runs {0} on {1}",
    "no_kernel_untyped": "this release has no kernel that runs {0} on the data types it gets here",
    "no_type": "this release has no kernel for the type {0}",
    "op_undefined": "opset {1} has no {0}",
    "newer_op": "{op} needs opset {0}; this runtime reads up to {1}",
    "newer_form": "{op}, as it is used here, needs opset {0}; this runtime reads up to {1}",
    "unknown_op": "this release does not know the operator {0}",
    "unknown_attribute": "this release's {1} has no attribute '{0}'",
    "bad_attribute": "{op}: {0}",
    "batch_first": "this release has no {op} with the batch first (layout=1)",
    "external_constant": "a constant that {op} needs for its shape lies in external data",
    "linked_weights": "this release refuses weights that are reached through a symlink",
    "no_external_weights": "this build cannot read external weights; they must be inside the file",
    "silent_load": "this web build refuses the model, and gives no reason",
    "invalid_model": "rejected as invalid: {0}",
    "unknown": "{0}",
    "non_tensor": "the JavaScript API cannot return an output that is a sequence or a map",
    "dilated_same": "this release cannot run a convolution with both dilations and auto_pad SAME",
    "shared_axis": "the axis name '{0}' stands for two sizes ({1}), so the runtime reuses a buffer "
    "that does not fit",
    "silent_run": "{op} fails at run time: this web build gives no reason",
    "run_error": "{op} fails at run time: {0}",
    "crash": "the runtime crashes while {0}: {1}",
    "timeout": "{1} while {0}",
    "adapter": "{0}, which the model needs",
    "memory_limit": "{0}",
    "out_of_memory": "this machine ran out of memory",
    "locale": "this machine lacks the locale {0}, which StringNormalizer needs",
}
_WORKAROUNDS = {
    "batch_first": f"Transpose it to put time first: {_FIX_DOES_THAT}",
    "external_constant": f"Keep small tensors in the model's own file: {_FIX_DOES_THAT}",
    "non_tensor": "Export with tensor outputs only; in skl2onnx, options={{'zipmap': False}}.",
    "dilated_same": f"Spell out the padding: {_FIX_DOES_THAT}",
    "timeout": "If it is only slow, raise --timeout.",
    "adapter": "Scan it with --adapter hardware, on a GPU like your users'.",
    "memory_limit": "If the model needs that much, raise --max-memory.",
    "out_of_memory": "Free some memory, raise the limit, lower --jobs, or use smaller inputs.",
    "locale": "Install the locale here and where you deploy (`locale-gen {0}` on Ubuntu), or set "
    f"the model's locale to C.UTF-8: {_FIX_DOES_THAT}",
}
_SIGNALS = {
    "SIGSEGV": "it touched memory that is not its own",
    "SIGFPE": "a division by zero",
    "SIGILL": "an instruction that the CPU lacks",
}


def symptom_text(symptom: Symptom) -> str:
    text = _SUMMARIES[symptom.kind].format(*symptom.values, op=symptom.op or "a node")
    for name, meaning in _SIGNALS.items():
        if symptom.kind == "crash" and name in text:
            return f"{text} ({meaning})"
    return text


def finding_of(symptom: Symptom) -> Finding:
    workaround = _WORKAROUNDS.get(symptom.kind, "").format(*symptom.values)
    summary = symptom_text(symptom)
    return Finding(cause=symptom.cause, op=symptom.op, summary=summary, workaround=workaround)
