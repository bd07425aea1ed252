"""Setting onnxruntime's SessionOptions from the words of `--session`."""

from __future__ import annotations

from typing import Any

LEVELS = {
    "all": "ORT_ENABLE_ALL",
    "extended": "ORT_ENABLE_EXTENDED",
    "basic": "ORT_ENABLE_BASIC",
    "off": "ORT_DISABLE_ALL",
}
ATTRIBUTES = {
    "threads": "intra_op_num_threads",
    "inter_op_threads": "inter_op_num_threads",
    "mem_reuse": "enable_mem_reuse",
    "mem_pattern": "enable_mem_pattern",
    "cpu_mem_arena": "enable_cpu_mem_arena",
}


def apply(ort: Any, options: Any, settings: dict[str, Any]) -> None:
    """Set all but `disabled_optimizers`, which is an argument of the session."""
    for key, value in settings.items():
        if key in ATTRIBUTES:
            setattr(options, ATTRIBUTES[key], value)
        elif key == "optimization":
            options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, LEVELS[value])
        elif key == "execution_mode":
            options.execution_mode = getattr(ort.ExecutionMode, f"ORT_{value.upper()}")
        elif key == "custom_ops":
            options.register_custom_ops_library(value)
        elif "." in key:
            options.add_session_config_entry(key, value)
