"""The bytes that really passed, with the values that were live at the time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from fuzzproto.replay.player import Tap
from fuzzproto.session.model import ChannelAction, Side

_MOST_BYTES = 1 << 23


class ChannelEvent(NamedTuple):
    action: ChannelAction
    datagrams: bool = False
    port: int = 0  # that was announced for the channel, at the end that did not open it


class TranscriptEntry(NamedTuple):
    """Connections count from 1. Each opens with an empty entry from the client, or with one that has an event."""

    connection: int
    sender: Side
    data: bytes
    event: ChannelEvent | None = None


Transcript = Sequence[TranscriptEntry]


class ChannelLog(NamedTuple):
    """Each is also told whether we were the sender."""

    data: Tap
    action: Callable[[bool, ChannelAction], None]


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

    def new_channel(self, is_ours: bool, datagrams: bool, port: int) -> "ChannelLog":
        self._connections += 1
        self._entries.append(
            self._entry(self._connections, is_ours, b"", ChannelEvent(ChannelAction.OPEN, datagrams, port))
        )
        add = partial(self._add, self._connections)
        return ChannelLog(add, lambda is_ours, action: add(is_ours, b"", ChannelEvent(action)))

    def _add(self, connection: int, is_ours: bool, data: bytes, event: ChannelEvent | None = None) -> None:
        if self._room > 0:
            self._room -= len(data)
            self._entries.append(self._entry(connection, is_ours, data, event))

    def _entry(self, connection: int, is_ours: bool, data: bytes, event: ChannelEvent | None) -> TranscriptEntry:
        return TranscriptEntry(connection, self._our_side if is_ours else self._our_side.other, data, event)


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
