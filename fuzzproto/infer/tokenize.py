"""Turns the flows of one service into sessions."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.infer.content_parser import ContentParser
from fuzzproto.infer.counters import claim_counters
from fuzzproto.infer.echo_tokens import build_with_echoes, reserve_echo
from fuzzproto.infer.echoes import find_repetitions
from fuzzproto.infer.layers import LayerMap, LayerTraits
from fuzzproto.infer.lengths.formats import SEARCH_LIMIT
from fuzzproto.infer.outline import outline_tokens
from fuzzproto.infer.text_tokens import MOST_TEXT
from fuzzproto.infer.typed.claim import claim_heads
from fuzzproto.session.model import Leg, Session, Side, Token

_SEARCHED_PER_FLOW = 20_000  # bytes from each side; past that, binary data gets no search for inner lengths
_RELATED_LAYERS = 200
_MOST_PLAIN = 200_000  # decoded bytes of a flow that are divided into tokens


class Tokenizer:
    def __init__(
        self, flows: Sequence[Flow], effort: float = 1.0, shares_work: bool = False, content_share: float = 1.0
    ) -> None:
        """An `effort` below 1 shortens the searches, for a capture with many services.

        The contents of the messages get `content_share` of that effort.
        Each flow may take the same amount of work. With `shares_work`, that amount is for all of them together.
        """
        self._traits = LayerTraits(flows, effort, content_share)
        self._tokenizer = LayerTokenizer(shares_work)

    def bounds(self, flow: Flow, turn: Turn) -> Iterator[tuple[int, int]]:
        """Those of each message in a turn."""
        ends = [len(turn.data)] if turn.missing or flow.is_framed else self._traits.split(turn.data, turn.sender)
        return pairwise([0, *ends])

    def messages(self, flow: Flow) -> Iterator[tuple[Leg, bytes]]:
        """Each message, with a leg that still lacks its tokens."""
        for turn in flow.turns:
            for start, end in self.bounds(flow, turn):
                yield leg_of(turn, start, ()), turn.data[start:end]

    def outline(self, flow: Flow) -> Iterator[Leg]:
        """The same legs as a session has, but their contents are not divided."""
        for turn in flow.turns:
            for start, end in self.bounds(flow, turn):
                data = turn.data[start:end]
                yield leg_of(turn, start, outline_tokens(data, self._traits.envelope(data, turn.sender)))

    def session(self, flow: Flow) -> Session:
        messages = list(self.messages(flow))
        tokens = self._tokenizer.tokens([self._traits.layers(data, leg.sender) for leg, data in messages])
        legs = (replace(leg, tokens=own) for (leg, _), own in zip(messages, tokens, strict=True))
        return Session(flow.transport, tuple(legs), flow.client, flow.server)


class LayerTokenizer:
    def __init__(self, shares_work: bool) -> None:
        self._shares_work = shares_work
        self._plain_parsed = 0

    def tokens(self, messages: Sequence[LayerMap]) -> Sequence[tuple[Token, ...]]:
        """For a flow, surest guesses first: after encodings and envelopes, counters and echoes, then the contents."""
        layers = [layer for message in messages for layer in message.walk()]
        _claim_counters(layers)
        for layer, size in zip(layers, accumulate(layer.field_map.size for layer in layers), strict=True):
            if size <= _SEARCHED_PER_FLOW:
                claim_heads(layer.field_map, *layer.contents, layer.profile.typed)
                parser = ContentParser(layer.field_map, layer.profile.encoding, typed=layer.profile.typed)
                parser.claim_sure_lengths(*layer.contents)
        field_maps = [layer.field_map for layer in layers]
        repeated = find_repetitions(field_maps[:_RELATED_LAYERS], [layer.sender for layer in layers])
        reserved = [match for match in repeated if reserve_echo(field_maps, match)]
        self._parse_contents(messages)
        places = {
            layer.field_map: (leg, offset)
            for leg, message in enumerate(messages)
            for layer, offset in zip(list(message.walk()), message.attach_inner_layers(), strict=True)
        }
        echoes = [match.within(*places[field_maps[match.leg]], *places[field_maps[match.source]]) for match in reserved]
        tokens = build_with_echoes([message.field_map for message in messages], echoes)
        if not self._shares_work:
            for traits in {message.traits for message in messages}:
                traits.renew_budgets()
            self._plain_parsed = 0
        return tokens

    def _parse_contents(self, messages: Sequence[LayerMap]) -> None:
        searched = dict.fromkeys(Side, 0)
        for message in messages:
            waiting = list(message.walk())
            for layer in waiting:  # the list grows meanwhile
                size, profile = len(layer.field_map.data), layer.profile
                if layer is not message:
                    self._plain_parsed += min(size, MOST_TEXT)
                    if self._plain_parsed > _MOST_PLAIN:
                        continue
                encoding = profile.encoding if searched[layer.sender] < _SEARCHED_PER_FLOW else None
                parser = ContentParser(layer.field_map, encoding, profile.labels, typed=profile.typed)
                parser.parse_message(*layer.contents)
                searched[layer.sender] += min(size, SEARCH_LIMIT)
                waiting += [each for value in layer.traits.decode_values(layer) for each in value.walk()]


def leg_of(turn: Turn, start: int, tokens: tuple[Token, ...]) -> Leg:
    _, frame = turn.frames[bisect_right(turn.frames, (start, math.inf)) - 1]
    return Leg(turn.sender, tokens, turn.src, turn.dst, frame, turn.missing, send=not turn.missing)


def _claim_counters(layers: Sequence[LayerMap]) -> None:
    alike: dict[tuple[LayerTraits, Side], list[LayerMap]] = {}
    for layer in layers:
        alike.setdefault((layer.traits, layer.sender), []).append(layer)
    for own in alike.values():
        starts = [start for start, _ in (layer.contents for layer in own)]
        claim_counters([layer.field_map for layer in own], starts, own[0].profile.encoding.order)
