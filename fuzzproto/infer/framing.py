"""Finds the length that frames messages: a rule that splits most turns exactly."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Length, Padding
from fuzzproto.session.numbers import U8, Codec

_WIDE = tuple(Codec(form, width) for width in (2, 4, 3, 8) for form in ("be", "le"))
_PADDED_TEXT = tuple(Codec(form, width) for width in (8, 6, 5, 4, 3, 2) for form in ("decimal", "hex", "HEX"))
_BINARY = (*_WIDE, U8, Codec("varint"), Codec("ber"))
_TEXT = (Codec("decimal"), Codec("hex"), *_PADDED_TEXT)
_PARTS = {2: (15, 14, 13, 12, 11, 10, 9), 4: (31, 29, 20)}  # by width: how many of a field's bits may hold the length
_UNUSUAL = (
    *(Codec("quic"), Codec("lenenc"), Codec("bcd", 2), Codec("be", 1, 0x7F)),
    *(
        Codec(codec.form, codec.width, (1 << bits) - 1 << shift)
        for codec in _WIDE[:4]
        for bits in _PARTS[codec.width]
        for shift in (0, 8 * codec.width - bits)
    ),
)
_HEX_DIGITS = b"0123456789abcdefABCDEF"
_FURTHEST_OFFSET = 32
_FURTHEST_UNUSUAL = 8
_MOST_UNCOUNTED = 64
_USUAL_UNCOUNTED = 24
_EXACT = 7  # bits, for a turn that is exactly one message
_FURTHEST_LONE = 12  # for a length that messages of only one size show
_LEAST_WORK = 1000
_PROBES = 6
_MOST_IN_TURN = 64
_ASN1_TAGS = (0x30, *range(0x60, 0x80))


class Framing(NamedTuple):
    """A message ends `value * unit + extra` bytes after its length, which stands at `offset`.

    Where the length counts itself, `extra` is measured from the start of the message instead. What the length counts is
    padded to the `alignment`.
    """

    offset: int
    codec: Codec
    extra: int
    counts_itself: bool = False
    unit: int = 1
    alignment: int = 1

    def end(self, data: bytes, start: int) -> int | None:
        offset, codec, extra, counts_itself, unit, alignment = self
        if not (decoded := codec.decode(data, start + offset)):
            return None
        value, after = decoded
        end = (start if counts_itself else after) + value * unit + -value % alignment + extra
        return end if end >= after else None

    def split(self, data: bytes, most: float = math.inf) -> list[int]:
        """The ends of the whole messages at the start of the data."""
        ends = [0]
        while len(ends) <= most and (end := self.end(data, ends[-1])) is not None and end <= len(data):
            ends.append(end)
        return ends[1:]

    def fits(self, turn: bytes, datagrams: bool) -> bool:
        ends = self.split(turn, 1 if datagrams else _MOST_IN_TURN)
        return len(ends) == _MOST_IN_TURN or ends[-1:] == [len(turn)]

    def fields(self, message: bytes, trailers: Sequence[int]) -> list[FieldRange]:
        """Its length and padding. `trailers` are the sizes of a checksum or terminator that it may not count."""
        decoded = self.codec.decode(message, self.offset)
        if not decoded or self.end(message, 0) != len(message):
            return []
        value, after = decoded
        codec = self.codec.matching(message[self.offset : after], value)
        if codec.encode(value) != message[self.offset : after]:
            return []
        size, padding = value * self.unit, -value % self.alignment
        separators = (size for size in (1, 2) if codec.is_text and not message[after : after + size].isalnum())
        starts = (after, 0, self.offset, *(after + size for size in separators))
        ends = [end for trailer in (*trailers, 0) if (end := len(message) - trailer - padding) >= after]
        start, end = next(
            ((end - size, end) for end in ends if end - size in starts), (max(0, min(after, ends[0] - size)), ends[0])
        )
        start += (end - start) % self.unit
        rule = Length(start, end, (size - (end - start)) // self.unit, self.unit)
        fields = [FieldRange(self.offset, after, Kind.LENGTH, codec, rule)]
        if self.alignment > 1 and not any(message[end : end + padding]) and end - size >= 0 and size:
            fields.append(FieldRange(end, end + padding, Kind.PADDING, rule=Padding(end - size, end, self.alignment)))
        elif self.unit > 1 and start < end:  # a value that grows must still fill whole units
            fields.append(FieldRange(end, end, Kind.PADDING, rule=Padding(start, end, self.unit), is_counted=True))
        return fields


def find_framing(
    turns: Sequence[bytes], datagrams: bool, budget: WorkBudget, like: Framing | None = None
) -> Framing | None:
    """The framing that best fits these distinct turns. One with the codec of `like` needs less evidence.

    A score says, roughly in bits, how unlikely a fit is by chance.
    """
    if budget.left < _LEAST_WORK:
        return None
    best, best_score = None, 0.0
    is_text = all(text_end(turn, 0, min(len(turn), 4096)) >= min(len(turn), 4090) for turn in turns)
    for framing in _candidates(turns, budget):
        evidence = _evidence(framing, turns, datagrams, budget)
        if evidence > max(best_score - 5, 0 if framing.offset < _FURTHEST_LONE else _EXACT):
            score = evidence - _prior_cost(framing, turns, is_text) + 0.9 * bool(like and like.codec == framing.codec)
            if score > best_score:
                best, best_score = framing, score
    return best


def _candidates(turns: Sequence[bytes], budget: WorkBudget) -> Iterator[Framing]:
    """A length counts what follows it, or the whole message, give or take a header or trailer of a fixed size."""
    by_size = list({len(turn): turn for turn in sorted(turns, key=len)}.values())
    probes = [*by_size[: _PROBES - 1], *by_size[_PROBES - 1 :][-1:]]
    units = [unit for unit in (2, 4, 8) if len(by_size) > 1 and len({len(turn) % unit for turn in turns}) == 1]
    for offset in range(min(_FURTHEST_OFFSET, len(probes[-1])) if turns else 0):
        has_digits = any(turn[offset : offset + 1] in _HEX_DIGITS for turn in probes)
        is_early = offset < _FURTHEST_UNUSUAL and len(by_size) > 2
        codecs = (*_BINARY, *(_TEXT if has_digits else ()), *(_UNUSUAL if is_early else ()))
        if not budget.spend(len(codecs) * (8 + len(probes))):
            return
        for codec in codecs:
            numbers = [(len(turn), *decoded) for turn in probes if (decoded := codec.decode(turn, offset))]
            numbers = [(size, value, after) for size, value, after in numbers if value <= size]
            if numbers and 3 * len(numbers) >= len(probes):
                yield from _rules(offset, codec, numbers, 1, 1)
                for unit in units if codec in _BINARY or not codec.mask else ():
                    yield from _rules(offset, codec, numbers, unit, 1)
                    if any(value % unit for _, value, _ in numbers):
                        yield from _rules(offset, codec, numbers, 1, unit)


def _rules(
    offset: int, codec: Codec, numbers: Sequence[tuple[int, int, int]], unit: int, alignment: int
) -> Iterator[Framing]:
    """The usual rules, and those with a constant that two turns agree on. `numbers` has each turn's size first."""
    rests = [(size - after - value * unit - -value % alignment, after) for size, value, after in numbers]
    kinds = [
        (rest, False) if rest >= 0 else (rest + after, True)
        for rest, after in rests
        if -after <= rest <= _MOST_UNCOUNTED
    ]
    usual = [(0, False), (0, True), (offset, True)] if any(value for _, value, _ in numbers) else []
    for extra, counts_itself in dict.fromkeys(
        [*usual, *(kind for kind in kinds if kinds.count(kind) > (len(numbers) > 2))]
    ):
        yield Framing(offset, codec, extra, counts_itself, unit, alignment)


