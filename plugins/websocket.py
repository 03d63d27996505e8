"""WebSocket (RFC 6455), for either side.

In plain text a frame is its first byte, a byte of quirks, a length of four bytes, and the payload without its mask.
The quirks are zero until they are mutated.
"""

import base64
import hashlib
import re

from fuzzproto import Outgoing, Plugin, Sender

_HANDSHAKE = re.compile(rb"GET |HTTP/")  # no frame starts like this
_VALUE = re.compile(rb"(?im)^Sec-WebSocket-(Key|Accept): *(\S+)")
_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_CLOSE, _MASKED = 8, 0x80
_QUIRKS = _WRONG_MASKING, _WIDE, _WIDEST, _HUGE, _NEGATIVE = 1, 2, 4, 8, 16


class WebSocket(Plugin):
    computes = ("key", "accept")
    wraps = ("frame",)

    def __init__(self) -> None:
        self._key = b""

    def fields(self, message: bytes) -> dict[str, slice]:
        if not _HANDSHAKE.match(message):
            return {"frame": slice(None), "quirks": slice(1, 2)}
        return {found[1].decode().lower(): slice(*found.span(2)) for found in _VALUE.finditer(message)}

    def compute(self, name: str, leg: Outgoing) -> bytes:
        return base64.b64encode(
            self.random.randbytes(16) if name == "key" else hashlib.sha1(self._key + _GUID).digest()
        )

    def heuristics(self, name: str, value: bytes) -> dict[str, list[bytes]]:
        return {"odd-frame": [bytes([quirk]) for quirk in _QUIRKS]} if name == "quirks" else {}

    def wrap(self, name: str, leg: Outgoing) -> bytes:
        plain = leg["frame"]
        first = plain[: 6 + int.from_bytes(plain[2:6])]
        times = len(plain) // len(first) if plain else 0
        return self._frame(first) * times if plain == first * times else self._frame(plain)

    def _frame(self, plain: bytes) -> bytes:
        """A length that was made wrong on purpose stays wrong."""
        quirks, size = sum(plain[1:2]), int.from_bytes(plain[2:6])
        if quirks & _HUGE:
            size |= 1 << 32
        if quirks & _NEGATIVE:
            size |= 1 << 63
        mask = self.random.randbytes(4) if (self.side == "client") != bool(quirks & _WRONG_MASKING) else b""
        width = 8 if size >= 1 << 16 or quirks & _WIDEST else 2 if size >= 126 or quirks & _WIDE else 0
        short = {0: size, 2: 126, 8: 127}[width]
        length = bytes([short | (_MASKED if mask else 0)]) + (size.to_bytes(width) if width else b"")
        return plain[:1] + length + mask + _masked(plain[6:], mask)

    def message_end(self, data: bytes) -> int | None:
        if _HANDSHAKE.match(data):
            return data.index(b"\r\n\r\n") + 4 if b"\r\n\r\n" in data else None
        header_size, payload_size = _header(data)
        return header_size + payload_size if len(data) >= header_size else None

    def unwrap(self, message: bytes, sender: Sender) -> bytes:
        if _HANDSHAKE.match(message):
            return message
        start, _ = _header(message)
        payload = _masked(message[start:], message[start - 4 : start] if message[1] & _MASKED else b"")
        return message[:1] + b"\0" + len(payload).to_bytes(4) + payload

    def received(self, message: bytes) -> None:
        if found := _VALUE.search(message):
            self._key = found[2]
        if message[0] & 0x0F == _CLOSE and not _HANDSHAKE.match(message) and int.from_bytes(message[6:8]) > 1001:
            self.reject(f"closed with status {int.from_bytes(message[6:8])}")


def _header(frame: bytes) -> tuple[int, int]:
    """The sizes of a frame's header and of its payload."""
    second = int.from_bytes(frame[1:2])
    width = {126: 2, 127: 8}.get(second & 0x7F, 0)
    mask_size = 4 if second & _MASKED else 0
    return 2 + width + mask_size, int.from_bytes(frame[2 : 2 + width]) if width else second & 0x7F


def _masked(payload: bytes, mask: bytes) -> bytes:
    size = len(payload)
    return (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
