"""Tensors with external data.

In the harness, such a tensor's location is the absolute path of a file that has been validated.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ortmatrix.errors import OrtmatrixError, UnsafeWeightsError
from ortmatrix.model.graph import all_tensors, text_of
from ortmatrix.model.reading import LFS_POINTER
from ortmatrix.model.skeleton import LARGE_TENSOR_BYTES, OWN_FILE

_SAVE_TOGETHER = "Save the model and its weights together, in one folder."


@dataclass(frozen=True)
class Extent:
    location: str
    offset: int
    length: int


def element_bits(data_type: int) -> int:
    if data_type not in TensorProto.DataType.values() or data_type == TensorProto.UNDEFINED:
        return 0
    name = TensorProto.DataType.Name(data_type).removeprefix("U")
    narrow = {"INT2": 2, "INT4": 4, "FLOAT4": 4, "FLOAT6": 6}.get(name.partition("E")[0])
    return narrow or 8 * helper.tensor_dtype_to_np_dtype(data_type).itemsize


def data_bytes(tensor: TensorProto) -> int:
    return max(0, math.prod(tensor.dims) * element_bits(tensor.data_type) + 7) // 8


def external_tensors(model: ModelProto) -> Iterator[TensorProto]:
    return (t for t in all_tensors(model) if t.data_location == TensorProto.EXTERNAL)


def extent_of(tensor: TensorProto) -> Extent:
    entries = {entry.key: text_of(entry.value) for entry in tensor.external_data}
    offset, length = entries.get("offset") or "0", entries.get("length") or "0"
    if not (offset.isdecimal() and length.isdecimal() and entries.get("location")):
        raise OrtmatrixError(
            f"The weights of tensor '{tensor.name}' have no usable location, offset or length.",
            "Export the model again.",
        )
    return Extent(entries["location"], int(offset), int(length) or data_bytes(tensor))


def relocate(model: ModelProto, new_location: Callable[[str], str]) -> None:
    for tensor in external_tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = new_location(text_of(entry.value))


def find_weights(model: ModelProto, path: Path) -> dict[str, Path]:
    """Find the real file behind each location, and check that it is safe and not truncated."""
    needed: dict[str, int] = {}
    for extent in map(extent_of, external_tensors(model)):
        if extent.location != OWN_FILE:
            end = extent.offset + extent.length
            needed[extent.location] = max(needed.get(extent.location, 0), end)
    files = {location: _safe_file(location, path) for location in needed}
    for location, file in files.items():
        _require_complete(path.parent / location, file, needed[location])
    return files


def _safe_file(location: str, model: Path) -> Path:
    spelled = PureWindowsPath(location)  # It splits at either kind of slash.
    if spelled.anchor or ".." in spelled.parts or "\0" in location:
        how = "an absolute path" if spelled.anchor else "a path that leads out of its folder"
        raise UnsafeWeightsError(
            f"{model} names its weights by {how} ('{location}'), which is refused.", _SAVE_TOGETHER
        )
    file = (model.parent / location).resolve()
    # In a Hugging Face cache the model and its weights are both links into one other folder.
    folders = (model.parent.resolve(), model.resolve().parent)
    if not any(file.is_relative_to(folder) for folder in folders):
        raise UnsafeWeightsError(
            f"The weights '{location}' of {model} are a link that leads out of the model's folder, "
            "which is refused.",
            _SAVE_TOGETHER,
        )
    return file


def _require_complete(shown: Path, file: Path, needed: int) -> None:
    if not file.is_file():
        raise OrtmatrixError(
            f"The model's external weights are missing: there is no file {shown}.",
            "Copy or download it beside the model, under that name.",
        )
    with file.open("rb") as opened:
        if opened.read(len(LFS_POINTER)) == LFS_POINTER:
            raise OrtmatrixError(
                f"The weights file {shown} is a Git LFS pointer.", "Fetch it with `git lfs pull`."
            )
    if (size := file.stat().st_size) < needed:
        raise OrtmatrixError(
            f"The weights file {shown} is too short, so probably truncated: it has {size:,} bytes, "
            f"and the model needs {needed:,}.",
            "Copy or download it again.",
        )


def embed(model: ModelProto, wanted: Callable[[Extent], bool] = lambda _: True) -> None:
    for tensor in external_tensors(model):
        if wanted(extent_of(tensor)):
            _read_into(tensor)


def embed_small(model: ModelProto) -> None:
    """Load small external tensors into the graph: shape inference reads shapes and axes there."""
    embed(model, lambda extent: extent.length < LARGE_TENSOR_BYTES)


def array_of(tensor: TensorProto) -> NDArray[Any]:
    if tensor.data_location == TensorProto.EXTERNAL:
        tensor = TensorProto.FromString(tensor.SerializeToString())
        _read_into(tensor)
    return numpy_helper.to_array(tensor)


def _read_into(tensor: TensorProto) -> None:
    extent = extent_of(tensor)
    with open(extent.location, "rb") as file:
        file.seek(extent.offset)
        tensor.raw_data = file.read(extent.length)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
