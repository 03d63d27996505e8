"""Joins the fragments of one side's messages, and undoes permessage-deflate (RFC 7692)."""

import zlib

from .frames import CLOSE, COMPRESSED, DEFLATED, FINAL, FLUSH_MARK, FRAGMENTED, OPCODE, plain_form

_WINDOW = 1 << 15
_LARGEST_MESSAGE = 1 << 22  # a larger one is left compressed, and in parts


class MessageReader:
    def __init__(self, is_ours: bool) -> None:
        """Only our own messages get quirks, so that the peer's compare equal however it has packed them."""
        self._is_ours = is_ours
        self._first: int | None = None  # of the message whose fragments are being joined
        self._payload = bytearray()
        self._window = b""

    def read(self, first: int, payload: bytes) -> bytes:
        """Takes a frame, and returns the message that it completes, if any, in plain form."""
        opcode = first & OPCODE
        # The peer's fragments are legs of their own in stored sessions, so they are joined only to be inflated.
        if self._first is None and 0 < opcode < CLOSE and (self._is_ours or first & COMPRESSED):
            self._first = first
        elif self._first is None or opcode:
            return plain_form(first, 0, payload)
        self._payload += payload
        if not first & FINAL and len(self._payload) < _LARGEST_MESSAGE:
            return b""
        quirks = 0 if opcode else FRAGMENTED
        first, payload = self._first | first & FINAL, bytes(self._payload)
        self._first, self._payload = None, bytearray()
        if first & COMPRESSED and first & FINAL and (plain := self._inflated(payload)) is not None:
            first, quirks, payload = first & ~COMPRESSED, quirks | DEFLATED, plain
        return plain_form(first, quirks if self._is_ours else 0, payload)

    def _inflated(self, payload: bytes) -> bytes | None:
        """Each message gets a new inflater, since a sender may end its stream and still refer to it."""
        inflater = zlib.decompressobj(-zlib.MAX_WBITS, self._window)
        try:
            plain = inflater.decompress(payload + FLUSH_MARK, _LARGEST_MESSAGE)
        except zlib.error:
            return None
        self._window = (self._window + plain)[-_WINDOW:]
        return plain if len(plain) < _LARGEST_MESSAGE else None
