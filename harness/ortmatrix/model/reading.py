"""Read an ONNX file, or raise an error that says what kind of file it is instead."""

import os
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.skeleton import (
    MAX_NESTING,
    MalformedError,
    TooDeepError,
    TruncatedError,
    read_skeleton,
)
from ortmatrix.wording import listing

MAX_FILE_BYTES = 2**31 - 1
LFS_POINTER = b"version https://git-lfs"
_EXPORT = "Export the model to ONNX first."
_EXPORT_TORCH = "Export it first, with torch.onnx.export."
_UNPACK = "Unpack it, and name the .onnx file inside."
_SIGNATURES = {
    LFS_POINTER: ("a Git LFS pointer, not the model", "Fetch the file with `git lfs pull`."),
    b"<": (
        "a saved web page (HTML), not a model",
        "Download the raw file; on Hugging Face, use /resolve/ in place of /blob/.",
    ),
    b"{": ("JSON text, not a binary ONNX model", "Download or export the .onnx file itself."),
    b"ir_version": ("a model in text form", "Save it as binary, with onnx.save."),
    b"\x80\x02": ("a pickle, such as a PyTorch checkpoint", _EXPORT_TORCH),
    b"\x80\x03": ("a pickle, such as a PyTorch checkpoint", _EXPORT),
    b"\x80\x04": ("a pickle, such as a PyTorch checkpoint or a scikit-learn model", _EXPORT),
    b"\x80\x05": ("a pickle, such as a PyTorch checkpoint or a scikit-learn model", _EXPORT),
    b"\x1f\x8b": ("a gzip archive", _UNPACK),
    b"PK\x03\x04": ("a zip archive, such as a PyTorch checkpoint", f"{_EXPORT_TORCH} {_UNPACK}"),
    b"\x89HDF": ("an HDF5 file, such as a Keras model", _EXPORT),
    b"GGUF": ("a GGUF model", _EXPORT),
}


def read_graph(path: Path) -> ModelProto | None:
    """Read a model, with its large tensors left in the file; None for the .ort format."""
    _require_file(path)
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(512)
        if head[4:8] == b"ORTM":
            return None
        _refuse_other_formats(path, head)
        if size > MAX_FILE_BYTES:
            raise OrtmatrixError(
                f"{path} is larger than 2 GiB, which no single ONNX file can be.",
                "Save it with external weights: onnx.save(..., save_as_external_data=True).",
            )
        try:
            model = ModelProto.FromString(read_skeleton(file, size))
        except (MalformedError, DecodeError) as error:
            raise _unreadable(path, head, error) from None
    if not model.HasField("graph"):
        raise OrtmatrixError(
            f"{path} holds no ONNX graph: it is truncated, or another kind of file.",
            "Download or export the model again.",
        )
    if model.ir_version >= 3 and not model.opset_import:
        raise OrtmatrixError(
            f"{path} imports no opset: it is truncated, or was saved without one.",
            "Download or export the model again.",
        )
    return model


def _require_file(path: Path) -> None:
    if path.is_dir():
        models = sorted(name for name in os.listdir(path) if name.endswith(".onnx"))
        inside = f": it holds {listing(models)}" if models else ""
        raise OrtmatrixError(f"{path} is a folder, not a file.", f"Name a model file{inside}.")
    if not path.exists():
        how = "is a link to a file that does not exist" if path.is_symlink() else "does not exist"
        raise OrtmatrixError(f"{path} {how}.", "Check the path.")
    if os.fsencode(path.absolute()).decode(errors="ignore").encode() != os.fsencode(
        path.absolute()
    ):
        raise OrtmatrixError(
            f"The path of {path} is not UTF-8, so onnxruntime cannot open it.", "Rename it."
        )
    if not path.is_file():
        raise OrtmatrixError(f"{path} is not a regular file.", "Save the model to a file first.")
    if path.stat().st_size == 0:
        raise OrtmatrixError(f"{path} is empty (0 bytes).", "Download or export it again.")


def _refuse_other_formats(path: Path, head: bytes) -> None:
    if head.startswith(b"\x08") and head[8:10] != b'{"':  # ir_version, which exporters put first
        return
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    found = next((_SIGNATURES[start] for start in _SIGNATURES if text.startswith(start)), None)
    if head[8:10] == b'{"':
        found = ("a safetensors checkpoint, as PyTorch models are saved", _EXPORT_TORCH)
    if head[4:8] == b"TFL3":
        found = ("a TensorFlow Lite model", _EXPORT)
    if found:
        raise OrtmatrixError(f"{path} is {found[0]}.", found[1])


def _unreadable(path: Path, head: bytes, error: Exception) -> OrtmatrixError:
    if isinstance(error, TooDeepError) or "depth" in str(error).lower():
        return OrtmatrixError(
            f"{path} nests its subgraphs deeper than the limit of about {MAX_NESTING // 3} levels.",
            "No runtime can parse that; export it with less nesting.",
        )
    if isinstance(error, TruncatedError) and head.startswith(b"\x08"):
        return OrtmatrixError(
            f"{path} is truncated: it ends in the middle of the model.",
            "Download or copy it again, and compare the sizes.",
        )
    return OrtmatrixError(
        f"{path} is not an ONNX model, or it is damaged: it does not parse.",
        "Download or export it again, and transfer it as binary.",
    )
