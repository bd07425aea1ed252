"""Read a model's graph while its large tensors stay in the file.

This works on protobuf's wire format, because a parser would load every weight. Each large tensor
becomes an external one that points at its own bytes in the original file.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

LARGE_TENSOR_BYTES = 1024
# Protobuf parsers, onnxruntime's among them, give up at 100 nested messages.
MAX_NESTING = 100
# The external-data location that means "the model file itself". No real file can have this name.
OWN_FILE = "\0"

# For each message, the fields that can lead to a tensor.
_PATHS_TO_TENSORS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
}
# An attribute's floats, ints and strings. One that has these holds no tensor.
_LISTS = (7, 8, 9)
_VARINT, _LENGTH_DELIMITED = 0, 2
_DATA_TYPE, _RAW_DATA, _EXTERNAL_DATA, _DATA_LOCATION = 2, 9, 13, 14
_DATA_FIELDS = {4, 5, 6, 7, _RAW_DATA, 10, 11, _EXTERNAL_DATA}
# float_data of FLOAT and double_data of DOUBLE are packed just as raw_data is.
_PACKED_LIKE_RAW = {(4, 1), (10, 11)}


class MalformedError(ValueError):
    """The bytes are not a protobuf message."""


class TruncatedError(MalformedError):
    """A field runs past the end of what holds it."""


class TooDeepError(MalformedError):
    """Messages nest deeper than any parser follows."""


class _Field(NamedTuple):
    number: int
    wire_type: int
    value: int
    start: int
    payload: int
    end: int


def read_skeleton(file: BinaryIO, size: int) -> bytes:
    return _rewrite(file, 0, size, "model", 0)


def _rewrite(file: BinaryIO, start: int, end: int, message: str, depth: int) -> bytes:
    if depth > MAX_NESTING:
        raise TooDeepError
    if message == "tensor":
        return _rewrite_tensor(file, start, end)
    pieces = []
    for field in _fields(file, start, end):
        if message == "attribute" and field.number in _LISTS:  # Trees have millions of entries.
            return _read(file, start, end)
        inner = _PATHS_TO_TENSORS[message].get(field.number)
        if inner and field.wire_type == _LENGTH_DELIMITED and field.value >= LARGE_TENSOR_BYTES:
            body = _rewrite(file, field.payload, field.end, inner, depth + 1)
            pieces.append(_length_delimited(field.number, body))
        else:
            pieces.append(_read(file, field.start, field.end))
    return b"".join(pieces)


def _rewrite_tensor(file: BinaryIO, start: int, end: int) -> bytes:
    data, kept, data_type = None, [], 0
    for field in _fields(file, start, end):
        is_external = field.number == _DATA_LOCATION and field.value != 0
        if is_external or (field.number in _DATA_FIELDS and data):
            return _read(file, start, end)
        if field.number in _DATA_FIELDS:
            data = field
        elif field.number != _DATA_LOCATION or field.wire_type != _VARINT:
            kept.append(field)
        if (field.number, field.wire_type) == (_DATA_TYPE, _VARINT):
            data_type = field.value
    if (
        data is None
        or data.wire_type != _LENGTH_DELIMITED
        or data.value < LARGE_TENSOR_BYTES
        or (data.number != _RAW_DATA and (data.number, data_type) not in _PACKED_LIKE_RAW)
    ):
        return _read(file, start, end)
    pieces = [_read(file, field.start, field.end) for field in kept]
    for key, value in (("location", OWN_FILE), ("offset", data.payload), ("length", data.value)):
        entry = _length_delimited(1, key.encode()) + _length_delimited(2, str(value).encode())
        pieces.append(_length_delimited(_EXTERNAL_DATA, entry))
    return b"".join([*pieces, _varint(_DATA_LOCATION << 3), _varint(1)])


def _fields(file: BinaryIO, at: int, end: int) -> Iterator[_Field]:
    while at < end:
        file.seek(at)
        tag = _read_varint(file)
        number, wire_type = tag >> 3, tag & 7
        if number == 0 or wire_type not in (0, 1, 2, 5):
            raise MalformedError
        value = _read_varint(file) if wire_type in (_VARINT, _LENGTH_DELIMITED) else 0
        payload = file.tell()
        stop = payload + {_VARINT: 0, 1: 8, _LENGTH_DELIMITED: value, 5: 4}[wire_type]
        if stop > end:
            raise TruncatedError
        yield _Field(number, wire_type, value, at, payload, stop)
        at = stop


def _read_varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = file.read(1)
        if not byte:
            raise TruncatedError
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise MalformedError


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _length_delimited(number: int, body: bytes) -> bytes:
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(body)) + body
