"""Turns the conversations that a protocol model describes into sessions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from fuzzproto.errors import ExtensionError, JobError, extension_error
from fuzzproto.extend.model import Message, Model
from fuzzproto.extend.registry import fault_of
from fuzzproto.infer.layouts.parts import parts_of, tokens_of
from fuzzproto.infer.revise import as_one_leaf
from fuzzproto.session.model import Echo, Kind, Leg, Length, Session, Side, Token, TransportType, joined, walk
from fuzzproto.session.numbers import DECIMAL, Codec


def model_sessions(model: Model, side: Side, name: str = "this model") -> list[Session]:
    conversations = list(conversations_of(model, side))
    sessions = [_session(model, messages) for messages in conversations]
    if not sessions:
        raise JobError(f"{name} has no conversations in which fuzzproto is the {side}; give a capture instead")
    unknown = _unknown_names(conversations, sessions)
    if unknown:  # messages may share their settings, even with those of the other side
        others = [_session(model, messages) for messages in conversations_of(model, side.other)]
        for name, message in _unknown_names(conversations, sessions + others).items():
            raise _fault(message, f"no message of this model has a field '{name}'")
    return sessions


def _unknown_names(conversations: Sequence[Sequence[Message]], sessions: Sequence[Session]) -> dict[str, Message]:
    known = {token.name for session in sessions for leg in session.legs for token in walk(leg.tokens)}
    return {
        name: message
        for messages in conversations
        for message in messages
        for name in (*message.frozen, *message.weights, *message.lengths, *message.choices)
        if name not in known
    }


def conversations_of(model: Model, side: Side) -> Iterator[Sequence[Message]]:
    for messages in model.conversations(side.value) or ():
        if (
            not isinstance(messages, Sequence)
            or not messages
            or not all(isinstance(each, Message) for each in messages)
        ):
            raise fault_of(model.conversations, "each conversation must be a list of Message; use 'yield [...]'")
        yield messages


def built(message: Message) -> bytes:
    if isinstance(message.value, bytes):
        return message.value
    if hasattr(message.layout, "fields_desc"):
        return bytes(message.layout(**message.value or {}) if isinstance(message.layout, type) else message.layout)
    return bytes(message.layout.build(message.value))


def _session(model: Model, messages: Sequence[Message]) -> Session:
    ends = {"client": f"client:{model.client_port or 0}", "server": f"server:{model.port}"}
    legs: list[Leg] = []
    for message in messages:
        try:
            sender, data = Side(message.sender), built(message)
            tokens = tokens_of(parts_of(message.layout, data), data)
            leg = Leg(sender, tokens, ends[sender], ends[sender.other], name=message.kind or "message")
            legs.append(_FieldSettings(message, legs).applied(leg))
        except Exception as error:
            raise extension_error(error) or _fault(message, f"{type(error).__name__}: {error}") from None
    return Session(TransportType(model.transport), tuple(legs), ends["client"], ends["server"], tuple(model.plugins))


def _fault(message: Message, problem: str) -> ExtensionError:
    return ExtensionError(*message._origin, f"in the message '{message.kind}': {problem}")


class _FieldSettings:
    """Applies a message's settings, such as its echoes, lengths and weights, to the tokens that they name."""

    def __init__(self, message: Message, earlier: Sequence[Leg]) -> None:
        self._message = message
        self._order: list[Token] = []
        self._peer_tokens = [
            (at, token) for at, leg in enumerate(earlier) if leg.sender != message.sender for token in walk(leg.tokens)
        ]

    def applied(self, leg: Leg) -> Leg:
        message = self._message
        names = {token.name for token in walk(leg.tokens)}
        for name in (name for name in (*message.echoes, *message.grammars) if name and name not in names):
            self._fail(f"it has no field '{name}'")
        leg = as_one_leaf(leg, message.echoes)
        self._order = list(walk(leg.tokens))
        tokens = tuple(self._token(token, "") for token in leg.tokens)
        return replace(leg, tokens=tokens, grammar=message.grammars.get("", ""))

    def _token(self, token: Token, outer: str) -> Token:
        message, name = self._message, token.name
        related = self._related(token) if not token.children else token
        token = replace(related, children=tuple(self._token(child, name) for child in token.children))
        if name == outer:  # the name is inherited, and the settings belong to the field around it
            return token
        choices = tuple(message.choices.get(name, ()))
        if not all(isinstance(choice, bytes) for choice in choices):
            self._fail(f"the choices for '{name}' must be bytes")
        if token.kind is Kind.NUMBER and not token.is_text and any(len(each) != len(token.data) for each in choices):
            token = replace(token, kind=Kind.BLOB, codec=None)
        weight, grammar = float(message.weights.get(name, 1)), message.grammars.get(name, "") if name else ""
        return replace(token, weight=weight, dictionary=choices, frozen=name in message.frozen, grammar=grammar)

    def _related(self, leaf: Token) -> Token:
        if source := self._message.echoes.get(leaf.name):
            for at, token in self._peer_tokens:
                if token.name == source:
                    return replace(leaf, kind=Kind.ECHO, rule=Echo(at, token.id))
            self._fail(f"no earlier message from the other side has a field '{source}'")
        if source := self._message.lengths.get(leaf.name):
            at = self._order.index(leaf)
            around = [token for token in self._order[:at] if token.name == source and leaf in walk([token])]
            counted = next((token for token in (*around[::-1], *self._order[at:]) if token.name == source), None)
            counted = counted or self._fail(f"no field '{source}' holds or follows '{leaf.name}'")
            if any(
                token.encoding and leaf in walk([token]) and counted not in walk(token.children)
                for token in self._order
            ):
                self._fail(f"'{leaf.name}' is a bit field or encoded, so only the layout can make it a length")
            size = len(joined([counted]))
            is_hex = leaf.data != DECIMAL.encode(size) and leaf.data == Codec("hex").encode(size)
            codec = Codec("hex") if is_hex else leaf.codec or self._fail(f"'{leaf.name}' is not a number")
            plus = (codec.decode(leaf.data) or (size,))[0] - size
            return replace(leaf, kind=Kind.LENGTH, codec=codec, rule=Length(counted.id, counted.id, plus))
        return leaf

    def _fail(self, problem: str) -> NoReturn:
        raise _fault(self._message, problem)
