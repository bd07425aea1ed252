"""A session option as a line of the user's own code, and as the flag that records it."""

from collections.abc import Mapping

from ortmatrix.evidence.deployment import Ecosystem, Package
from ortmatrix.evidence.session import Setting, session_of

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
        "custom_ops": "options.register_custom_ops_library('{}')",
        "mem_reuse": "options.enable_mem_reuse = {}",
        "mem_pattern": "options.enable_mem_pattern = {}",
        "disabled_optimizers": "InferenceSession(path, disabled_optimizers=['{}'])",
        "": "options.add_session_config_entry('{key}', '{}')",
    },
    "npm": {
        "optimization": "graphOptimizationLevel: '{}'",
        "threads": "intraOpNumThreads: {}",
        "mem_pattern": "enableMemPattern: false",
        "disabled_optimizers": "extra: {{optimization: {{disable_specified_optimizers: '{}'}}}}",
        "": "extra: {{'{key}': '{}'}}",
    },
}


def session_advice(
    settings: Mapping[str, Setting], package: Package, *, with_flags: bool = True
) -> str:
    lines, levels = _LINES[package.ecosystem], _LEVELS[package.ecosystem]
    code = "; ".join(
        lines.get(key, lines[""]).format(levels.get(value, value), key=key)
        for key, value in settings.items()
    )
    flags = f" (in a scan: `{' '.join(session_of(settings).flags())}`)" if with_flags else ""
    return f"set `{code}` in your code{flags}"
