"""The bytes that really passed, fresh tickets and all."""

from typing import NamedTuple

from fuzzproto.session.model import Side

_MOST_BYTES = 1 << 23


class TranscriptEntry(NamedTuple):
    connection: int
    sender: Side
    data: bytes


class Transcript:
    """A connection opens with an empty packet from the client. Past a limit, nothing more is kept."""

    def __init__(self, side: Side) -> None:
        self.packets: list[TranscriptEntry] = []
        self._side, self._connections, self._room = side, 0, _MOST_BYTES

    def open(self) -> int:
        self._connections += 1
        self.packets.append(TranscriptEntry(self._connections, Side.CLIENT, b""))
        return self._connections

    def add(self, connection: int, is_ours: bool, data: bytes) -> None:
        if self._room > 0:
            self._room -= len(data)
            self.packets.append(TranscriptEntry(connection, self._side if is_ours else self._side.other, data))

    def append(self, other: "Transcript") -> None:
        """Its connections follow ours."""
        self.packets += [packet._replace(connection=self._connections + packet.connection) for packet in other.packets]
        self._connections += other._connections
