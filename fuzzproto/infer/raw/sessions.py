"""Tokenizes the raw flows of one service: scapy's layers first, and the usual inference for what they leave."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from fuzzproto.capture.flow import Flow
from fuzzproto.infer.layouts.parts import Part, tiled, tokens_of
from fuzzproto.infer.layouts.refine import FieldEchoes
from fuzzproto.infer.raw.addresses import with_live_addresses
from fuzzproto.infer.raw.dissection import PAYLOAD, layer_parts
from fuzzproto.infer.raw.padding import message_sizer
from fuzzproto.infer.raw.protocols import first_layer
from fuzzproto.infer.tokenize import Tokenizer
from fuzzproto.session.model import Echo, Kind, Leg, Session, Span, Token, TransportType, port_of, walk

_TEACHING_FLOWS, _TEACHING_TURNS = 50, 40
_PADDING, _PADDING_WEIGHT = "padding", 0.2


class RawTokenizer:
    def __init__(self, flows: Sequence[Flow]) -> None:
        self._transport, self._number = flows[0].transport, int(port_of(flows[0].server))
        sample = [replace(flow, turns=flow.turns[:_TEACHING_TURNS]) for flow in flows[:_TEACHING_FLOWS]]
        is_padded = self._transport is TransportType.ETHER and self._number  # IP and 802.3 state their lengths
        self._size = message_sizer([turn.data for flow in sample for turn in flow.turns]) if is_padded else len
        self._parts = cache(self._dissected)
        self._tokenizer = Tokenizer([self._payloads(flow) for flow in sample])

    def session(self, flow: Flow) -> Session:
        legs: list[Leg] = []
        echoes = FieldEchoes()
        first_ids: list[int] = []  # of each leg's payload
        for turn, inferred in zip(flow.turns, self._tokenizer.session(self._payloads(flow)).legs, strict=True):
            layers = tokens_of(Part(0, len(turn.data), "", self._parts(turn.data)), turn.data)
            first_ids.append(max(token.id for token in walk(layers)) + 1)
            payload = tuple(map(partial(_renumbered, first_ids), inferred.tokens))
            leg = replace(inferred, tokens=tuple(_finished(layer, payload, inferred) for layer in layers))
            legs.append(echoes.marked(leg))
        return Session(flow.transport, tuple(legs), flow.client, flow.server)

    def _dissected(self, data: bytes) -> list[Part]:
        layers: list[Part] = []
        with suppress(Exception):  # a capture may hold anything
            layers = tiled(layer_parts(first_layer(self._transport, self._number, data), data), 0, len(data), "")
        if not layers or layers[0].name == PAYLOAD:
            return tiled([Part(0, self._size(data), PAYLOAD)], 0, len(data), "")
        return layers

    def _payloads(self, flow: Flow) -> Flow:
        def payload(data: bytes) -> bytes:
            return next((data[part.start : part.end] for part in self._parts(data) if part.name == PAYLOAD), b"")

        return replace(flow, turns=[turn._replace(data=payload(turn.data)) for turn in flow.turns])


def _finished(layer: Token, payload: tuple[Token, ...], leg: Leg) -> Token:
    if layer.name == PAYLOAD:
        return Token(layer.id, Kind.GROUP, children=payload, name=PAYLOAD)
    return replace(layer, weight=_PADDING_WEIGHT) if layer.name == _PADDING else with_live_addresses(layer, leg.sender)


def _renumbered(first_ids: Sequence[int], token: Token) -> Token:
    """Moves a token of the latest leg's payload behind the ids of its layers."""
    rule, shift = token.rule, first_ids[-1]
    if isinstance(rule, Span):
        rule = replace(rule, first=rule.first + shift, last=rule.last + shift)
    elif isinstance(rule, Echo):
        rule = replace(rule, token=rule.token + first_ids[rule.leg])
    children = tuple(_renumbered(first_ids, child) for child in token.children)
    return replace(token, id=token.id + shift, rule=rule, children=children)
