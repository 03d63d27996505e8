"""Turns the flows of one service into sessions."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.binary_lengths import SEARCH_LIMIT
from fuzzproto.infer.content_parser import ContentParser
from fuzzproto.infer.counters import claim_counters
from fuzzproto.infer.echo_tokens import build_with_echoes, reserve_echo
from fuzzproto.infer.echoes import find_repetitions
from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.service_traits import ProtocolProfile, learn_profiles
from fuzzproto.session.model import Leg, Session, Side

_SEARCHED_PER_FLOW = 20_000  # bytes from each side; past that, binary data gets no search for inner lengths
_RELATED_LEGS = 200


class Tokenizer:
    def __init__(self, flows: Sequence[Flow], effort: float = 1.0) -> None:
        """An `effort` below 1 shortens the searches, for a capture with many services."""
        self._profiles = learn_profiles(flows, effort)

    def messages(self, flow: Flow) -> Iterator[tuple[Leg, bytes]]:
        """Each message, with a leg that still lacks its tokens."""
        for turn in flow.turns:
            ends = [len(turn.data)] if turn.missing or flow.is_framed else self._profiles[turn.sender].split(turn.data)
            for start, end in pairwise([0, *ends]):
                _, frame = turn.frames[bisect_right(turn.frames, (start, math.inf)) - 1]
                yield (
                    Leg(turn.sender, (), turn.src, turn.dst, frame, turn.missing, send=not turn.missing),
                    turn.data[start:end],
                )

    def session(self, flow: Flow) -> Session:
        """Tokenizes a flow, surest guesses first: framing and checksums, counters and echoes, then the contents."""
        messages = list(self.messages(flow))
        senders = [leg.sender for leg, _ in messages]
        field_maps = [FieldMap(data) for _, data in messages]
        contents = [
            _claim_envelope(*each) for each in zip(field_maps, map(self._profiles.__getitem__, senders), strict=True)
        ]
        starts = [start for start, _ in contents]
        for side, profile in self._profiles.items():
            own = [number for number, sender in enumerate(senders) if sender is side]
            claim_counters(
                [field_maps[number] for number in own], [starts[number] for number in own], profile.encoding.order
            )
        reserved = [
            match for match in find_repetitions(field_maps[:_RELATED_LEGS], senders) if reserve_echo(field_maps, match)
        ]
        searched = dict.fromkeys(Side, 0)
        for field_map, sender, content in zip(field_maps, senders, contents, strict=True):
            profile = self._profiles[sender]
            parser = ContentParser(
                field_map,
                profile.encoding if searched[sender] < _SEARCHED_PER_FLOW else None,
                profile.labels,
                typed=profile.typed,
            )
            parser.parse_message(*content)
            searched[sender] += min(len(field_map.data), SEARCH_LIMIT)
        legs = (
            replace(leg, tokens=tokens)
            for (leg, _), tokens in zip(messages, build_with_echoes(field_maps, reserved), strict=True)
        )
        return Session(flow.transport, tuple(legs), flow.client, flow.server)


def _claim_envelope(field_map: FieldMap, profile: ProtocolProfile) -> tuple[int, int]:
    """Claims the message's lengths and checksum, and returns the range of its contents."""
    envelope, start, end = profile.envelope(field_map.data)
    for field in envelope:
        field_map.claim(field)
    for at in profile.header_cuts if start else ():
        field_map.cut(at)
    return start, end