def _evidence(framing: Framing, turns: Sequence[bytes], datagrams: bool, budget: WorkBudget) -> float:
    """Scores how well a rule fits. Each message size counts once, since any constant fits messages of one size."""
    bits: dict[int, float] = {}
    offset, width = framing.offset, framing.codec.width
    is_wide = width > 1 and not framing.codec.mask
    misfits, allowed = 0.0, (0.4 if is_wide and not datagrams else 0.25) * len(turns)
    for turn in turns:
        ends = framing.split(turn, 1 if datagrams else _MOST_IN_TURN)
        budget.spend(3 + len(ends))
        exact = bool(ends) and ends[-1] == len(turn)
        if exact and len(ends) == 1:
            bits[len(turn)] = _EXACT
            continue
        # Any rule splits random bytes now and then, but real messages also start alike.
        is_stream, last = bool(ends) and not datagrams, len(turn) - offset
        alike = is_stream and all(_start_alike(turn, start, offset) for start in ends if start < last)
        if is_stream and (exact or (alike and ends[-1] < last)):
            sizes = [end - start for start, end in pairwise([0, *ends])]
            headers = sizes.count(offset + width + framing.extra)  # as zeros would give
            support = (2 if exact else 0) + (3 if alike else 0) + (0 if not is_wide else 1 + (width - 2) * exact)
            worth = 0 if 2 * headers > len(sizes) else support / len(sizes) ** (0.25 if is_wide and exact else 0.5)
            bits |= {size: max(worth, bits.get(size, 0)) for size in sizes[:3]}
        elif (misfits := misfits + (1 if len(turn) >= offset + width else 0.3)) > allowed:
            return 0
    return sum(bits.values()) - (3.5 if is_wide else 5) * misfits


