"""Puts fragmented IP packets together again."""

import struct
from collections.abc import Hashable
from dataclasses import dataclass, field

from fuzzproto.session.checksums import checksum_named


@dataclass(slots=True)
class _PartialPacket:
    pieces: dict[int, bytes] = field(default_factory=dict)
    received: int = 0
    size: int | None = None
    repeated: bool = False  # it began as a second copy of a packet that is already whole


class Fragments:
    def __init__(self) -> None:
        self._partial: dict[Hashable, _PartialPacket] = {}
        self._finished: set[Hashable] = set()
        self._abandoned = 0

    @property
    def unfinished(self) -> int:
        return self._abandoned + sum(not partial.repeated for partial in self._partial.values())

    def add(self, key: Hashable, offset: int, piece: bytes, more: bool) -> bytes | None:
        """Returns the whole payload once its last piece is here."""
        partial = self._partial.get(key)
        if partial and offset in partial.pieces:
            if partial.pieces[offset] == piece:
                return None
            if not partial.repeated:
                self._abandoned += 1  # the identifier now names another packet
            partial = None
        if partial is None:
            partial = self._partial[key] = _PartialPacket(repeated=key in self._finished)
        partial.pieces[offset] = piece
        partial.received += len(piece)
        if not more:
            partial.size = offset + len(piece)
        if partial.size is None or partial.received < partial.size:
            return None
        whole = bytearray()
        for start, data in sorted(partial.pieces.items()):
            if start > len(whole):
                return None
            whole += data[len(whole) - start :]
        del self._partial[key]
        self._finished.add(key)
        return bytes(whole[: partial.size])


def unfragmented(header: bytes, protocol: int, payload: bytes) -> bytes:
    """The whole packet, from the IP header of one of its fragments."""
    if header[0] >> 4 == 6:
        return header[:4] + struct.pack("!HB", len(payload), protocol) + header[7:40] + payload
    header = header[: (header[0] & 0xF) * 4]
    front = header[:2] + struct.pack("!H2s2xBB", len(header) + len(payload), header[4:6], header[8], protocol)
    return front + checksum_named("internet").compute(front + header[12:]).to_bytes(2) + header[12:] + payload
