"""What analysis works on, whether it comes from a run or from a capture."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from fuzzproto.extend.model import Model
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.transcript import TranscriptEntry
from fuzzproto.session.model import Side, TransportType

_MOST_IN_A_ROW = 200
_MOST_FIELDS = 300


class Fields(NamedTuple):
    """Of one message."""

    kind: str | None  # None where a field that is not listed need not be missing
    values: Sequence[tuple[str, bytes]]


class Details(NamedTuple):
    id: str
    client: str
    messages: Sequence[TranscriptEntry]
    fields: Sequence[Fields]  # from the side that was fuzzed
    heuristic: str = ""
    description: str = ""
    beacon: bytes | None = None
    is_whole: bool = True  # the messages are all that the server under test heard and said


class Transaction(NamedTuple):
    number: int
    outcome: Outcome
    details: Callable[[], Details]  # worked out on demand, since a run can have millions


@dataclass(frozen=True, slots=True)
class Source:
    transactions: Iterable[Transaction]
    transport: TransportType
    port: int
    side: Side  # the one that was fuzzed
    model: Model | None
    beacon_port: int | None = None
    is_capture: bool = True


def split(packets: Iterable[TranscriptEntry], model: Model | None, transport: TransportType) -> list[TranscriptEntry]:
    """Packets as messages. On a stream, what one side says in a row is cut where the model says."""
    packets = [packet for packet in packets if packet.data]
    if transport is TransportType.UDP:
        return packets
    messages = []
    for (connection, sender), run in groupby(packets, key=lambda packet: packet[:2]):
        data = b"".join(packet.data for packet in run)
        for left in range(_MOST_IN_A_ROW, 0, -1):
            end = (model and left > 1 and model.message_end(data)) or len(data)
            messages.append(TranscriptEntry(connection, sender, data[:end]))
            if not (data := data[end:]):
                break
    return messages


def modelled_fields(messages: Iterable[TranscriptEntry], model: Model, side: Side) -> list[Fields]:
    """Nothing counts as missing from a fragment that the model does not know for a message."""
    ours = [message.data for message in messages if message.sender is side]
    return [
        Fields(model.kind(data) if model.recognises(data) else None, list(islice(model.features(data), _MOST_FIELDS)))
        for at, data in enumerate(ours)
        if model.transport == "udp" or not at or model.recognises(data)
    ]