def _start_alike(turn: bytes, start: int, offset: int) -> bool:
    return any(0 != turn[at] == turn[start + at] for at in range(offset))


def _prior_cost(framing: Framing, turns: Sequence[bytes], is_text: bool) -> float:
    """A penalty for how unusual a rule is. It also decides between equal fits, such as 00 05 and 05."""
    offset, codec, extra, counts_itself, unit, alignment = framing
    is_usual = not extra or (counts_itself and extra == offset == 1)  # the latter counts all but a type byte
    cost = (
        1.5 * math.log2(offset + (codec.width if codec.form == "be" else 1))
        + (2 if not extra else 4 if is_usual else 9.5 if extra <= _USUAL_UNCOUNTED else 13)
        + (1.0 if extra > 1 and extra % 2 else 0)  # trailers have even sizes; the length may be read a byte early
        + (7 if is_text and not codec.is_text else 0)
        + (5 if alignment > 1 else 3 if unit > 1 else 0)
    )
    if codec.is_text:
        if codec.width == 1 and any(
            turn[offset : offset + 1].isalpha() and turn[:offset][-1:].isalpha() for turn in turns
        ):
            return math.inf  # letters inside a word
        if offset > 0:
            cost += 4
        padded = any(turn[offset : offset + 1] == b"0" for turn in turns)
        return (
            cost
            + ((0 if codec.form == "decimal" else 0.1) - 0.1 * codec.width if padded else 1 + codec.width / 10)
            - (3 if extra in (1, 2, 3) else 0)
        )
    if codec.mask:  # of the masks that fit, the widest leaves most room to grow
        is_one_flag = codec.mask == 0x7FFFFFFF and not offset % 4 and not extra
        return cost + (-3.4 if is_one_flag else (4 if codec.mask & 1 else 6) - codec.mask.bit_count() / 16)
    if codec in _UNUSUAL:
        return cost + 2
    if codec.width == 1:
        is_asn1 = offset == 1 and all(turn[0] in _ASN1_TAGS for turn in turns)
        return cost + {"ber": -0.2 if is_asn1 else 0.2, "varint": 0.1}.get(codec.form, 0)
    # Zeros in front may be a field of their own, so a wider reading wins only if it is aligned as well.
    if codec.width == 3:
        return cost - (3.2 if not offset else 2.5)
    is_after_type = offset % 4 == 1 and (codec.width == 4 or offset == 1)
    misalignment = 0 if offset % min(codec.width, 4) == 0 else 0.3 if is_after_type else 0.9
    return cost - {2: 3.0, 4: 3.5, 8: 3.7}[codec.width] + misalignment
