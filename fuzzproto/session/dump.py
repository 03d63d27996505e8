"""Writes a session file with one token on each line, so that it reads and diffs well."""

import textwrap
from collections.abc import Iterable, Iterator

from fuzzproto.session.checksums import VERSION_1_CHECKSUMS
from fuzzproto.session.derived import CHARACTERS
from fuzzproto.session.encodings import encoding_named
from fuzzproto.session.load import VERSION
from fuzzproto.session.model import (
    Address,
    Calculated,
    Channel,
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
    joined,
    walk,
)
from fuzzproto.session.numbers import DECIMAL
from fuzzproto.session.text import as_text, quoted

_ESCAPES = {'"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_HEX_COLUMNS = 96
_VERSION_1_FORMS = ("be", "le", "varint", "ber", "decimal", "hex", "HEX")


def dump_sessions(sessions: Iterable[Session]) -> str:
    """In the oldest version that holds them, so that older releases can read it too."""
    sessions = list(sessions)
    version = VERSION if any(map(_needs_version_2, sessions)) else 1
    lines = ["# A fuzzproto session file", f"version: {version}", "sessions:"]
    for session in sessions:
        lines.append(f"- transport: {session.transport}")
        lines += [
            f"  {key}: {_quote(value)}"
            for key, value in (
                ("client", session.client),
                ("server", session.server),
                ("alpn", session.tls.alpn),
                ("server_name", session.tls.server_name),
            )
            if value
        ]
        if session.tls.is_from_start:
            lines.append("  tls: true")
        if session.channels:
            lines += ["  channels:", *(_channel(*each) for each in enumerate(session.channels, 2))]
        if session.plugins:
            lines.append(f"  plugins: [{', '.join(map(_quote, session.plugins))}]")
        lines.append("  legs:")
        for number, leg in enumerate(session.legs, 1):
            lines += ["", *_leg(session, number, leg)]
    return "\n".join(lines) + "\n"


def _needs_version_2(session: Session) -> bool:
    if session.uses_channels or session.tls != TlsDetails() or session.transport.is_raw:
        return True
    return not all(_fits_version_1(token) for leg in session.legs for token in walk(leg.tokens))


def _fits_version_1(token: Token) -> bool:
    rule, codec = token.rule, token.codec
    if token.encoding or token.typed or isinstance(rule, Padding) or (isinstance(rule, Length) and rule.unit != 1):
        return False
    if isinstance(rule, Checksum) and rule.algorithm not in VERSION_1_CHECKSUMS:
        return False
    return not codec or (codec.form in _VERSION_1_FORMS and not codec.mask and (codec.width <= 8 or not codec.is_fixed))


def _channel(number: int, channel: Channel) -> str:
    addresses = f"client: {_quote(channel.client)}, server: {_quote(channel.server)}"
    return f"  - {{id: {number}, transport: {channel.transport}, {addresses}}}"


def _leg(session: Session, number: int, leg: Leg) -> Iterator[str]:
    yield f"  - from: {leg.sender}  # leg {number}: {leg.action or quoted(leg.data, 32)}"
    channel = session.channel(leg.channel)
    src, dst = (channel.client, channel.server) if leg.sender is Side.CLIENT else (channel.server, channel.client)
    unusual = {
        "channel": leg.channel and leg.channel + 1,
        "action": leg.action,
        "name": leg.name and _quote(leg.name),
        "grammar": leg.grammar and _quote(leg.grammar),
        "frame": leg.frame,
        "src": not leg.action and leg.src != src and _quote(leg.src),
        "dst": not leg.action and leg.dst != dst and _quote(leg.dst),
        "missing": leg.missing,
        "send": not leg.send and "false",
    }
    yield from (f"    {key}: {value}" for key, value in unusual.items() if value)
    if not leg.action:
        yield "    tokens:"
        yield from _tokens(leg.tokens, "    ")


def _tokens(tokens: Iterable[Token], indent: str) -> Iterator[str]:
    for token in tokens:
        attributes = list(_attributes(token))
        if token.children:
            yield f"{indent}- id: {token.id}  # {quoted(joined(token.children), 32)}"
            yield from (f"{indent}  {line}" for line in (*attributes, *_encoding(token, indent), "group:"))
            yield from _tokens(token.children, indent + "  ")
        else:
            yield f"{indent}- {{{', '.join([f'id: {token.id}', *_leaf(token, indent), *attributes])}}}"


def _encoding(group: Token, indent: str) -> Iterator[str]:
    """The recorded bytes are needed only if our encoder would write others."""
    if group.encoding:
        yield f"encoding: {group.encoding}"
        if encoding_named(group.encoding).encode(joined(group.children)) != group.data:
            yield f"recorded: {_hex(group.data, indent)}"


def _attributes(token: Token) -> Iterator[str]:
    if token.name:
        yield f"name: {_quote(token.name)}"
    if token.grammar:
        yield f"grammar: {_quote(token.grammar)}"
    if isinstance(token.rule, Calculated):
        yield "computed: true"
    if token.wrapped:
        yield "wrapped: true"
    if token.typed:
        yield f"typed: {token.typed}"
    if token.frozen:
        yield "frozen: true"
    if token.weight != 1:
        yield f"weight: {token.weight:f}".rstrip("0").rstrip(".")
    if token.dictionary:
        yield f"dictionary: [{', '.join(_entry(token, entry) for entry in token.dictionary)}]"


def _entry(token: Token, entry: bytes) -> str:
    if token.codec and not token.codec.is_text and (decoded := token.codec.decode(entry)):
        return str(decoded[0])
    return _quote(entry.decode() if token.is_text else entry.hex(" "))


def _leaf(token: Token, indent: str) -> list[str]:
    rule, codec, text = token.rule, token.codec, as_text(token.data)
    written = [f"as: {codec.name}"] if codec else []
    plus = [f"plus: {rule.plus}"] if isinstance(rule, Length | Count | Echo) and rule.plus else []
    if isinstance(rule, Echo | Port | Address):
        value = f"text: {_quote(text)}" if text and token.is_text else f"hex: {_hex(token.data, indent)}"
        if isinstance(rule, Echo):
            return [f"echo: leg {rule.leg + 1} token {rule.token}", value, *written, *plus]
        if isinstance(rule, Port):
            return [f"port: channel {rule.channel + 1}", value, *written]
        return [f"address: {rule.side}", value, f"as: {rule.form}"]
    if isinstance(rule, Span):
        covered = f"{rule.first}" if rule.first == rule.last else f"{rule.first}-{rule.last}"
        return [f"{token.kind}: {covered}", *written, *_parameters(rule), *plus]
    if codec and (decoded := codec.decode(token.data)):
        step = [f"step: {rule.step}"] if isinstance(rule, CounterRule) and rule.step != 1 else []
        form = [] if codec == DECIMAL else written
        digits = _quote(text or "") if codec.form == "comma" else text
        return [f"{token.kind}: {digits if codec.is_text else decoded[0]}", *form, *step]
    if token.kind is Kind.BLOB or text is None:
        return [f"blob: {_hex(token.data, indent)}"]
    return [f"{token.kind}: {_quote(text)}"]


def _parameters(rule: Span) -> Iterator[str]:
    if isinstance(rule, Checksum):
        yield f"algorithm: {rule.algorithm}"
    elif isinstance(rule, Length) and rule.unit != 1:
        yield f"unit: {'characters' if rule.unit == CHARACTERS else rule.unit}"
    elif isinstance(rule, Padding):
        yield f"to: {rule.alignment}"
        if rule.fill:
            yield f"fill: {rule.fill}"


def _hex(data: bytes, indent: str) -> str:
    digits = data.hex(" ")
    rows = (digits[at : at + _HEX_COLUMNS].rstrip() for at in range(0, len(digits), _HEX_COLUMNS))
    return '"' + textwrap.indent("\n".join(rows), indent + "    ").lstrip() + '"'


def _quote(text: str) -> str:
    """A double-quoted scalar. It never uses \\x above 7f, which the reader refuses as ambiguous."""
    return '"' + "".join(_ESCAPES.get(char) or (char if char.isprintable() else _escape(char)) for char in text) + '"'


def _escape(char: str) -> str:
    code = ord(char)
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
