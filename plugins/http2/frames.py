"""HTTP/2's frames (RFC 9113, sections 4 and 6), on the wire and in plain form.

In plain form a frame has its type, flags and stream, a quirk that is zero until it is mutated, a length of four bytes,
and its payload. Headers are lines of text there, and a body whose size they state follows them after an empty line.
"""

import struct
from enum import IntEnum
from typing import NamedTuple

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
END_STREAM = ACK = 0x01
END_HEADERS, PADDED, HAS_PRIORITY = 0x04, 0x08, 0x20
LARGEST_31_BITS = (1 << 31) - 1
USUAL_FRAME_SIZE = 1 << 14
WIRE_HEAD = struct.Struct(">3sBBI")
PLAIN_HEAD = struct.Struct(">BBIBI")
SETTING = struct.Struct(">HI")
GRPC_HEAD = struct.Struct(">BI")  # whether the message is compressed, and its size


class FrameType(IntEnum):
    DATA = 0
    HEADERS = 1
    PRIORITY = 2
    RST_STREAM = 3
    SETTINGS = 4
    PUSH_PROMISE = 5
    PING = 6
    GOAWAY = 7
    WINDOW_UPDATE = 8
    CONTINUATION = 9


class Http2Setting(IntEnum):
    HEADER_TABLE_SIZE = 1
    INITIAL_WINDOW_SIZE = 4
    MAX_FRAME_SIZE = 5


class Http2Frame(NamedTuple):
    type: int
    flags: int
    stream: int
    payload: bytes = b""
    quirk: int = 0
    length_error: int = 0  # by how much its length is wrong, on purpose

    @property
    def ends_stream(self) -> bool:
        has_flag = self.type in (FrameType.DATA, FrameType.HEADERS) and bool(self.flags & END_STREAM)
        return has_flag or self.type == FrameType.RST_STREAM

    @property
    def error_code(self) -> int:
        at = 4 if self.type == FrameType.GOAWAY else 0
        return int.from_bytes(self.payload[at : at + 4]) if self.type in (FrameType.GOAWAY, FrameType.RST_STREAM) else 0

    @property
    def is_grpc(self) -> bool:
        """Whether it holds exactly one message."""
        if self.type != FrameType.DATA or len(self.payload) < GRPC_HEAD.size:
            return False
        is_compressed, size = GRPC_HEAD.unpack_from(self.payload)
        return bool(is_compressed <= 1 and GRPC_HEAD.size + size == len(self.payload))

    def on_wire(self) -> bytes:
        length = min(max(len(self.payload) + self.length_error, 0), (1 << 24) - 1)
        return WIRE_HEAD.pack(length.to_bytes(3), self.type, self.flags, self.stream) + self.payload

    def in_plain_form(self) -> bytes:
        return PLAIN_HEAD.pack(self.type, self.flags, self.stream, 0, len(self.payload)) + self.payload


def wire_frame(data: bytes) -> Http2Frame:
    _, kind, flags, stream = WIRE_HEAD.unpack_from(data)
    return Http2Frame(kind, flags, stream & LARGEST_31_BITS, data[WIRE_HEAD.size :])


def streams_with_headers(data: bytes) -> set[int]:
    """The client's streams on which a header block ends. Empty, unless the bytes are nothing but whole frames."""
    streams, at = set(), 0
    while at + WIRE_HEAD.size <= len(data):
        length, kind, flags, stream = WIRE_HEAD.unpack_from(data, at)
        if kind > FrameType.CONTINUATION or stream > LARGEST_31_BITS:
            break
        if kind == FrameType.HEADERS and flags & END_HEADERS and stream % 2 and any(length):
            streams.add(stream)
        at += WIRE_HEAD.size + int.from_bytes(length)
    return streams if at == len(data) else set()


def plain_frame(message: bytes) -> Http2Frame | None:
    """None for what is no whole frame, such as the preface."""
    frames = plain_frames(message)
    return frames[0] if len(frames) == 1 and not frames[0].length_error else None


def plain_frames(data: bytes) -> list[Http2Frame]:
    """A mutation may have repeated a frame. Otherwise it is one frame, whatever its length says."""
    frames: list[Http2Frame] = []
    at = 0
    while at + PLAIN_HEAD.size <= len(data):
        kind, flags, stream, quirk, length = PLAIN_HEAD.unpack_from(data, at)
        start, at = at + PLAIN_HEAD.size, at + PLAIN_HEAD.size + length
        frames.append(Http2Frame(kind, flags, stream, data[start:at], quirk))
    if not frames or at == len(data):
        return frames
    *_, length = PLAIN_HEAD.unpack_from(data)
    payload = data[PLAIN_HEAD.size :]
    return [frames[0]._replace(payload=payload, length_error=length - len(payload))]


def window_update(stream: int, increment: int) -> Http2Frame:
    return Http2Frame(FrameType.WINDOW_UPDATE, 0, stream, increment.to_bytes(4))
