"""Experiments on parts of a model: which nodes show a fault, and what onnx.reference gives."""
