"""A program's values: lists, OrtValues and the buffers of an I/O binding, to and from arrays."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from . import shared_with_probes

value_files = shared_with_probes("value_files")

CPU = 0
TYPES = {f"tensor({name})": name for name in value_files.NUMPY_TYPES.values()}
TYPES.update({"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "O"})


class UnsupportedApiError(NotImplementedError):
    """Its text names the part of onnxruntime's API."""


def packed(values: dict[str, Any], declared: dict[str, str]) -> bytes:
    """Pack values by name. `declared` has the type of each, by which a list is read."""
    plains = {name: plain(value, declared.get(name, "")) for name, value in values.items()}
    return bytes(value_files.packed(plains))


def plain(value: Any, declared: str) -> Any:
    if declared.startswith("optional("):
        declared = declared[len("optional(") : -1]
    if isinstance(value, np.ndarray):
        if value.dtype in value_files.NUMBERS:
            return value
        if value.dtype.kind not in "OSU":
            raise UnsupportedApiError(f"an array of the type {value.dtype}")
        # As in onnxruntime, bytes in an array of objects become "b'text'".
        texts = [one.decode() if value.dtype.kind == "S" else str(one) for one in value.flat]
        return np.array(texts, object).reshape(value.shape)
    if hasattr(value, "is_tensor"):
        if not value.is_tensor():
            raise UnsupportedApiError("an OrtValue that is no tensor")
        return value
    if isinstance(value, dict):
        return {np.asarray(key).item(): np.asarray(item).item() for key, item in value.items()}
    if declared.startswith(("seq(", "map(")) and isinstance(value, (list, tuple)):
        return [plain(item, declared[len("seq(") : -1]) for item in value]
    return None if value is None else plain(np.asarray(value, TYPES.get(declared)), declared)


def view(pointer: int, element_type: Any, shape: Any) -> Any:
    """Return an array on memory that the program owns."""
    if isinstance(element_type, int) and element_type not in value_files.NUMPY_TYPES:
        raise UnsupportedApiError(f"a bound buffer of the ONNX type {element_type}")
    kind = np.dtype(value_files.NUMPY_TYPES.get(element_type, element_type))
    size = kind.itemsize * int(np.prod(shape))
    memory: Any = (ctypes.c_char * size).from_address(pointer) if size else bytearray()
    return np.frombuffer(memory, kind).reshape(shape)


def view_of(value: Any) -> Any:
    """Return the array that an OrtValue holds, with no copy."""
    if TYPES.get(value.data_type(), "O") == "O" or value.device_name().lower() != "cpu":
        raise UnsupportedApiError(f"an OrtValue of {value.data_type()} on {value.device_name()}")
    return view(value.data_ptr(), TYPES[value.data_type()], value.shape())


def ort_values(ort: Any, values: list[Any]) -> Any:
    """Return these as onnxruntime's own vector. An array is copied, so that it owns the memory."""
    vector = ort.capi._pybind_state.OrtValueVector()
    for value in values:
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            own = ort.OrtValue.ortvalue_from_shape_and_type(value.shape, value.dtype.type)
            view_of(own)[...] = value
            value = own._ortvalue
        elif not hasattr(value, "is_tensor") or isinstance(value, ort.OrtValue):
            raise UnsupportedApiError(
                "an OrtValue as an output that is no tensor of NumPy's numbers"
            )
        vector.push_back(value)
    return vector


class Bound:
    """What a program has bound. Its methods are those of onnxruntime's SessionIOBinding."""

    def __init__(self) -> None:
        # Each is a value, or the device, type, shape and address of a buffer, or a device alone.
        self.inputs: dict[str, tuple[Any, ...]] = {}
        self.outputs: dict[str, tuple[Any, ...]] = {}

    def bind_input(self, name: str, *place: Any) -> None:
        # onnxruntime copies such an array now, and reads any other when it runs.
        if isinstance(place[0], np.ndarray) and not place[0].flags.c_contiguous:
            place = (place[0].copy(),)
        self.inputs[name] = place

    def bind_output(self, name: str, *place: Any) -> None:
        self.outputs[name] = place

    bind_ortvalue_input, bind_ortvalue_output = bind_input, bind_output

    def clear_binding_inputs(self) -> None:
        self.inputs.clear()

    def clear_binding_outputs(self) -> None:
        self.outputs.clear()

    def feed(self) -> dict[str, Any]:
        return {name: value_at(place) for name, place in self.inputs.items()}


def value_at(place: tuple[Any, ...]) -> Any:
    """Return the value or buffer that is bound. None where the runtime is to allocate one."""
    first, *buffer = place
    if not hasattr(first, "device_type"):
        return first
    if first.device_type() != CPU:
        raise UnsupportedApiError("I/O binding to another device than the CPU")
    return view(buffer[2], buffer[0], buffer[1]) if buffer else None
