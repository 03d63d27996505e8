"""Faults in the encoding of a group. Every other heuristic changes its plain form, and leaves the encoding right."""

from collections.abc import Callable, Iterator
from functools import cache

from fuzzproto.mutate.heuristics.base import TokenHeuristic, spread
from fuzzproto.mutate.sites import FieldInfo
from fuzzproto.session.edits import Change, Splice, append, insert, overwrite, replace, truncate
from fuzzproto.session.encodings import BlockLayout, decoded, encoding_named, family_of

_EXPANDED = 8 << 20  # bytes that a few kilobytes of compressed zeros hold
_MOST_BLOCKS = 16
# What a decoder of each family has to refuse, or to treat with care. Each is put at the start, inside and at the end.
_STRAY = {
    "base64": (b"=", b"*", b"A", b"====", b"\xff", b" ", b"\r\n", b"\0", b"-_+/"),
    "hex": (b"0", b"g", b"0x", b"-1", b" ", b"\xff\xff"),
    "percent": (b"%", b"%4", b"%zz", b"%-1", b"%u0041", b"%2541", b"%%41", b"%c0%af"),
    "utf": (b"A", b"\0\xd8", b"\xd8\0", b"\0\xdc", b"\xdc\0", b"\xff\xfe", b"\xfe\xff"),
    "hdlc": (b"\x7d", b"\x7d\x7e", b"\x7d\x7d", b"\x7d\0", b"\x7e"),
    "slip": (b"\xdb", b"\xdb\xc0", b"\xdb\xdb", b"\xdb\0", b"\xc0"),
    "dle": (b"\x10", b"\x10\x02", b"\x10\x03", b"\x10\0"),
    "cobs": (b"\xff", b"\0", b"\x01", b"\x02"),
}


def _stray_bytes(info: FieldInfo) -> Iterator[Change]:
    strays = _STRAY[family_of(info.encoding)]
    for at in (None, len(info.data) // 2, 0):
        yield from (insert(stray, at) for stray in strays)
    yield from (Splice(stray, 3000, None) for stray in strays[:3])


@cache
def _compressed_zeros(encoding: str) -> bytes:
    return encoding_named(encoding).encode(bytes(_EXPANDED))


def _broken_streams(info: FieldInfo) -> Iterator[Change]:
    data, size = info.data, len(info.data)
    header = {"gzip": 10, "zlib": 2}.get(info.encoding, 0)
    yield from (overwrite(bytes([data[at] ^ 0xFF]), at) for at in (size - 1, size - 5) if at >= 0)  # the trailer
    yield from (truncate(keep) for keep in (header, header + 1, max(0, size - 4), max(0, size - 8)))
    yield overwrite(b"\x07", header)  # a block of the reserved type
    yield overwrite(b"\x01\xff\xff\0\0", header)  # a stored block that is longer than the data
    yield Splice(b"\0\0\0\xff\xff", 5000, header, header)  # empty blocks
    yield from (append(data), replace(_compressed_zeros(info.encoding)))
    if info.encoding == "gzip":  # optional fields that are announced and missing, too long, or never ended
        yield from (overwrite(bytes([flag]), 3) for flag in (0x02, 0x04, 0x08, 0x10, 0xFF))
        yield replace(data[:3] + b"\x04" + data[4:10] + b"\xff\xff" + b"A" * 0xFFFF + data[10:])
        yield replace(data[:3] + b"\x08" + data[4:10] + b"A" * 5000 + b"\0" + data[10:])
    if info.encoding == "zlib":
        yield overwrite(b"\x78\xbb", 0)  # it asks for a preset dictionary


def _broken_blocks(info: FieldInfo) -> Iterator[Change]:
    layout, data = BlockLayout.named(info.encoding), info.data
    assert layout
    step = layout.size + layout.codec.width
    ends = [*range(step, len(data), step), len(data)]
    for end in (ends[block] for block in spread(len(ends), _MOST_BLOCKS)):
        yield overwrite(bytes([data[end - 1] ^ 1]), end - 1)
        yield Splice(b"", 0, end - layout.codec.width, end)


_FAULTS: dict[str, Callable[[FieldInfo], Iterator[Change]]] = {
    **dict.fromkeys(_STRAY, _stray_bytes),
    **dict.fromkeys(("zlib", "gzip", "deflate"), _broken_streams),
    "blocks": _broken_blocks,
}


def _broken_encodings(info: FieldInfo) -> Iterator[Change]:
    yield from _FAULTS[family_of(info.encoding)](info)
    yield truncate(len(info.data) - 1)
    yield replace(decoded(info.encoding, info.data) or b"")
    yield replace(encoding_named(info.encoding).encode(info.data))


BROKEN_ENCODING = TokenHeuristic(
    "broken-encoding", 1, lambda info: bool(info.data) and family_of(info.encoding) in _FAULTS, _broken_encodings
)
