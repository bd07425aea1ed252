"""Reading the user's inputs and expected outputs, and saving ours. Nothing is ever unpickled."""

import base64
import io
import json
import mimetypes
import os
import re
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import GraphProto, ValueInfoProto, numpy_helper

from ortmatrix.errors import OrtmatrixError
from ortmatrix.model.facts import required_inputs
from ortmatrix.runtimes.probing.values import Array, Value, Values, is_text
from ortmatrix.workspace.destinations import require_writable
from ortmatrix.workspace.files import (
    folder_beside,
    move_together,
    read_json,
    replacing,
    write_atomically,
)

_FORMATS = "Use .npz, .npy, JSON, Polygraphy's JSON, or a test_data_set_N folder."
_SAMPLE_KEY = re.compile(r"sample_(\d+)/(.*)", re.DOTALL)
# The key for an array that has no name in its file. It is matched to the only input or output.
UNNAMED = ""
_OWN_MARK = ".ortmatrix"

RawSample = dict[str, Any]
Named = Mapping[str, Value]


def read_samples(path: Path, declared: Sequence[ValueInfoProto], role: str) -> list[RawSample]:
    """Read the samples in a file or folder.

    `role` is "input" or "output", as the files of a test_data_set folder are named.
    """
    if not path.exists():
        raise OrtmatrixError(f"{path} does not exist.", "Check the path.")
    try:
        samples = _read_folders(path, declared, role) if path.is_dir() else _read_file(path)
    except (OrtmatrixError, OSError, MemoryError):
        raise
    except Exception as error:  # NumPy, zipfile, zlib and protobuf each have their own classes.
        if "pickle" in str(error):
            raise OrtmatrixError(
                f"{path} holds pickled Python objects, which are never loaded.",
                "Save plain arrays, with strings as np.array(texts, dtype=str), or use JSON.",
            ) from None
        raise OrtmatrixError(f"{path} is damaged or cut short: {error}.", _FORMATS) from None
    if not samples:
        raise OrtmatrixError(f"{path} holds no {role}s.", _FORMATS)
    return samples


def _read_file(path: Path) -> list[RawSample]:
    with path.open("rb") as file:
        head = file.read(6)
    if head.startswith((b"PK", b"\x93NUMPY", b"\x80")):
        return _read_numpy(path)
    if path.suffix.lower() in (".npz", ".npy", ".pb"):
        raise OrtmatrixError(f"{path} is not a NumPy file, or it is empty.", _FORMATS)
    if (kind := mimetypes.guess_type(path)[0] or "").startswith(("image/", "audio/", "video/")):
        raise OrtmatrixError(
            f"{path} is a media file ({kind}), and a model takes tensors.",
            "Preprocess it as your program does, and save the tensors with np.savez('inputs.npz', "
            "NAME=array). Or have them recorded: ortmatrix record -o calls -- python app.py",
        )
    document = read_json(path)
    if isinstance(document, dict):
        return [_from_json(document)]
    if document and isinstance(document, list) and all(isinstance(d, dict) for d in document):
        return [_from_json(sample) for sample in document]
    return [{UNNAMED: document}]


def _read_numpy(source: Path | io.BytesIO) -> list[RawSample]:
    loaded = np.load(source, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return [{UNNAMED: loaded}]
    samples: defaultdict[int, RawSample] = defaultdict(dict)
    with loaded:
        for key in loaded.files:
            if not isinstance(array := loaded[key], np.ndarray):
                raise ValueError("it is an archive of pickles or other files")
            numbered = _SAMPLE_KEY.fullmatch(key)
            number, name = (int(numbered[1]), numbered[2]) if numbered else (0, key)
            samples[number][UNNAMED if loaded.files == ["arr_0"] else name] = array
    return [samples[number] for number in sorted(samples)] or [{}]


def _from_json(sample: dict[str, Any]) -> RawSample:
    def from_polygraphy(value: Any) -> Any:
        if isinstance(value, dict) and "polygraphy_class" in value and "values" in value:
            return from_polygraphy(value["values"])
        if isinstance(value, dict) and isinstance(value.get("array"), str):
            text = value["array"]
            data = base64.b64decode(text) if text.isascii() else text.encode("latin-1")
            return next(iter(_read_numpy(io.BytesIO(data))[0].values()))
        return value

    return {name: from_polygraphy(value) for name, value in sample.items()}


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = (re.fullmatch(pattern, path.name) for path in folder.iterdir())
    return [folder / m[0] for m in sorted(filter(None, found), key=lambda m: int(m[1]))]


def _read_folders(folder: Path, declared: Sequence[ValueInfoProto], role: str) -> list[RawSample]:
    by_name = {value.name: value for value in declared}
    samples = []
    for data_set in _numbered(folder, r"test_data_set_(\d+)") or [folder]:
        sample: RawSample = {}
        for file in _numbered(data_set, rf"{role}_(\d+)\.pb"):
            position = int(file.stem.rpartition("_")[2])
            value = (
                declared[position] if position < len(declared) else ValueInfoProto(name=file.name)
            )
            name, data = _read_proto(file, value.type)
            is_named = name in by_name or (name and position >= len(declared))
            sample[name if is_named else value.name] = data
        samples += [sample] if sample or not declared else []
    return samples


def _read_proto(file: Path, kind: onnx.TypeProto) -> tuple[str, Any]:
    data = file.read_bytes()
    if kind.HasField("sequence_type"):
        sequence = onnx.SequenceProto.FromString(data)
        _refuse_external(file, sequence.tensor_values)
        return sequence.name, numpy_helper.to_list(sequence)
    if kind.HasField("map_type"):
        mapping = onnx.MapProto.FromString(data)
        _refuse_external(file, mapping.values.tensor_values)
        return mapping.name, numpy_helper.to_dict(mapping)
    if kind.HasField("optional_type"):
        optional = onnx.OptionalProto.FromString(data)
        _refuse_external(file, [optional.tensor_value, *optional.sequence_value.tensor_values])
        is_empty = not (optional.HasField("tensor_value") or optional.HasField("sequence_value"))
        return optional.name, None if is_empty else numpy_helper.to_optional(optional)
    tensor = onnx.TensorProto.FromString(data)
    _refuse_external(file, [tensor])
    return tensor.name, numpy_helper.to_array(tensor)


def _refuse_external(file: Path, tensors: Sequence[onnx.TensorProto]) -> None:
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in tensors):
        raise OrtmatrixError(f"{file} keeps its data in another file.", "Save it with its data.")


