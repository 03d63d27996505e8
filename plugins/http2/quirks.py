"""Unusual ways to send a frame, some allowed and some not. A plain frame's quirk is the number of one of them.

Findings store these numbers, so they must not change.
"""

from collections.abc import Callable

from .frames import (
    END_HEADERS,
    END_STREAM,
    HAS_PRIORITY,
    LARGEST_31_BITS,
    PADDED,
    SETTING,
    USUAL_FRAME_SIZE,
    FrameType,
    Http2Frame,
    Http2Setting,
    window_update,
)

_Quirk = Callable[[Http2Frame], list[Http2Frame]]
_MANY = 1000
_MOST_PIECES = 2000
_UNKNOWN_TYPE = 0xFA
_CANCEL = (8).to_bytes(4)
_PING = Http2Frame(FrameType.PING, 0, 0, bytes(8))


def continued(frame: Http2Frame, size: int) -> list[Http2Frame]:
    """A header block in pieces of this size."""
    if len(frame.payload) <= size:
        return [frame]
    first, *middle, last = (frame.payload[at : at + size] for at in range(0, len(frame.payload), size))
    return [
        frame._replace(flags=frame.flags & ~END_HEADERS, payload=first),
        *(Http2Frame(FrameType.CONTINUATION, 0, frame.stream, piece) for piece in middle),
        Http2Frame(FrameType.CONTINUATION, frame.flags & END_HEADERS, frame.stream, last),
    ]


def _with_in_between(frame: Http2Frame, others: list[Http2Frame], stream: int) -> list[Http2Frame]:
    """The other frames come before an empty CONTINUATION, on the given stream, ends the block."""
    last = Http2Frame(FrameType.CONTINUATION, frame.flags & END_HEADERS, stream)
    return [frame._replace(flags=frame.flags & ~END_HEADERS), *others, last]


def _padded(frame: Http2Frame, stated: int, actual: int) -> list[Http2Frame]:
    return [frame._replace(flags=frame.flags | PADDED, payload=bytes([stated]) + frame.payload + bytes(actual))]


def _depending_on(frame: Http2Frame, stream: int) -> list[Http2Frame]:
    return [frame._replace(flags=frame.flags | HAS_PRIORITY, payload=stream.to_bytes(4) + b"\xff" + frame.payload)]


def _small_size(frame: Http2Frame) -> int:
    return len(frame.payload) // _MOST_PIECES + 1


def _in_small_pieces(frame: Http2Frame) -> list[Http2Frame]:
    size = _small_size(frame)
    pieces = (frame.payload[at : at + size] for at in range(0, len(frame.payload), size))
    return [*(Http2Frame(FrameType.DATA, 0, frame.stream, piece) for piece in pieces), frame._replace(payload=b"")]


def _setting(setting: Http2Setting, value: int) -> Http2Frame:
    return Http2Frame(FrameType.SETTINGS, 0, 0, SETTING.pack(setting, value))


def _reset(frame: Http2Frame) -> Http2Frame:
    return Http2Frame(FrameType.RST_STREAM, 0, frame.stream, _CANCEL)


