"""Gives the messages of a capture the tokens that a model's layout says they have."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.extend.model import Model
from fuzzproto.infer.layouts.parts import Part, parts_of, tokens_of
from fuzzproto.infer.revise import with_echoes_moved, with_tokens
from fuzzproto.session.model import Echo, Kind, Leg, Session, Side, Token, leaves, walk

_RELATED_LEGS = 200
_LARGEST_MESSAGE = 1 << 17


@dataclass(slots=True)
class TokenBudget:
    """How many more tokens the layouts may make. Parsing takes time in proportion to them."""

    left: float = math.inf


def refined(flow: Flow, model: Model, infer: Callable[[Flow], Session], budget: TokenBudget | None = None) -> Session:
    """Makes a session of a flow. `infer` gets the messages that the model cannot parse, and those past the budget."""
    legs: list[Leg] = []
    echoes, is_known, budget = FieldEchoes(), False, budget or TokenBudget()
    for number, turn in enumerate(flow.turns):
        if budget.left <= 0 and not is_known:
            break
        if budget.left <= 0:
            rest = infer(replace(flow, turns=flow.turns[number:])).legs
            places = {at: len(legs) + at for at in range(len(rest))}
            legs += [with_echoes_moved(leg, places) if _has_echo(leg) else leg for leg in rest]
            break
        for at, data, whole in _messages(turn, model, flow.transport.has_datagrams):
            _, frame = turn.frames[bisect_right(turn.frames, (at, math.inf)) - 1]
            if whole and not turn.missing:
                own, is_known = [Leg(turn.sender, tokens_of(whole, data), turn.src, turn.dst, frame)], True
            else:
                own = list(infer(replace(flow, turns=[turn._replace(data=data, frames=((0, frame),))])).legs)
            budget.left -= sum(1 for leg in own for _ in walk(leg.tokens))
            legs += map(echoes.marked, own)
    return Session(flow.transport, tuple(legs), flow.client, flow.server) if is_known else infer(flow)


def _has_echo(leg: Leg) -> bool:
    return any(isinstance(token.rule, Echo) for token in walk(leg.tokens))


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


class FieldEchoes:
    """Marks a field as an echo if the other side sent its value first, and the value is too unusual for chance."""

    def __init__(self) -> None:
        self._senders: list[Side] = []
        self._issued: dict[bytes, tuple[int, Token]] = {}  # the first leg and token with each value

    def marked(self, leg: Leg) -> Leg:
        """Takes the legs of one session in order."""
        if len(self._senders) == _RELATED_LEGS:
            return leg
        own = leaves(leg.tokens)
        echoes = {leaf.id: echo for leaf in own if (echo := self._echo(leaf, leg.sender))}
        for leaf in own:
            self._issued.setdefault(leaf.data, (len(self._senders), leaf))
        self._senders.append(leg.sender)
        return with_tokens(leg, lambda leaf: echoes.get(leaf.id, leaf)) if echoes else leg

    def _echo(self, leaf: Token, sender: Side) -> Token | None:
        number, source = self._issued.get(data := leaf.data, (0, None))
        if not source or leaf.rule or source.rule or self._senders[number] is sender:
            return None
        looks_random = (
            len(set(data)) > min(2, len(data) // 2) and data.count(0) <= len(data) // 4 and not data.isalpha()
        )
        is_echo = looks_random and (len(data) >= 4 or (len(data) > 1 and leaf.name == source.name and not leaf.is_text))
        return replace(leaf, kind=Kind.ECHO, rule=Echo(number, source.id)) if is_echo else None
