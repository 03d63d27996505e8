"""Gives the messages of a capture the tokens that a model's layout says they have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.extend.model import Model
from fuzzproto.infer.layouts.parts import Part, parts_of, tokens_of
from fuzzproto.infer.revise import with_tokens
from fuzzproto.session.model import Echo, Kind, Leg, Session, Token, leaves

_RELATED_LEGS = 200
_LARGEST_MESSAGE = 1 << 17


def refined(flow: Flow, model: Model, infer: Callable[[Flow], Session]) -> Session:
    """Makes a session of a flow. Messages that the model cannot parse are given to `infer`."""
    legs: list[Leg] = []
    is_known = False
    for turn in flow.turns:
        for at, data, whole in _messages(turn, model, flow.transport.has_datagrams):
            _, frame = max((offset, number) for offset, number in turn.frames if offset <= at)
            if whole and not turn.missing:
                own, is_known = [Leg(turn.sender, tokens_of(whole, data), turn.src, turn.dst, frame)], True
            else:
                own = list(infer(replace(flow, turns=[turn._replace(data=data, frames=((0, frame),))])).legs)
            legs += [with_field_echoes(leg, legs) if len(legs) < _RELATED_LEGS else leg for leg in own]
    return Session(flow.transport, tuple(legs), flow.client, flow.server) if is_known else infer(flow)


def laid_out(model: Model, data: bytes) -> Part | None:
    layout = model.layout(data)
    try:
        return None if layout is None else parts_of(layout, data)
    except Exception:  # a capture may hold anything
        return None


def _messages(turn: Turn, model: Model, is_datagram: bool) -> Iterator[tuple[int, bytes, Part | None]]:
    """Unless the model says where a message ends, it ends where its layout does."""
    at = 0
    while True:
        data = turn.data[at : at + _LARGEST_MESSAGE]
        data = data if is_datagram else data[: model.message_end(data) or None]
        whole = laid_out(model, data)
        last = whole.children[-1] if whole and len(whole.children) > 1 else None
        if whole and last and last.name == "trailing padding" and not is_datagram:
            data, whole = data[: last.start], replace(whole, end=last.start, children=whole.children[:-1])
        yield at, data, whole
        if (at := at + len(data)) >= len(turn.data):
            return


def with_field_echoes(leg: Leg, earlier: Sequence[Leg]) -> Leg:
    """Marks a field as an echo if the other side sent its value first, and the value is too unusual for chance."""
    issued: dict[bytes, tuple[int, Token]] = {}
    for number, old in enumerate(earlier):
        for leaf in leaves(old.tokens):
            issued.setdefault(leaf.data, (number, leaf))

    def related(leaf: Token) -> Token:
        number, source = issued.get(leaf.data, (0, None))
        if not source or leaf.rule or source.rule or earlier[number].sender is leg.sender:
            return leaf
        data = leaf.data
        looks_random = (
            len(set(data)) > min(2, len(data) // 2) and data.count(0) <= len(data) // 4 and not data.isalpha()
        )
        is_echo = looks_random and (len(data) >= 4 or (len(data) > 1 and leaf.name == source.name and not leaf.is_text))
        return replace(leaf, kind=Kind.ECHO, rule=Echo(number, source.id)) if is_echo else leaf

    return with_tokens(leg, related)
