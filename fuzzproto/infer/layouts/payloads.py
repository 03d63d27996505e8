"""Tokenizes plain messages whose frame a plugin lays out, and whose payloads are left to inference."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.extend.plugin import Plugin
from fuzzproto.extend.registry import fault_of
from fuzzproto.infer.layers import LayerTraits
from fuzzproto.infer.layouts.parts import parts_of, tokens_of
from fuzzproto.infer.revise import with_echoes_moved
from fuzzproto.infer.tokenize import LayerTokenizer, leg_of
from fuzzproto.infer.typed.detect import BINARY_FORMATS
from fuzzproto.session.model import Kind, Session, Span, Token, TransportType, joined, walk

_MESSAGES_STUDIED = 500


class _Framed(NamedTuple):
    tokens: tuple[Token, ...]  # none if the plugin has no layout for the message; then all of it is the payload
    name: str
    payload: bytes


class PayloadTokenizer:
    """The payloads of each name are studied as a service of their own. Values may be echoed from one to another."""

    def __init__(self, flows: Sequence[Flow], plugin: Plugin, effort: float, shares_work: bool) -> None:
        if unknown := set(plugin.payloads.values()) - {"", *BINARY_FORMATS}:
            known = ", ".join(BINARY_FORMATS)
            raise fault_of(type(plugin), f"payloads names the format '{min(unknown)}'; use {known}, or an empty text")
        self._plugin, self._framed = plugin, cache(self._lay_out)
        self._tokenizer = LayerTokenizer(shares_work)
        studied: dict[str, list[Turn]] = {name: [] for name in ("", *plugin.payloads)}
        for turn in [turn for flow in flows for turn in flow.turns][:_MESSAGES_STUDIED]:
            _, name, payload = self._framed(turn.data)
            studied[name].append(turn._replace(data=payload))
        self._traits = {
            name: LayerTraits(
                [replace(flows[0], transport=TransportType.UDP, turns=turns)],
                effort,
                known_format=BINARY_FORMATS.get(plugin.payloads.get(name, "")),
            )
            for name, turns in studied.items()
        }

    def _lay_out(self, data: bytes) -> _Framed:
        layout = self._plugin.plain_layout(data)
        try:
            tokens = () if layout is None else tokens_of(parts_of(layout, data), data)
        except Exception:  # a capture may hold anything
            tokens = ()
        payload = next((token for token in walk(tokens) if token.name in self._plugin.payloads), None)
        return (
            _Framed(tokens, payload.name, joined([payload]))
            if payload
            else _Framed(tokens, "", b"" if tokens else data)
        )

    def session(self, flow: Flow) -> Session:
        framed = [self._framed(turn.data) for turn in flow.turns]
        legs = [leg_of(turn, 0, each.tokens) for turn, each in zip(flow.turns, framed, strict=True)]
        places = dict(enumerate(index for index, each in enumerate(framed) if each.payload))
        messages = [self._traits[framed[at].name].layers(framed[at].payload, legs[at].sender) for at in places.values()]
        for at, tokens in zip(places.values(), self._tokenizer.tokens(messages), strict=True):
            inferred = with_echoes_moved(replace(legs[at], tokens=tokens), places)
            legs[at] = replace(inferred, tokens=_framing(inferred.tokens, framed[at]))
        return Session(flow.transport, tuple(legs), flow.client, flow.server)


def _framing(payload: tuple[Token, ...], framed: _Framed) -> tuple[Token, ...]:
    """The frame's tokens around those of the payload, which keep their ids since echoes refer to them."""
    shift = max(token.id for token in walk(payload)) + 1
    holder = next((token for token in walk(framed.tokens) if token.name == framed.name), None)

    def placed(token: Token) -> Token:
        if token is holder:
            return Token(token.id + shift, Kind.GROUP, children=payload, name=token.name)
        rule = token.rule
        if isinstance(rule, Span):
            rule = replace(rule, first=rule.first + shift, last=rule.last + shift)
        return replace(token, id=token.id + shift, rule=rule, children=tuple(map(placed, token.children)))

    return tuple(map(placed, framed.tokens)) or payload
