"""Reads a session file. docs/reference/session-file.md describes the format."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, starmap

from fuzzproto.session import checksums, encodings, numbers, strict_yaml
from fuzzproto.session.addresses import AddressForm
from fuzzproto.session.derived import CHARACTERS
from fuzzproto.session.lost_echoes import without_lost_echoes
from fuzzproto.session.model import (
    FIRST_UNNAMED_ID,
    TYPED_FORMATS,
    Address,
    Calculated,
    Channel,
    ChannelAction,
    Checksum,
    Count,
    CounterRule,
    Echo,
    Kind,
    Leg,
    Length,
    Padding,
    Port,
    Session,
    Side,
    Span,
    TlsDetails,
    Token,
    TransportType,
    action_leg,
    walk,
)
from fuzzproto.session.numbers import DECIMAL, Codec
from fuzzproto.session.render import with_derived_values
from fuzzproto.session.strict_yaml import Node

VERSION = 2

_OPTIONS = {
    Kind.STRING: ("computed", "encoding", "recorded"),
    Kind.DELIMITER: ("computed",),
    Kind.BLOB: ("computed", "encoding", "recorded"),
    Kind.GROUP: ("wrapped", "encoding", "recorded"),
    Kind.NUMBER: ("as", "computed"),
    Kind.LENGTH: ("as", "plus", "unit"),
    Kind.PADDING: ("to", "fill"),
    Kind.COUNT: ("as", "plus"),
    Kind.CHECKSUM: ("as", "algorithm"),
    Kind.ECHO: ("text", "hex", "as", "plus"),
    Kind.COUNTER: ("as", "step"),
    Kind.PORT: ("text", "hex", "as"),
    Kind.ADDRESS: ("text", "hex", "as"),
}
_COMMON_KEYS = ("id", "name", "frozen", "weight", "dictionary", "grammar", "typed")
_TOKEN_KEYS = (*Kind, *_COMMON_KEYS, *dict.fromkeys(key for keys in _OPTIONS.values() for key in keys))
_LEG_KEYS = ("from", "name", "tokens", "send", "grammar", "src", "dst", "frame", "missing", "channel", "action")
_SESSION_KEYS = ("transport", "client", "server", "plugins", "legs", "channels", "tls", "alpn", "server_name")
_CHANNEL = re.compile(r"channel +([0-9]{1,9})")
_RANGE = re.compile(r"([0-9]{1,9})(?: *- *([0-9]{1,9}))?")
_SOURCE = re.compile(r"leg +([0-9]{1,9}) +token +([0-9]{1,9})")


def load_sessions(content: bytes, origin: str, is_lenient: bool = False) -> list[Session]:
    return [
        _session(node, is_lenient) for node in strict_yaml.parse(content, origin).versioned(VERSION, "sessions").items()
    ]


def _session(node: Node, is_lenient: bool) -> Session:
    fields = node.fields(_SESSION_KEYS, ("transport", "legs"))
    session = Session(
        TransportType(fields["transport"].choice(list(TransportType))),
        (),
        _text(fields, "client"),
        _text(fields, "server"),
        tuple(item.text() for item in fields["plugins"].items()) if "plugins" in fields else (),
        tuple(starmap(_channel, enumerate(fields["channels"].items(), 2))) if "channels" in fields else (),
        TlsDetails("tls" in fields and fields["tls"].flag(), _text(fields, "alpn"), _text(fields, "server_name")),
    )
    legs: list[Leg] = []
    for leg in fields["legs"].items():
        legs.append(_leg(leg, legs, session, is_lenient))
    return replace(session, legs=tuple(legs))


def _channel(number: int, node: Node) -> Channel:
    fields = node.fields(("id", "transport", "client", "server"), ("id", "transport"))
    if fields["id"].integer() != number:
        fields["id"].fail(f"this channel must have the id {number}; channel 1 is the session's own connection")
    transport = TransportType(fields["transport"].choice([TransportType.TCP, TransportType.UDP]))
    return Channel(transport, _text(fields, "client"), _text(fields, "server"))


def _leg(node: Node, earlier: list[Leg], session: Session, is_lenient: bool) -> Leg:
    fields = node.fields(_LEG_KEYS, ("from",))
    sender = Side(fields["from"].choice(list(Side)))
    number = fields["channel"].integer(1) - 1 if "channel" in fields else 0
    if number > len(session.channels):
        fields["channel"].fail(f"channel {number + 1} is not listed under this session's 'channels'")
    frame = fields["frame"].integer() if "frame" in fields else None
    is_sent = "send" not in fields or fields["send"].flag()
    if "action" in fields:
        if "tokens" in fields:
            node.fail("a leg has either 'tokens' or an 'action'; make two legs of it")
        action = ChannelAction(fields["action"].choice(list(ChannelAction)))
        return replace(action_leg(sender, action, number, frame), send=is_sent)
    channel, reader = session.channel(number), _TokenReader()
    src, dst = (channel.client, channel.server) if sender is Side.CLIENT else (channel.server, channel.client)
    tokens = reader.read(node.fields(_LEG_KEYS, ("tokens",))["tokens"])
    if is_lenient:
        tokens = without_lost_echoes(tokens, earlier)
    reader.check_relations(tokens, sender, earlier, len(session.channels))
    leg = Leg(
        sender,
        tokens,
        src=_text(fields, "src") or src,
        dst=_text(fields, "dst") or dst,
        frame=frame,
        missing=fields["missing"].integer() if "missing" in fields else 0,
        send=is_sent,
        name=_text(fields, "name"),
        grammar=_text(fields, "grammar"),
        channel=number,
    )
    return with_derived_values(leg)


class _TokenReader:
    """Reads one leg's tokens, and remembers each one's node, so that an error in a relation can name its line."""

    def __init__(self) -> None:
        self._nodes: dict[int, Node] = {}
        self._lists: dict[int, Node] = {}
        self._unnamed: Iterator[int] = count(FIRST_UNNAMED_ID)

    def read(self, listing: Node) -> tuple[Token, ...]:
        return tuple(self._token(node, listing) for node in listing.items())

    def _token(self, node: Node, listing: Node) -> Token:
        fields = node.fields(_TOKEN_KEYS)
        kinds = [kind for kind in Kind if kind in fields]
        if len(kinds) != 1:
            node.fail(f"a token needs exactly one of: {', '.join(Kind)}")
        kind = kinds[0]
        for key in fields.keys() - {kind, *_COMMON_KEYS, *_OPTIONS[kind]}:
            fields[key].fail(f"'{key}' does not apply to {kind} tokens")
        number = fields["id"].integer(0, 999_999_999) if "id" in fields else next(self._unnamed)
        if number in self._nodes:
            node.fail(f"id {number} is used twice in this leg; give another, or none")
        self._nodes[number], self._lists[number] = node, listing
        frozen, computed, wrapped = (key in fields and fields[key].flag() for key in ("frozen", "computed", "wrapped"))
        if (computed or wrapped) and "name" not in fields:
            node.fail("a plugin knows a token by its name; give it one")
        weight = fields["weight"].amount() if "weight" in fields else 1.0
        token = Token(number, kind, name=_text(fields, "name"), frozen=frozen, weight=weight, wrapped=wrapped)
        token = replace(token, grammar=_text(fields, "grammar"), rule=Calculated() if computed else None)
        token = replace(token, children=self.read(fields[kind])) if kind is Kind.GROUP else _leaf(token, node, fields)
        if "typed" in fields:
            token = replace(token, typed=fields["typed"].choice(TYPED_FORMATS))
        is_encoded = "encoding" in fields or "recorded" in fields
        if is_encoded and token.children:
            token = _encoded(token, node, fields)
        if "dictionary" in fields:
            if token.encoding:
                fields["dictionary"].fail("an encoded group takes no dictionary; give it to a value inside the group")
            token = replace(token, dictionary=tuple(_entry(token, entry) for entry in fields["dictionary"].items()))
        if is_encoded and not token.children:  # short for a group of this one value
            plain = replace(token, id=next(self._unnamed), frozen=False, weight=1.0)
            self._nodes[plain.id], self._lists[plain.id] = node, node
            token = _encoded(Token(number, Kind.GROUP, children=(plain,), frozen=frozen, weight=weight), node, fields)
        return token

    def check_relations(self, tokens: tuple[Token, ...], sender: Side, earlier: list[Leg], channels: int) -> None:
        order = {token.id: position for position, token in enumerate(walk(tokens))}
        holders = dict(_holders(tokens, ()))
        for token in walk(tokens):
            rule, node = token.rule, self._nodes[token.id]
            if isinstance(rule, Echo):
                if not 0 <= rule.leg < len(earlier) or earlier[rule.leg].sender is sender:
                    node.fail(f"leg {rule.leg + 1} is not an earlier leg from the other side")
                if all(source.id != rule.token for source in walk(earlier[rule.leg].tokens)):
                    node.fail(f"leg {rule.leg + 1} has no token with id {rule.token}")
            elif isinstance(rule, Port) and not 0 < rule.channel <= channels:
                node.fail(f"channel {rule.channel + 1} is not listed under this session's 'channels'")
            elif isinstance(rule, Span):
                for end in (rule.first, rule.last):
                    if end not in order:
                        node.fail(f"this leg has no token with id {end}")
                if order[rule.first] > order[rule.last]:
                    node.fail(f"token {rule.first} comes after token {rule.last}; name the earlier one first")
                own, first, last = (holders[each] for each in (token.id, rule.first, rule.last))
                if first != last:
                    node.fail(f"tokens {rule.first} and {rule.last} must be in the same encoded group, or in none")
                if first[: len(own)] != own:
                    node.fail("a token inside an encoded group can cover only tokens of that group")
                if isinstance(rule, Count) and self._lists[rule.first] is not self._lists[rule.last]:
                    node.fail(f"tokens {rule.first} and {rule.last} must be in the same group to be counted")


def _holders(tokens: tuple[Token, ...], around: tuple[int, ...]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """For each token, the encoded groups around it."""
    for token in tokens:
        yield token.id, around
        yield from _holders(token.children, (*around, token.id) if token.encoding else around)


def _encoded(group: Token, node: Node, fields: dict[str, Node]) -> Token:
    if "encoding" not in fields or group.wrapped:
        node.fail("give the group either an 'encoding', with or without its 'recorded' bytes, or 'wrapped: true'")
    name = fields["encoding"].text()
    name = name if name == "HEX" else name.lower()
    if problem := encodings.problem_with(name):
        fields["encoding"].fail(problem)
    if (bits := encodings.BitLayout.named(name)) and (problem := _misfit(bits, group)):
        node.fail(problem)
    return replace(group, encoding=name, data=fields["recorded"].hex() if "recorded" in fields else b"")


def _misfit(bits: encodings.BitLayout, group: Token) -> str:
    """Says which number would be packed into other bits than its writer meant."""
    for width, codec, token in zip(bits.widths, bits.codecs, group.children, strict=False):
        if token.kind is not Kind.NUMBER or not token.codec:
            return ""
        if token.codec.is_text or token.codec.width != codec.width or (codec.width > 1 and token.codec.form != "be"):
            return f"write a field of {width} bits 'as: {Codec('be', codec.width).name}'"
        if int.from_bytes(token.data) >> width:
            return f"{int.from_bytes(token.data)} does not fit in a field of {width} bits"
    return ""


def _leaf(token: Token, node: Node, fields: dict[str, Node]) -> Token:
    value = fields[token.kind]
    match token.kind:
        case Kind.STRING | Kind.DELIMITER:
            return replace(token, data=value.utf8())
        case Kind.BLOB:
            return replace(token, data=value.hex())
        case Kind.NUMBER:
            return _number(token, value, _codec(fields["as"]) if "as" in fields else DECIMAL)
        case Kind.COUNTER:
            counter = replace(
                token, rule=CounterRule(fields["step"].integer(-(2**32), 2**32) if "step" in fields else 1)
            )
            return _number(counter, value, _codec(fields["as"]) if "as" in fields else DECIMAL)
        case Kind.ECHO:
            return _echo(token, node, fields)
        case Kind.PORT:
            return _port(token, node, fields)
        case Kind.ADDRESS:
            return _address(token, node, fields)
    return _span(token, node, fields)


def _span(token: Token, node: Node, fields: dict[str, Node]) -> Token:
    value = fields[token.kind]
    covered = _RANGE.fullmatch(value.text()) or value.fail("expected the ids of the tokens it covers, such as 4 or 4-9")
    first, last = int(covered[1]), int(covered[2] or covered[1])
    if token.kind is Kind.PADDING:
        if "to" not in fields:
            node.fail("say what the padding aligns to, such as 'to: 4'")
        fill = fields["fill"].integer(0, 255) if "fill" in fields else 0
        return replace(token, rule=Padding(first, last, fields["to"].integer(1, 1 << 16), fill))
    if "as" not in fields:
        node.fail(f"say how the {token.kind} is written, with 'as:' and one of {numbers.NAMES}")
    token = replace(token, codec=_codec(fields["as"]))
    if token.kind is Kind.CHECKSUM:
        return replace(token, rule=Checksum(first, last, _algorithm(node, fields)))
    if token.kind is Kind.COUNT:
        return replace(token, rule=Count(first, last, _plus(fields)))
    return replace(token, rule=Length(first, last, _plus(fields), _unit(fields["unit"]) if "unit" in fields else 1))


def _algorithm(node: Node, fields: dict[str, Node]) -> str:
    if "algorithm" not in fields:
        node.fail(f"name the checksum with 'algorithm:', such as {checksums.EXAMPLES}")
    name = fields["algorithm"].text().lower()
    if not checksums.is_checksum(name):
        close = difflib.get_close_matches(name[:40], checksums.CHECKSUM_NAMES, 1) if ":" not in name else []
        advice = f"did you mean '{close[0]}'?" if close else f"write one like {checksums.EXAMPLES}"
        fields["algorithm"].fail(f"unknown checksum '{name[:80]}'; {advice}")
    return name


def _unit(node: Node) -> int:
    if node.text() == "characters":
        return CHARACTERS
    if not node.text().isdecimal():
        node.fail("expected the unit's size in bytes, such as 4, or 'characters'")
    return node.integer(1, 1 << 16)


def _plus(fields: dict[str, Node]) -> int:
    return fields["plus"].integer(-(2**32), 2**32) if "plus" in fields else 0


def _entry(token: Token, node: Node) -> bytes:
    """A dictionary's entries are written as the token's own value is."""
    if token.codec and not token.codec.is_text:
        return token.codec.encode(node.integer(token.codec.least, token.codec.largest or 2**71))
    return node.utf8() if token.is_text else node.hex()


def _number(token: Token, value: Node, codec: Codec) -> Token:
    if not codec.is_text:
        return replace(token, codec=codec, data=codec.encode(value.integer(codec.least, codec.largest or 2**71)))
    digits = value.utf8()
    decoded = Codec(codec.form).decode(digits)
    if not decoded or decoded[1] != len(digits):
        value.fail(f"expected {codec.form} digits, not '{value.text()[:40]}'; use a string for other text")
    return replace(token, codec=codec, data=digits)


def _echo(token: Token, node: Node, fields: dict[str, Node]) -> Token:
    value = fields[Kind.ECHO]
    source = _SOURCE.fullmatch(value.text()) or value.fail("expected the token to echo, such as 'leg 2 token 6'")
    data = _recorded_value(node, fields)
    if "plus" in fields and "as" not in fields:
        node.fail(f"to add to an echo, say how the number is written, with 'as:' and one of {numbers.NAMES}")
    codec = _codec(fields["as"]) if "as" in fields else None
    return replace(token, data=data, codec=codec, rule=Echo(int(source[1]) - 1, int(source[2]), _plus(fields)))


def _port(token: Token, node: Node, fields: dict[str, Node]) -> Token:
    value = fields[Kind.PORT]
    channel = _CHANNEL.fullmatch(value.text()) or value.fail("expected the channel that it opens, such as 'channel 2'")
    codec = _codec(fields["as"]) if "as" in fields else DECIMAL
    return replace(token, data=_recorded_value(node, fields), codec=codec, rule=Port(int(channel[1]) - 1))


def _address(token: Token, node: Node, fields: dict[str, Node]) -> Token:
    side = Side(fields[Kind.ADDRESS].choice(list(Side)))
    form = AddressForm(fields["as"].choice(list(AddressForm))) if "as" in fields else AddressForm.TEXT
    return replace(token, data=_recorded_value(node, fields), rule=Address(side, form))


def _recorded_value(node: Node, fields: dict[str, Node]) -> bytes:
    if ("text" in fields) == ("hex" in fields):
        node.fail("give the recorded value with either 'text:' or 'hex:'; it is sent when no fresh one has arrived")
    return fields["text"].utf8() if "text" in fields else fields["hex"].hex()


def _codec(node: Node) -> Codec:
    return Codec.named(node.text()) or node.fail(f"unknown format '{node.text()[:40]}'; use {numbers.NAMES}")


def _text(fields: dict[str, Node], key: str) -> str:
    return fields[key].text() if key in fields else ""
