"""Puts fragmented IP packets together again."""

from collections.abc import Hashable
from dataclasses import dataclass, field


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
