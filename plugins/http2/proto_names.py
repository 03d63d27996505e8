"""Names the fields of our gRPC messages, after the .proto files or descriptor sets in FUZZPROTO_PROTO."""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from .frames import GRPC_HEAD, PLAIN_HEAD, FrameType, Http2Frame
from .headers import headers_of

if TYPE_CHECKING:
    from .proto_files import ProtoSchema

_VARINT, _COUNTED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_DEEPEST, _MOST_NAMES = 16, 400


class ProtoNames:
    def __init__(self, is_client: bool) -> None:
        self._is_client, self._files = is_client, os.environ.get("FUZZPROTO_PROTO")
        self._paths: dict[int, str] = {}  # by stream

    def note_path(self, frame: Http2Frame) -> None:
        """A request's path says what the messages on its stream hold."""
        if self._files and frame.type == FrameType.HEADERS and (path := headers_of(frame.payload).get(b":path")):
            self._paths[frame.stream] = path.decode("latin-1")

    def fields(self, frame: Http2Frame) -> dict[str, slice]:
        """The slices are of the plain frame."""
        self.note_path(frame)
        if not self._files or not frame.is_grpc or frame.payload[0]:
            return {}
        from .proto_files import read_schema

        schema = read_schema(self._files)
        if not (method := schema.methods.get(self._paths.get(frame.stream, ""))):
            return {}
        kind, data = method.request if self._is_client else method.response, frame.in_plain_form()
        whole = slice(PLAIN_HEAD.size + GRPC_HEAD.size, len(data))
        return dict(islice(_named(schema, kind, kind.rpartition(".")[2], data, whole), _MOST_NAMES))


def _named(schema: "ProtoSchema", kind: str, prefix: str, data: bytes, where: slice) -> Iterator[tuple[str, slice]]:
    seen = Counter[int]()
    for number, whole, value in _values(data, where.start, where.stop):
        if field := schema.messages.get(kind, {}).get(number):
            name = f"{prefix}.{field.name}" + (f"[{seen[number]}]" if seen[number] else "")
            seen[number] += 1
            yield f"field {name}", whole
            if field.kind in schema.messages and name.count(".") < _DEEPEST:
                yield from _named(schema, field.kind, name, data, value)
            else:
                yield name, value


def _values(data: bytes, at: int, end: int) -> Iterator[tuple[int, slice, slice]]:
    """Each field's number, where it lies, and where its value does."""
    while at < end:
        first, (key, start) = at, _varint(data, at)
        number, wire_type = divmod(key, 8)
        if wire_type == _VARINT:
            _, at = _varint(data, start)
        elif wire_type == _COUNTED:
            size, start = _varint(data, start)
            at = start + size
        else:
            at = start + _FIXED_SIZES.get(wire_type, end)
        if at <= end:
            yield number, slice(first, at), slice(start, at)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return 0, len(data) + 1
