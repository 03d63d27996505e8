"""A session is a list of legs. A leg is one message from one side, held as a tree of tokens."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from fuzzproto.session.addresses import AddressForm

# These rules are part of the model. They are defined next to their computation, which standalone scripts embed.
from fuzzproto.session.derived import Checksum as Checksum
from fuzzproto.session.derived import Count as Count
from fuzzproto.session.derived import Length as Length
from fuzzproto.session.derived import Padding as Padding
from fuzzproto.session.derived import Span as Span
from fuzzproto.session.numbers import Codec

FIRST_UNNAMED_ID = 1_000_000  # for tokens that a session file gives no id
TYPED_FORMATS = ("protobuf", "msgpack", "cbor", "ber", "xml", "json")


class Side(StrEnum):
    CLIENT = "client"
    SERVER = "server"

    @property
    def other(self) -> "Side":
        return Side.SERVER if self is Side.CLIENT else Side.CLIENT


class TransportType(StrEnum):
    TCP = "tcp"
    UDP = "udp"
    ETHER = "ether"  # each leg is the payload of an Ethernet frame
    IP = "ip"  # each leg is an IP packet, with its header

    @property
    def is_raw(self) -> bool:
        return self in (TransportType.ETHER, TransportType.IP)

    @property
    def has_datagrams(self) -> bool:
        return self is not TransportType.TCP


class ChannelAction(StrEnum):
    """What a leg does in place of sending bytes."""

    OPEN = "open"
    CLOSE = "close"
    START_TLS = "start-tls"


class Kind(StrEnum):
    STRING = "string"
    NUMBER = "number"
    DELIMITER = "delimiter"
    BLOB = "blob"
    GROUP = "group"
    LENGTH = "length"
    COUNT = "count"
    CHECKSUM = "checksum"
    PADDING = "padding"
    ECHO = "echo"
    COUNTER = "counter"
    PORT = "port"
    ADDRESS = "address"


@dataclass(frozen=True, slots=True)
class Echo:
    """A value copied from the peer: whatever it sent in this conversation for a token of an earlier leg."""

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


@dataclass(frozen=True, slots=True)
class Port:
    """The sender's port for a channel. We announce one that we have opened, and follow one that the peer announces."""

    channel: int


@dataclass(frozen=True, slots=True)
class Address:
    """The live IP address of one side, in the place of the recorded one."""

    side: Side
    form: AddressForm


Rule = Span | Echo | CounterRule | Calculated | Port | Address


@dataclass(frozen=True, slots=True)
class Token:
    """A leaf holds its recorded bytes in `data`. With a `rule` it is derived: computed again when it is sent.

    A group with an `encoding` has its plain form in `children`, and its recorded bytes in `data`.
    """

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
    encoding: str = ""
    typed: str = ""  # the self-describing format of which it is one whole value, which may take another type

    @property
    def is_text(self) -> bool:
        if self.children and not self.encoding:
            return all(child.is_text for child in self.children)
        if isinstance(self.rule, Address):
            return self.rule.form.is_text
        if self.encoding or (self.kind is Kind.ECHO and not self.codec):
            return self.data.isascii() and self.data.decode().isprintable()
        return self.codec.is_text if self.codec else self.kind not in (Kind.BLOB, Kind.PADDING)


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
    channel: int = 0
    action: ChannelAction | None = None

    @property
    def data(self) -> bytes:
        return joined(self.tokens)


def action_leg(sender: Side, action: ChannelAction, channel: int = 0, frame: int | None = None) -> Leg:
    """Its one token is empty and frozen, so only the heuristics for sequences apply to it."""
    return Leg(sender, (Token(0, Kind.BLOB, frozen=True),), frame=frame, channel=channel, action=action)


@dataclass(frozen=True, slots=True)
class Channel:
    """A further connection of a session. It goes to the target's own port, unless a `Port` token announces another."""

    transport: TransportType
    client: str = ""  # the addresses of the session's two sides, whichever of them opened it
    server: str = ""


@dataclass(frozen=True, slots=True)
class TlsDetails:
    """What a recording shows of the TLS or DTLS around it."""

    is_from_start: bool = False  # otherwise a leg starts it, if any does
    alpn: str = ""
    server_name: str = ""


@dataclass(frozen=True, slots=True)
class Session:
    """The addresses only describe the recording. Nothing is ever sent to them."""

    transport: TransportType
    legs: tuple[Leg, ...]
    client: str = ""
    server: str = ""
    plugins: tuple[str, ...] = ()  # the plugins that are needed to play it
    channels: tuple[Channel, ...] = ()  # from number 1 on; channel 0 is the session's own connection
    tls: TlsDetails = TlsDetails()

    def channel(self, number: int) -> Channel:
        return self.channels[number - 1] if number else Channel(self.transport, self.client, self.server)

    @property
    def starts_tls(self) -> bool:
        return any(leg.action is ChannelAction.START_TLS for leg in self.legs)

    @property
    def uses_channels(self) -> bool:
        """Whether it is more than bytes on one connection."""
        rules = (token.rule for leg in self.legs for token in walk(leg.tokens))
        has_actions = any(leg.action for leg in self.legs)
        return bool(self.channels) or has_actions or any(isinstance(rule, Address) for rule in rules)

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


def sent_leaves(tokens: Iterable[Token]) -> Iterator[Token]:
    """The tokens whose bytes are sent, one after the other. An encoded group is one of them."""
    for token in tokens:
        if token.children and not token.encoding:
            yield from sent_leaves(token.children)
        else:
            yield token


def joined(tokens: Iterable[Token]) -> bytes:
    return b"".join([token.data for token in sent_leaves(tokens)])


def needs_plugin(sessions: Iterable[Session]) -> bool:
    return any(
        session.plugins or any(isinstance(token.rule, Calculated) for leg in session.legs for token in walk(leg.tokens))
        for session in sessions
    )


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def port_of(address: str) -> str:
    return address.rpartition(":")[2]


def recorded_tls(sessions: Iterable[Session]) -> TlsDetails:
    return next((session.tls for session in sessions if session.tls != TlsDetails()), TlsDetails())
