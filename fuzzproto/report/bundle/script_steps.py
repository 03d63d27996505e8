"""The source code of a conversation's steps, as a standalone script plays them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from fuzzproto.replay.player import GREETING
from fuzzproto.replay.recording import Recording
from fuzzproto.replay.reply import Reply
from fuzzproto.report.bundle.checksum_source import checksum_source
from fuzzproto.report.bundle.moves import MaterializedMove, materialized_moves, peer_tls_starts
from fuzzproto.report.bundle.runtime_verdict import KnownFailure
from fuzzproto.session.case import Delivery, Moves
from fuzzproto.session.derived import Encoded
from fuzzproto.session.encodings import BitLayout, BlockLayout, encoding_named
from fuzzproto.session.locator import FieldLocator, LocatorField, PlainForm
from fuzzproto.session.model import Address, ChannelAction, Checksum, Echo, Port, Span, Token, joined, walk
from fuzzproto.session.numbers import U8

_SPELLED_OUT = 24
_ACTIONS = {ChannelAction.CLOSE: "Close()", ChannelAction.START_TLS: "StartTls()"}


def steps(recording: Recording, session: int, moves: Moves, takes: bool = True) -> Iterator[str]:
    played = list(materialized_moves(recording, moves))
    rules = (token.rule for sent in played for token in walk(sent.tokens))
    wanted = {_name(rule) for rule in rules if isinstance(rule, Echo) and takes}
    writer = _StepWriter(recording, wanted)
    if greeting := recording.replies[session].get(GREETING):
        yield from (f"{step}," for step in writer.expect(session, greeting))
    for group, run in groupby(tuple(writer.move(sent)) for sent in played):
        times = len(list(run))
        yield from (f"{step}," for step in group) if times == 1 else [f"*[{', '.join(group)}] * {times},"]


class _StepWriter:
    def __init__(self, recording: Recording, wanted: set[str]) -> None:
        """`wanted` names the values that are to be taken from replies."""
        self._recording, self._wanted = recording, wanted
        self._channel = 0

    def move(self, sent: MaterializedMove) -> Iterator[str]:
        move, recording = sent.move, self._recording
        leg = recording.sessions[move.session].legs[move.leg]
        yield from self._use(move.session, leg.channel, anew=leg.action is ChannelAction.OPEN)
        if not leg.action:
            yield f"Send([{', '.join(self._parts(move.session, sent.tokens))}]{_delivery(sent)})"
        elif leg.action in _ACTIONS:
            yield _ACTIONS[leg.action]
        for start in peer_tls_starts(recording, move):
            yield from (*self._use(move.session, start.channel), "StartTls()")
        for reply in sent.replies:
            yield from self.expect(move.session, reply)

    def expect(self, session: int, reply: Reply) -> Iterator[str]:
        yield from self._use(session, reply.channel)
        yield _expect(reply, self._wanted | set(map(_name, reply.ports)))
        for echo, token in reply.ports.items():
            assert isinstance(token.rule, Port)
            yield f"Follow({token.rule.channel}, {_name(echo)!r}, {token.codec!r})"

    def _use(self, session: int, channel: int, anew: bool = False) -> Iterator[str]:
        if channel == self._channel and not anew:
            return
        self._channel, plans = channel, self._recording.channel_plans[session]
        plan, legs = plans[channel], self._recording.sessions[session].legs
        first = next(index for index, leg in enumerate(legs) if leg.channel == channel)
        over = tuple(at for at, other in enumerate(plans) if not other.is_announced and other.last_leg < first)
        given = {
            "announced": plan.is_announced,
            "datagrams": plan.is_announced and plan.transport.has_datagrams,
            "closing": not plan.is_announced and over,
            "anew": anew,
        }
        yield f"Use({channel}{''.join(f', {name}={value}' for name, value in given.items() if value)})"

    def _parts(self, session: int, sent: tuple[Token, ...]) -> list[str]:
        """Plain tokens are joined, except at the ends of a derived token's range, or of an encoded group's."""
        tokens = sorted(walk(sent), key=lambda token: token.id)
        ranges = [(token.rule.first, token.rule.last) for token in tokens if isinstance(token.rule, Span)]
        ranges += [(token.children[0].id, token.children[-1].id) for token in tokens if token.encoding]
        starts = {0, *(first for first, _ in ranges), *(last + 1 for _, last in ranges)}
        apart = (token for token in tokens if token.rule or token.encoding or _period(token.data))
        starts |= {token.id + after for token in apart for after in (0, 1)}
        groups: list[list[Token]] = []
        index = {}
        for token in tokens:
            if token.id in starts:
                groups.append([])
            groups[-1].append(token)
            index[token.id] = len(groups) - 1
        return [
            self._derived(session, first, index) if first.rule or first.encoding else _bytes(joined([first, *rest]))
            for first, *rest in groups
        ]

    def _derived(self, session: int, token: Token, index: dict[int, int]) -> str:
        """`index` gives the part that holds each token."""
        rule = token.rule
        if token.encoding:
            plain = Encoded(index[token.children[0].id], index[token.children[-1].id])
            is_usual = encoding_named(token.encoding).encode(joined(token.children)) == token.data
            return f"Encode({plain!r}, {_encoding(token.encoding)}{'' if is_usual else f', {token.data!r}'})"
        if isinstance(rule, Echo):
            addition = f", {rule.plus}, {token.codec!r}" if rule.plus else ""
            return f"Echoed({_name(rule)!r}, {token.data!r}{addition})"
        if isinstance(rule, Port):
            datagrams = self._recording.sessions[session].channel(rule.channel).transport.has_datagrams
            return f"OwnPort({rule.channel}, {token.codec!r}, {datagrams})"
        if isinstance(rule, Address):
            return f"Host({rule.side is self._recording.side}, AddressForm({rule.form.value!r}))"
        assert isinstance(rule, Span)
        over_parts = replace(rule, first=index[rule.first], last=index[rule.last])
        function = f", {checksum_source(rule.algorithm)}" if isinstance(rule, Checksum) else ""
        return f"Repaired({token.data!r}, {over_parts!r}, {token.codec or U8!r}{function})"


def short_repr(value: object) -> str:
    """Like repr, without the fields that have their defaults."""
    if isinstance(value, PlainForm):
        return f"PlainForm({value.encoding!r}, {_encoding(value.encoding)}.decode, {short_repr(value.locator)})"
    if isinstance(value, FieldLocator | LocatorField | KnownFailure):
        given = (
            f"{name}={short_repr(item)}"
            for name, item in value._asdict().items()
            if item != value._field_defaults.get(name, ...)
        )
        return f"{type(value).__name__}({', '.join(given)})"
    return f"({''.join(f'{short_repr(item)}, ' for item in value)})" if type(value) is tuple else repr(value)


def _encoding(name: str) -> str:
    if blocks := BlockLayout.named(name):
        return f"block_checksums({blocks.size}, {checksum_source(blocks.algorithm)}, {blocks.codec!r})"
    if bits := BitLayout.named(name):
        return f"bit_fields({bits.widths}, {bits.order!r})"
    return "cobs_encoding()" if name == "cobs" else f"ENCODINGS[{name!r}]"


def _name(echo: Echo) -> str:
    return f"leg {echo.leg + 1} token {echo.token}"


def _expect(reply: Reply, wanted: set[str]) -> str:
    example = reply.example
    lines = example.count(b"\n") if example.endswith(b"\n") else 0
    whole = f"datagrams={reply.packets}" if reply.packets else f"lines={lines}" if lines else f"size={len(example)}"
    takes, start = {}, 0
    for number, (leg, flat) in enumerate(reply.legs):
        for echo, locator in reply.echoes.items():
            if echo.leg == leg and _name(echo) in wanted:
                takes[_name(echo)] = f"({_name(echo)!r}, {number if reply.packets else start}, {short_repr(locator)})"
        start += len(flat.recorded)
    return f"Expect({whole}, take=[{', '.join(takes.values())}])" if takes else f"Expect({whole})"


def _delivery(sent: MaterializedMove) -> str:
    """The arguments of `Send` after its parts."""
    move = sent.move
    if move.delivery is Delivery.UNFINISHED:
        how = f", only={int(move.cuts[0])}"
    elif move.delivery is Delivery.MERGED:
        how = ", hold=True"
    elif move.cuts:
        how = f", cuts={[int(cut) for cut in move.cuts]}"
    else:
        how = ""
    return f"{how}, mutated=True" if move.edits or move.cuts else how


def _period(data: bytes) -> int:
    """The size of the pattern that long data repeats, or 0 if the data is to be written out."""
    period = (data + data).find(data, 1) if len(data) > _SPELLED_OUT else len(data)
    return period if period < len(data) else 0


def _bytes(data: bytes) -> str:
    return f"{data[:period]!r} * {len(data) // period}" if (period := _period(data)) else repr(data)
