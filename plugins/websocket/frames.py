"""Frames on the wire (RFC 6455, section 5), and their plain form.

The plain form is the first byte, a byte of quirks, a length of four bytes, and the payload without its mask. The quirks
say how to send it. As recorded they are zero, unless the message was compressed or in fragments.
"""

import zlib
from functools import cache
from random import Random
from typing import Any

FINAL, COMPRESSED, OPCODE, CLOSE = 0x80, 0x40, 0x0F, 8  # in the first byte
FIRST_BYTES = b"\x01\x02\x41\x42\x81\x82\xc1\xc2\x88\x89\x8a"  # of a frame that continues no other
ODDITIES = _WRONG_MASKING, _WIDE, _WIDEST, _HUGE, _NEGATIVE = 1, 2, 4, 8, 16
DEFLATED, FRAGMENTED = 32, 64
PLAIN_HEADER = 6
FLUSH_MARK = b"\0\0\xff\xff"  # ends each compressed message, and is not sent
_MASKED = 0x80
_SMALLEST_WINDOW = 9  # bits; zlib's distances then fit the smallest window that a peer may ask for
_LARGEST_FRAGMENT = 4096


def plain_form(first: int, quirks: int, payload: bytes, excess: int = 0) -> bytes:
    """The length is wrong by `excess`."""
    size = min(max(0, len(payload) + excess), (1 << 32) - 1)
    return bytes([first, quirks]) + size.to_bytes(4) + payload


@cache
def plain_layout() -> Any:
    from construct import GreedyBytes, Int8ub, Int32ub, Prefixed, Struct  # it takes a while to import

    payload = Prefixed(Int32ub, Struct("payload data" / GreedyBytes))
    return Struct("flags and opcode" / Int8ub, "quirks" / Int8ub, "payload" / payload)


def stated_size(plain: bytes) -> int:
    return int.from_bytes(plain[2:PLAIN_HEADER])


def is_plain(message: bytes) -> bool:
    """Whether a recorded message is a frame in plain form."""
    return len(message) == PLAIN_HEADER + stated_size(message) and not message[1] & ~(DEFLATED | FRAGMENTED)


def close_status(plain: bytes) -> int:
    """Zero for any other frame."""
    is_close = plain[1:2] == b"\0" and plain[0] & OPCODE == CLOSE
    return int.from_bytes(plain[PLAIN_HEADER : PLAIN_HEADER + 2]) if is_close else 0


def as_sent(plain: bytes, may_deflate: bool) -> list[bytes]:
    """Compresses and divides a message as its quirks say. A length that was made wrong stays wrong by as much."""
    if len(plain) < PLAIN_HEADER:
        return [plain]
    first, quirks, payload = plain[0], plain[1], plain[PLAIN_HEADER:]
    excess = stated_size(plain) - len(payload)
    if quirks & DEFLATED and may_deflate:
        # It refers to no earlier message, so that any of those can be dropped or repeated.
        deflater = zlib.compressobj(wbits=-_SMALLEST_WINDOW)
        payload = (deflater.compress(payload) + deflater.flush(zlib.Z_SYNC_FLUSH)).removesuffix(FLUSH_MARK)
        first |= COMPRESSED
    if not quirks & FRAGMENTED or len(payload) < 2:
        return [plain_form(first, quirks, payload, excess)]
    step = min(_LARGEST_FRAGMENT, (len(payload) + 1) // 2)
    opening, *middle, last = (payload[at : at + step] for at in range(0, len(payload), step))
    return [
        plain_form(first & ~FINAL, 0, opening),
        *(plain_form(0, 0, part) for part in middle),
        plain_form(first & FINAL, quirks, last, excess),
    ]


def encoded(plain: bytes, is_from_client: bool, random: Random) -> bytes:
    """A length that was made wrong on purpose stays wrong."""
    quirks, size = sum(plain[1:2]), stated_size(plain)
    if quirks & _HUGE:
        size |= 1 << 32
    if quirks & _NEGATIVE:
        size |= 1 << 63
    mask = random.randbytes(4) if is_from_client != bool(quirks & _WRONG_MASKING) else b""
    width = 8 if size >= 1 << 16 or quirks & _WIDEST else 2 if size >= 126 or quirks & _WIDE else 0
    short = {0: size, 2: 126, 8: 127}[width]
    length = bytes([short | (_MASKED if mask else 0)]) + (size.to_bytes(width) if width else b"")
    return plain[:1] + length + mask + _masked(plain[PLAIN_HEADER:], mask)


def frame_end(data: bytes) -> int | None:
    header_size, payload_size = _header(data)
    return header_size + payload_size if len(data) >= header_size else None


def decoded(frame: bytes) -> tuple[int, bytes]:
    """The first byte, and the payload without its mask."""
    start, _ = _header(frame)
    return frame[0], _masked(frame[start:], frame[start - 4 : start] if sum(frame[1:2]) & _MASKED else b"")


def _header(frame: bytes) -> tuple[int, int]:
    """The sizes of a frame's header and of its payload."""
    second = int.from_bytes(frame[1:2])
    width = {126: 2, 127: 8}.get(second & 0x7F, 0)
    mask_size = 4 if second & _MASKED else 0
    return 2 + width + mask_size, int.from_bytes(frame[2 : 2 + width]) if width else second & 0x7F


def _masked(payload: bytes, mask: bytes) -> bytes:
    size = len(payload)
    return (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
