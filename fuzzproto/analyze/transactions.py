"""Transactions, in the one form that analysis reads, whether they come from a run or from a capture."""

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


class FieldValues(NamedTuple):
    """The named values in one message."""

    kind: str | None  # the message's type; None if `values` may not list all of its fields
    values: Sequence[tuple[str, bytes]]


class TransactionDetails(NamedTuple):
    id: str
    client: str
    messages: Sequence[TranscriptEntry]
    fields: Sequence[FieldValues]  # from the side that was fuzzed
    heuristic: str = ""
    description: str = ""
    beacon: bytes | None = None
    is_whole: bool = True  # `messages` holds everything that the server under test received and sent


class Transaction(NamedTuple):
    number: int
    outcome: Outcome
    details: Callable[[], TransactionDetails]  # worked out on demand, since a run can have millions


@dataclass(frozen=True, slots=True)
class TransactionSource:
    transactions: Iterable[Transaction]
    transport: TransportType
    port: int
    side: Side  # the one that was fuzzed
    model: Model | None
    beacon_port: int | None = None
    is_capture: bool = True


def split(packets: Iterable[TranscriptEntry], model: Model | None, transport: TransportType) -> list[TranscriptEntry]:
    """Regroups packets into messages. On a stream, one side's consecutive bytes are cut where the model says."""
    packets = [packet for packet in packets if packet.data]
    if transport.has_datagrams:
        return packets
    messages = []
    for (connection, sender), run in groupby(packets, key=lambda packet: (packet.connection, packet.sender)):
        data = b"".join(packet.data for packet in run)
        for left in range(_MOST_IN_A_ROW, 0, -1):
            end = (model and left > 1 and model.message_end(data)) or len(data)
            messages.append(TranscriptEntry(connection, sender, data[:end]))
            if not (data := data[end:]):
                break
    return messages


def modelled_fields(messages: Iterable[TranscriptEntry], model: Model, side: Side) -> list[FieldValues]:
    """The fields of one side's messages. A message that the model does not recognise is given no kind."""
    ours = [message.data for message in messages if message.sender is side]
    return [
        FieldValues(
            model.kind(data) if model.recognises(data) else None, list(islice(model.features(data), _MOST_FIELDS))
        )
        for at, data in enumerate(ours)
        if model.transport == "udp" or not at or model.recognises(data)
    ]
