"""The bytes that really passed, with the values that were live at the time."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from fuzzproto.replay.player import Tap
from fuzzproto.session.model import Side

_MOST_BYTES = 1 << 23


class TranscriptEntry(NamedTuple):
    """Connections count from 1. Each opens with an empty entry from the client."""

    connection: int
    sender: Side
    data: bytes


Transcript = Sequence[TranscriptEntry]


class TranscriptWriter:
    """Past a limit, nothing more is kept."""

    def __init__(self, our_side: Side) -> None:
        self._entries: list[TranscriptEntry] = []
        self._our_side, self._connections, self._room = our_side, 0, _MOST_BYTES

    @property
    def transcript(self) -> Transcript:
        return tuple(self._entries)

    def new_connection(self) -> Tap:
        self._connections += 1
        self._entries.append(TranscriptEntry(self._connections, Side.CLIENT, b""))
        return partial(self._add, self._connections)

    def _add(self, connection: int, is_ours: bool, data: bytes) -> None:
        if self._room > 0:
            self._room -= len(data)
            self._entries.append(TranscriptEntry(connection, self._our_side if is_ours else self._our_side.other, data))


def concatenated(transcripts: Iterable[Transcript]) -> Transcript:
    """One after the other, with their connections numbered through, up to the same limit."""
    entries: list[TranscriptEntry] = []
    earlier, room = 0, _MOST_BYTES
    for transcript in transcripts:
        if room > 0:
            entries += [entry._replace(connection=earlier + entry.connection) for entry in transcript]
            earlier += max((entry.connection for entry in transcript), default=0)
            room -= sum(len(entry.data) for entry in transcript)
    return tuple(entries)
