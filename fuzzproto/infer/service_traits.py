"""Learns what the messages of one service have in common, since several together show more than each alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import NamedTuple

from fuzzproto.capture.flow import Flow, Turn
from fuzzproto.infer.budget import LEAST_EFFORT, WorkBudget
from fuzzproto.infer.checksums import ChecksumSpec, learn_checksums
from fuzzproto.infer.framing import Framing, find_framing
from fuzzproto.infer.lengths.formats import SEARCH_LIMIT, WORK, EncodingProfile
from fuzzproto.infer.lengths.header_lengths import MessageContents
from fuzzproto.infer.lengths.learning import learn_encodings
from fuzzproto.infer.terminators import find_terminator, split_turn
from fuzzproto.infer.text_lengths import body_length, label_before
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.infer.typed.ber import BER
from fuzzproto.infer.typed.detect import TypedProfile, learn_bare_format, learn_formats
from fuzzproto.session.model import Checksum, Length, Side
from fuzzproto.session.numbers import Codec

_TURNS_SEEN = 2000
_SAMPLE = 24
_REACHES = (SEARCH_LIMIT, 1500, 900, 600)
_SEARCHED_BYTES = 40_000
_FRAMING_WORK = 300_000
_LONGEST_TERMINATOR = 2
_BER_FRAMING = Framing(1, Codec("ber"), 0)


@dataclass(frozen=True, slots=True)
class ProtocolProfile:
    """How one side frames, checksums and encodes its messages."""

    datagrams: bool
    framing: Framing | None = None
    exception: Framing | None = None  # of the turns that the framing does not fit, such as the first
    terminator: bytes | None = None
    labels: frozenset[bytes] = frozenset()  # of lengths in text
    checksum: ChecksumSpec | None = None
    header_checksum: ChecksumSpec | None = None
    suffix: int = 0  # how many bytes end every message alike
    header_cuts: tuple[int, ...] = ()
    encoding: EncodingProfile = field(default_factory=EncodingProfile)
    typed: TypedProfile = field(default_factory=TypedProfile)

    def split(self, data: bytes) -> list[int]:
        """The end of each message in a turn. What no rule explains stays one message."""
        if self.datagrams or not data:
            return [len(data)]
        if self.framing and self.exception and not self.framing.fits(data, False) and self.exception.fits(data, False):
            return self.exception.split(data)
        if self.framing and (ends := self.framing.split(data)):
            return ends if ends[-1] == len(data) else [*ends, len(data)]
        return split_turn(data, self.terminator, self.labels) if self.terminator else [len(data)]

    def envelope(self, message: bytes) -> tuple[list[FieldRange], int, int]:
        """The message's checksum and framing length, and the range that is left for its contents."""
        checksum = self.checksum.field(message) if self.checksum else None
        trailer = len(message) - checksum.start if checksum and self.checksum and self.checksum.offset < 0 else 0
        trailers = (
            [trailer, self.checksum.end_gap, self.suffix] if trailer and self.checksum else range(1, self.suffix + 1)
        )
        fitting = (
            fields for each in (self.framing, self.exception) if each and (fields := each.fields(message, trailers))
        )
        length, *padding = next(fitting, [None])
        start, end = 0, len(message) - trailer
        if length and isinstance(length.rule, Length):
            start, end = max(length.end, length.rule.first), min(end, length.rule.last)
        if checksum and not trailer and 0 <= checksum.start - start <= 8:
            start = checksum.end
        header = self.header_checksum.field(message) if self.header_checksum else None
        if header and isinstance(header.rule, Checksum):
            start = max(start, header.end, header.rule.last)
        return list(filter(None, (length, *padding, checksum, header))), start, max(start, end)


class EnvelopeStudy(NamedTuple):
    """How a service frames and checksums its messages, and the samples from which their contents are learned."""

    profiles: dict[Side, ProtocolProfile]
    turns: list[Turn]
    messages: dict[Side, list[bytes]]
    order: str | None  # the byte order of the framing length


def learn_envelopes(flows: Sequence[Flow], effort: float) -> EnvelopeStudy:
    datagrams = flows[0].transport.has_datagrams
    seen = list(islice((turn for flow in flows for turn in flow.turns if turn.data and not turn.missing), _TURNS_SEEN))
    turns = {side: _sample([turn.data for turn in seen if turn.sender is side]) for side in Side}
    # The two sides usually share their framing and checksum, so a side must have clear evidence to differ.
    budget = WorkBudget(effort * _FRAMING_WORK)
    shared = find_framing(_sample([*turns[Side.CLIENT], *turns[Side.SERVER]], 2 * _SAMPLE), datagrams, budget)
    profiles = {side: _splitting_profile(turns[side], datagrams, shared, budget, effort) for side in Side}
    messages = {
        side: _sample([part for turn in turns[side] for part in _messages_in(turn, profiles[side])]) for side in Side
    }
    checksums = learn_checksums(messages, {side: _length_offsets(profiles[side].framing) for side in Side}, effort)
    profiles = {side: _with_checksum_and_constants(profiles[side], messages[side], *checksums[side]) for side in Side}
    order = shared.codec.form if shared and shared.codec.is_fixed and shared.codec.width > 1 else None
    return EnvelopeStudy(profiles, seen, messages, order)


