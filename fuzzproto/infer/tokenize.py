"""Turns a flow into a session."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.infer.binary import binary_fields
from fuzzproto.infer.fields import Field, build_tokens
from fuzzproto.infer.framing import Framing, find_framing
from fuzzproto.infer.text import body_length, starts_as_text, text_end, text_fields
from fuzzproto.session.model import Kind, Leg, Length, Session, Side, Token, Transport


def tokenize(flow: Flow) -> Session:
    datagrams = flow.transport is Transport.UDP
    framings = {side: find_framing(_binary_turns(flow, side), datagrams) for side in Side}
    legs = (leg for turn in flow.turns for leg in _legs(turn, framings[turn.sender], datagrams))
    return Session(flow.transport, tuple(legs), flow.client, flow.server)


def _binary_turns(flow: Flow, side: Side) -> list[bytes]:
    return [
        turn.data for turn in flow.turns if turn.sender is side and not turn.missing and not starts_as_text(turn.data)
    ]


def _legs(turn: Turn, framing: Framing | None, datagrams: bool) -> Iterator[Leg]:
    ends = framing.split(turn.data) if framing and not datagrams and not turn.missing else None
    for start, end in pairwise([0, *(ends or [len(turn.data)])]):
        frame = turn.frames[bisect_right(turn.frames, start, key=lambda packet: packet[0]) - 1][1]
        tokens = tokenize_message(turn.data[start:end], framing)
        yield Leg(turn.sender, tokens, turn.src, turn.dst, frame, turn.missing, send=not turn.missing)


def tokenize_message(data: bytes, framing: Framing | None = None) -> tuple[Token, ...]:
    if framing and (length := framing.field(data)):
        fields = [*binary_fields(data, 0, length.start), *_payload(data, length.end, len(data))]
    elif not starts_as_text(data):
        return build_tokens(data, binary_fields(data, 0, len(data)))
    elif (length := body_length(data)) and isinstance(length.rule, Length):
        start, end = length.rule.first, length.rule.last
        fields = [*text_fields(data, 0, start), *_payload(data, start, end), *text_fields(data, end, len(data))]
    else:
        end = text_end(data)
        return build_tokens(data, [*text_fields(data, 0, end), *binary_fields(data, end, len(data))])
    return build_tokens(data, [*fields, length])


def _payload(data: bytes, start: int, end: int) -> list[Field]:
    if start == end:
        return [Field(start, end, Kind.BLOB)]  # an empty payload is still a place to put bytes
    split = text_fields if text_end(data, start, end) == end else binary_fields
    return [Field(start, end, Kind.GROUP), *split(data, start, end)]
