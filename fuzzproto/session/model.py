"""A session is a list of legs. A leg is one message from one side, held as a tree of tokens."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

# These rules are part of the model. They are defined next to their computation, which standalone scripts embed.
from fuzzproto.session.derived import Checksum as Checksum
from fuzzproto.session.derived import Count as Count
from fuzzproto.session.derived import Length as Length
from fuzzproto.session.derived import Span as Span
from fuzzproto.session.numbers import Codec

FIRST_UNNAMED_ID = 1_000_000  # for tokens that a session file gives no id


class Side(StrEnum):
    CLIENT = "client"
    SERVER = "server"

    @property
    def other(self) -> "Side":
        return Side.SERVER if self is Side.CLIENT else Side.CLIENT


class TransportType(StrEnum):
    TCP = "tcp"
    UDP = "udp"


class Kind(StrEnum):
    STRING = "string"
    NUMBER = "number"
    DELIMITER = "delimiter"
    BLOB = "blob"
    GROUP = "group"
    LENGTH = "length"
    COUNT = "count"
    CHECKSUM = "checksum"
    ECHO = "echo"
    COUNTER = "counter"


@dataclass(frozen=True, slots=True)
class Echo:
    """A value copied from the peer: whatever it sent on this connection for a token of an earlier leg."""

    leg: int
    token: int
    plus: int = 0  # for a number, which the token's codec reads and writes


@dataclass(frozen=True, slots=True)
class CounterRule:
    """A number that rises by `step` from one leg to the next, also when legs are dropped, repeated or reordered."""

    step: int = 1


@dataclass(frozen=True, slots=True)
class Calculated:
    """A value that a plugin computes. The plugin finds the token by its name."""


Rule = Span | Echo | CounterRule | Calculated


@dataclass(frozen=True, slots=True)
class Token:
    """A leaf holds its recorded bytes in `data`. With a `rule` it is derived: computed again when it is sent."""

    id: int
    kind: Kind
    data: bytes = b""
    children: tuple["Token", ...] = ()
    codec: Codec | None = None
    rule: Rule | None = None
    name: str = ""
    frozen: bool = False  # never mutated
    weight: float = 1.0
    dictionary: tuple[bytes, ...] = ()
    wrapped: bool = False  # a group that is held and mutated as plain text, and that a plugin then encodes
    grammar: str = ""  # the grammar rule that generates replacements for it

    @property
    def is_text(self) -> bool:
        if self.children:
            return all(child.is_text for child in self.children)
        if self.kind is Kind.ECHO and not self.codec:
            return self.data.isascii() and self.data.decode().isprintable()
        return self.codec.is_text if self.codec else self.kind is not Kind.BLOB


@dataclass(frozen=True, slots=True)
class Leg:
    sender: Side
    tokens: tuple[Token, ...]
    src: str = ""
    dst: str = ""
    frame: int | None = None
    missing: int = 0  # bytes that were sent, but are not in the capture
    send: bool = True
    name: str = ""  # the kind of message, according to a protocol model
    grammar: str = ""

    @property
    def data(self) -> bytes:
        return joined(self.tokens)


@dataclass(frozen=True, slots=True)
class Session:
    """The addresses only describe the recording. Nothing is ever sent to them."""

    transport: TransportType
    legs: tuple[Leg, ...]
    client: str = ""
    server: str = ""
    plugins: tuple[str, ...] = ()  # the plugins that are needed to play it

    @property
    def complete(self) -> bool:
        return not any(leg.missing for leg in self.legs)

    def sent_by(self, side: Side) -> list[int]:
        """The indexes of the legs that may be sent when playing this side."""
        return [index for index, leg in enumerate(self.legs) if leg.sender is side and leg.send]


def underived(token: Token) -> Token:
    """The token as a plain value, without its rule."""
    kind = Kind.NUMBER if token.codec else Kind.STRING if token.is_text else Kind.BLOB
    return replace(token, kind=kind, rule=None)


def walk(tokens: Iterable[Token]) -> Iterator[Token]:
    """Every token in wire order, each group before its children."""
    for token in tokens:
        yield token
        if token.children:
            yield from walk(token.children)


def leaves(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in walk(tokens) if not token.children]


def joined(tokens: Iterable[Token]) -> bytes:
    return b"".join([token.data for token in walk(tokens)])


def needs_plugin(sessions: Iterable[Session]) -> bool:
    return any(
        session.plugins or any(isinstance(token.rule, Calculated) for leg in session.legs for token in walk(leg.tokens))
        for session in sessions
    )


def port_of(address: str) -> str:
    return address.rpartition(":")[2]