def learn_contents(study: EnvelopeStudy, effort: float) -> dict[Side, ProtocolProfile]:
    """Completes the profiles with the formats and the inner lengths of the messages."""
    profiles, seen, messages, order = study
    profiles = _with_formats(profiles, messages) if effort >= LEAST_EFFORT else profiles
    payloads = {
        side: [] if profiles[side].typed.usual else list(_binary_payloads(messages[side], profiles[side]))
        for side in Side
    }
    encodings = learn_encodings(
        payloads, EncodingProfile(order, reach=_reach(seen, profiles), budget=WorkBudget(effort * WORK))
    )
    return {side: replace(profiles[side], encoding=encodings[side]) for side in Side}


def _reach(turns: Sequence[Turn], profiles: dict[Side, ProtocolProfile]) -> int:
    """How far into each message to look for lengths, so that the long messages leave some of the work to the others."""
    distinct = {turn.data: turn.sender for turn in turns}
    sizes = [len(part) for data, sender in distinct.items() for part in _messages_in(data, profiles[sender])]
    fitting = (reach for reach in _REACHES if sum(min(size, reach) for size in sizes) <= _SEARCHED_BYTES)
    return next(fitting, _REACHES[-1])


def _sample(items: Sequence[bytes], most: int = _SAMPLE) -> list[bytes]:
    """A sample of distinct items, with as many different sizes as possible."""
    distinct = list(dict.fromkeys(items))
    by_size = list({len(item): item for item in reversed(distinct)}.values())
    spread = by_size[:: max(1, len(by_size) // most)]
    return list(dict.fromkeys([*spread, *distinct]))[:most]


def _splitting_profile(
    turns: list[bytes], datagrams: bool, shared: Framing | None, budget: WorkBudget, effort: float
) -> ProtocolProfile:
    typed = learn_bare_format(turns) if effort >= LEAST_EFFORT else None
    if typed:  # then any other framing or terminator fits only by chance
        is_framed = typed.usual is BER and all(_BER_FRAMING.split(turn)[-1:] == [len(turn)] for turn in turns)
        return ProtocolProfile(datagrams, _BER_FRAMING if is_framed else None, typed=typed)
    fits = shared and sum(bool(shared.split(turn, 1)) for turn in turns) * 2 > len(turns)
    framing = shared if fits else find_framing(turns, datagrams, budget, shared)
    others = [turn for turn in turns if not framing.fits(turn, datagrams)] if framing else []
    exception = find_framing(others, datagrams, budget, framing)
    bodies = ((turn, body_length(turn, 0, len(turn))) for turn in turns)
    labels = frozenset(label_before(turn, length.start) for turn, length in bodies if length)
    return ProtocolProfile(datagrams, framing, exception, find_terminator(turns), labels)


def _messages_in(turn: bytes, profile: ProtocolProfile) -> Iterator[bytes]:
    return (turn[start:end] for start, end in islice(pairwise([0, *profile.split(turn)]), _SAMPLE))


def _length_offsets(framing: Framing | None) -> range:
    return range(framing.offset, framing.offset + framing.codec.width) if framing else range(0)


def _with_checksum_and_constants(
    profile: ProtocolProfile, messages: list[bytes], checksum: ChecksumSpec | None, of_header: ChecksumSpec | None
) -> ProtocolProfile:
    profile = replace(profile, checksum=checksum, header_checksum=of_header)
    if len(messages) < 2:
        return profile
    suffix = sum(len({message[-size:] for message in messages}) == 1 for size in range(1, _LONGEST_TERMINATOR + 1))
    # In the header, a magic number stays the same and a type does not.
    header = profile.framing.offset if profile.framing and len(messages) > 2 else 0
    constant = [len({message[at : at + 1] for message in messages}) == 1 for at in range(header)]
    cuts = tuple(at for at in range(1, header) if all(constant[:at]) and not constant[at])
    return replace(profile, suffix=suffix, header_cuts=cuts)


def _with_formats(
    profiles: dict[Side, ProtocolProfile], messages: dict[Side, list[bytes]]
) -> dict[Side, ProtocolProfile]:
    """Typed values that end alike are still no trailer, so a side with a usual format has no suffix."""
    whole = {side: replace(profiles[side], suffix=0) for side in Side}
    payloads = {side: [each.data for each in _binary_payloads(messages[side], whole[side])] for side in Side}
    shared = learn_formats(_sample([*payloads[Side.CLIENT], *payloads[Side.SERVER]]))

    def completed(side: Side) -> ProtocolProfile:
        if whole[side].typed.usual:
            return whole[side]
        typed = shared if shared.usual else learn_formats(payloads[side])
        return replace(whole[side] if typed.usual else profiles[side], typed=typed)

    return {side: completed(side) for side in Side}


def _binary_payloads(messages: list[bytes], profile: ProtocolProfile) -> Iterator[MessageContents]:
    for message in messages:
        _, start, end = profile.envelope(message)
        if text_end(message, start, end) < end and b"\r\n" not in message[start : text_end(message, start, end)]:
            yield MessageContents(message, start, end, _length_offsets(profile.framing))