# Each puts another frame before or after the last frame of a leg, where the stream's state may not expect it.
_NEIGHBOURS: dict[int, _Quirk] = {
    1: lambda frame: [frame, _reset(frame)],
    2: lambda frame: [_reset(frame), frame],
    3: lambda frame: [frame, _reset(frame), frame],
    4: lambda frame: [frame, Http2Frame(FrameType.DATA, END_STREAM, frame.stream, b"late")],
    5: lambda frame: [frame, Http2Frame(FrameType.HEADERS, END_STREAM | END_HEADERS, frame.stream)],
    6: lambda frame: [frame, Http2Frame(FrameType.CONTINUATION, END_HEADERS, frame.stream)],
    7: lambda frame: [Http2Frame(FrameType.GOAWAY, 0, 0, bytes(8)), frame],
    8: lambda frame: [frame, Http2Frame(FrameType.GOAWAY, 0, 0, b"\xff" * 8)],
    9: lambda frame: [frame, Http2Frame(FrameType.PUSH_PROMISE, END_HEADERS, frame.stream, (2).to_bytes(4))],
    10: lambda frame: [Http2Frame(FrameType.PRIORITY, 0, frame.stream, frame.stream.to_bytes(4) + b"\0"), frame],
    11: lambda frame: [frame, window_update(frame.stream, 0)],
    12: lambda frame: [frame, window_update(frame.stream, LARGEST_31_BITS)],
    13: lambda frame: [frame, _setting(Http2Setting.INITIAL_WINDOW_SIZE, 0)],
    14: lambda frame: [frame, _setting(Http2Setting.INITIAL_WINDOW_SIZE, LARGEST_31_BITS)],
    15: lambda frame: [frame, _setting(Http2Setting.HEADER_TABLE_SIZE, 0)],
    16: lambda frame: [Http2Frame(_UNKNOWN_TYPE, 0xFF, frame.stream, bytes(8)), frame],
    17: lambda frame: [Http2Frame(_UNKNOWN_TYPE, 0, frame.stream, bytes(USUAL_FRAME_SIZE + 1)), frame],
    18: lambda frame: [*[_PING] * _MANY, frame],
}
_OF_DATA: dict[int, _Quirk] = {
    32: lambda frame: _padded(frame, 0, 0),
    33: lambda frame: _padded(frame, 255, 255),
    34: lambda frame: _padded(frame, min(len(frame.payload) + 1, 255), 0),
    35: lambda frame: _padded(frame._replace(payload=b""), 255, 0),
    36: _in_small_pieces,
    37: lambda frame: [*[Http2Frame(FrameType.DATA, 0, frame.stream)] * _MANY, frame],
}
_OF_HEADERS: dict[int, _Quirk] = {
    **{number + 16: _OF_DATA[number] for number in (32, 33, 34, 35)},
    52: lambda frame: _depending_on(frame, 0),
    53: lambda frame: _depending_on(frame, frame.stream),
    54: lambda frame: continued(frame, _small_size(frame)),
    55: lambda frame: _with_in_between(frame, [_PING], frame.stream),
    56: lambda frame: _with_in_between(frame, [], frame.stream ^ 2),
    57: lambda frame: _with_in_between(
        frame, [Http2Frame(FrameType.CONTINUATION, 0, frame.stream)] * _MANY, frame.stream
    ),
}
HUFFMAN = 64
# RFC 7541, sections 5 and 6.
_OF_BLOCKS: dict[int, Callable[[bytes], bytes]] = {
    65: lambda block: block[:-1],
    66: lambda block: block + b"\x80",  # index 0
    67: lambda block: block + b"\xff\xff\xff\x03",  # an index beyond the table
    68: lambda block: block + b"\xff" + b"\xff" * 10 + b"\x01",  # an index of over 64 bits
    69: lambda block: block + b"\x00\x01x\x7f\xff\xff\xff\xff\x07",  # a value of 2 GB that does not follow
    70: lambda block: block + b"\x00\x01x\x84\xff\xff\xff\xff",  # Huffman's end-of-string symbol
    71: lambda block: b"\x3f\xff\xff\xff\xff\x07" + block,  # a table of 2 GB
    72: lambda block: block + b"\x20",  # a change of the table's size that comes too late
    73: lambda block: block + b"\xbe" * 10 * _MANY,  # the newest entry, again and again
}
_OF_PREFACE: dict[int, Callable[[bytes], bytes]] = {
    80: lambda preface: b"",
    81: lambda preface: preface[:-1],
    82: lambda preface: preface.partition(b"SM")[0],
    83: lambda preface: preface.replace(b"2.0", b"1.1"),
    84: lambda preface: preface * 2,
}

ANY_FRAME = [*_NEIGHBOURS]
SETTINGS_FRAME = [*_NEIGHBOURS, *_OF_PREFACE]
DATA_FRAME = [*_NEIGHBOURS, *_OF_DATA]
HEADERS_FRAME = [*_NEIGHBOURS, *_OF_HEADERS, HUFFMAN, *_OF_BLOCKS]


def block_with_quirk(block: bytes, quirk: int) -> bytes:
    return _OF_BLOCKS[quirk](block) if quirk in _OF_BLOCKS else block


def preface_with_quirk(preface: bytes, quirk: int) -> bytes:
    return _OF_PREFACE[quirk](preface) if quirk in _OF_PREFACE else preface


def frames_with_quirk(frames: list[Http2Frame], quirk: int) -> list[Http2Frame]:
    """`frames` are those of one plain frame: headers come first, and data last."""
    if quirk in _OF_HEADERS:
        return [*_OF_HEADERS[quirk](frames[0]), *frames[1:]]
    change = _NEIGHBOURS.get(quirk) or _OF_DATA.get(quirk)
    return [*frames[:-1], *change(frames[-1])] if change else frames
