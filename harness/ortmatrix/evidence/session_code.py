"""A session option as a line of the user's own code."""

from ortmatrix.evidence.deployment import Ecosystem
from ortmatrix.evidence.session import Setting

_LEVELS: dict[Ecosystem, dict[Setting, str]] = {
    "pypi": {
        "extended": "ORT_ENABLE_EXTENDED",
        "basic": "ORT_ENABLE_BASIC",
        "off": "ORT_DISABLE_ALL",
        "all": "ORT_ENABLE_ALL",
        "parallel": "ORT_PARALLEL",
        "sequential": "ORT_SEQUENTIAL",
    },
    "npm": {"off": "disabled"},
}
# By key; the last is for a session config entry.
_LINES: dict[Ecosystem, dict[str, str]] = {
    "pypi": {
        "optimization": "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.{}",
        "threads": "options.intra_op_num_threads = {}",
        "inter_op_threads": "options.inter_op_num_threads = {}",
        "execution_mode": "options.execution_mode = onnxruntime.ExecutionMode.{}",
        "cpu_mem_arena": "options.enable_cpu_mem_arena = {}",
        "custom_ops": "options.register_custom_ops_library({!r})",
        "mem_reuse": "options.enable_mem_reuse = {}",
        "mem_pattern": "options.enable_mem_pattern = {}",
        "disabled_optimizers": "InferenceSession(path, disabled_optimizers=[{!r}])",
        "": "options.add_session_config_entry({key!r}, {!r})",
    },
    "npm": {
        "optimization": "graphOptimizationLevel: '{}'",
        "threads": "intraOpNumThreads: {}",
        "mem_pattern": "enableMemPattern: false",
        "disabled_optimizers": "extra: {{optimization: {{disable_specified_optimizers: '{}'}}}}",
        "": "extra: {{'{key}': '{}'}}",
    },
}


def code_for(key: str, value: Setting, ecosystem: Ecosystem) -> str:
    lines, word = _LINES[ecosystem], _LEVELS[ecosystem].get(value, value)
    return lines.get(key, lines[""]).format(word, key=key)
