"""Measure which onnxruntime releases load an ONNX model, run it and agree on its outputs.

The names in `__all__` are the whole public interface. Every other module is internal.
"""

from ortmatrix.api import save_samples, scan_model
from ortmatrix.errors import OrtmatrixError
from ortmatrix.reports.matrix.matrix import Matrix, TargetResult
from ortmatrix.reports.matrix.row import Finding, RuntimeResult
from ortmatrix.reports.matrix.storage import read_matrix

__all__ = [
    "Finding",
    "Matrix",
    "OrtmatrixError",
    "RuntimeResult",
    "TargetResult",
    "read_matrix",
    "save_samples",
    "scan_model",
]