def write_data_sets(
    folder: Path, graph: GraphProto, samples: Iterable[tuple[Named, Named]]
) -> None:
    """Write inputs and outputs as test_data_set folders, in place of our earlier ones."""
    old = _numbered(folder, r"test_data_set_(\d+)") if folder.is_dir() else []
    if foreign := [path for path in old if not (path / _OWN_MARK).is_file()]:
        raise OrtmatrixError(
            f"{foreign[0]} was not written by ortmatrix, so it is kept.", "Name another folder."
        )
    require_writable(folder)
    ports = {"input": [*required_inputs(graph), *graph.input], "output": graph.output}
    places = {role: [value.name for value in values] for role, values in ports.items()}
    stale = {file for path in old for file in _numbered(path, r"(?:in|out)put_(\d+)\.pb")}
    moves, unused = {}, set(old)
    # One sample is in memory at a time, and none is in place until all are written.
    with folder_beside(folder / _OWN_MARK) as temporary:
        for number, sides in enumerate(samples):
            unused.discard(data_set := folder / f"test_data_set_{number}")
            files = {
                f"{role}_{places[role].index(name)}.pb": _as_proto(name, value)
                for role, values in zip(ports, sides, strict=True)
                for name, value in values.items()
            }
            for name, content in {_OWN_MARK: b"", **files}.items():
                (temporary / f"{number}-{name}").write_bytes(content)
                moves[temporary / f"{number}-{name}"] = data_set / name
        for path in moves.values():
            path.parent.mkdir(exist_ok=True)
        move_together(moves)
    for path in stale - set(moves.values()):
        path.unlink()
    for path in unused:
        if os.listdir(path) == [_OWN_MARK]:
            shutil.rmtree(path)


def _as_proto(name: str, value: Value) -> bytes:
    def floats(scores: dict[Any, Any]) -> dict[Any, Any]:
        return {key: np.array(score) for key, score in scores.items()}

    proto: Message
    if isinstance(value, list):
        items = [floats(item) if isinstance(item, dict) else item for item in value]
        proto = numpy_helper.from_list(items, name)
    elif isinstance(value, dict):
        proto = numpy_helper.from_dict(floats(value), name)
    elif isinstance(value, np.ndarray):
        proto = numpy_helper.from_array(value, name)
    else:
        proto = numpy_helper.from_optional(None, name)
    return proto.SerializeToString()


def saved_suffix(declared: Sequence[ValueInfoProto]) -> str:
    return ".npz" if all(value.type.HasField("tensor_type") for value in declared) else ".json"


def write_samples(samples: Sequence[Values], path: Path) -> None:
    """Write what `read_samples` reads back."""
    if path.suffix == ".json":
        write_atomically(path, json.dumps([_plain(dict(sample.items())) for sample in samples]))
        return
    is_single = len(samples) == 1
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for number, sample in enumerate(samples):
            for name, value in sample.items():
                key = name if is_single else f"sample_{number}/{name}"
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, _storable(np.asarray(value)), allow_pickle=False)


def _storable(array: Array) -> Array:
    """Convert an array losslessly to a built-in NumPy dtype."""
    if is_text(array):
        return array.astype(str)
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def _plain(value: Value) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return _storable(value).tolist() if isinstance(value, np.ndarray) else value
