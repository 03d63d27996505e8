"""Finds the length that frames messages: one rule that splits nearly every turn exactly."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.infer.text_tokens import text_end
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import U8, Codec

_WIDE = tuple(Codec(form, width) for width in (2, 4, 3, 8) for form in ("be", "le"))
_PADDED_TEXT = tuple(Codec(form, width) for width in (8, 6, 5, 4, 3, 2) for form in ("decimal", "hex", "HEX"))
_CODECS = (*_WIDE, U8, Codec("varint"), Codec("ber"), Codec("decimal"), Codec("hex"), *_PADDED_TEXT)
_FURTHEST_OFFSET = 32
_MOST_UNCOUNTED = 24
_LEAST_SHARE = 0.75
_ASN1_TAGS = (0x30, *range(0x60, 0x80))


class Framing(NamedTuple):
    """A message ends `value + extra` bytes after its length, which stands at `offset`.

    Where the length counts itself, `extra` is measured from the start of the message instead.
    """

    offset: int
    codec: Codec
    extra: int
    counts_itself: bool = False

    def end(self, data: bytes, start: int) -> int | None:
        decoded = self.codec.decode(data, start + self.offset)
        if not decoded:
            return None
        value, after = decoded
        end = (start if self.counts_itself else after) + value + self.extra
        return end if end >= after else None

    def split(self, data: bytes, most: float = math.inf) -> list[int]:
        """The ends of the whole messages at the start of the data."""
        ends = [0]
        while len(ends) <= most and (end := self.end(data, ends[-1])) is not None and end <= len(data):
            ends.append(end)
        return ends[1:]

    def field(self, message: bytes, trailers: Sequence[int]) -> FieldRange | None:
        """The message's length field. `trailers` are the sizes of a checksum or terminator that it may not count."""
        decoded = self.codec.decode(message, self.offset)
        if not decoded or self.end(message, 0) != len(message):
            return None
        value, after = decoded
        codec = self.codec.matching(message[self.offset : after], value)
        if codec.encode(value) != message[self.offset : after]:
            return None
        separators = (size for size in (1, 2) if codec.is_text and not message[after : after + size].isalnum())
        starts = (after, 0, self.offset, *(after + size for size in separators))
        ends = [len(message) - size for size in (*trailers, 0) if len(message) - size >= after]
        start, end = next(
            ((end - value, end) for end in ends if end - value in starts),
            (max(0, min(after, ends[0] - value)), ends[0]),
        )
        return FieldRange(self.offset, after, Kind.LENGTH, codec, Length(start, end, value - (end - start)))


def find_framing(turns: Sequence[bytes], datagrams: bool) -> Framing | None:
    """The framing that best fits these distinct turns.

    A score says, roughly in bits, how unlikely a fit is by chance.
    """
    best, best_score = None, 0.0
    is_text = all(text_end(turn, 0, len(turn)) == len(turn) for turn in turns)
    for framing in _candidates(turns):
        score = _evidence(framing, turns, datagrams) - _prior_cost(framing, turns, is_text)
        if score > best_score:
            best, best_score = framing, score
    return best


def _candidates(turns: Sequence[bytes]) -> Iterator[Framing]:
    """A length counts what follows it, or the whole message, give or take a header or trailer of a fixed size."""
    shortest = sorted(turns, key=len)[:5]
    for offset in range(min(_FURTHEST_OFFSET, len(shortest[-1])) if turns else 0):
        for codec in _CODECS:
            extras: Counter[tuple[int, bool]] = Counter()
            for turn in shortest:
                if not (decoded := codec.decode(turn, offset)):
                    continue
                value, after = decoded
                if value <= len(turn):
                    extra = len(turn) - after - value
                    extras.update([(0, False), (0, True)])
                    if -after <= extra <= _MOST_UNCOUNTED:
                        extras[(extra, False) if extra >= 0 else (extra + after, True)] += 1
            yield from (Framing(offset, codec, *kind) for kind in extras)


def _evidence(framing: Framing, turns: Sequence[bytes], datagrams: bool) -> float:
    """Scores how well a rule fits. Each message size counts once, since any constant fits messages of one size."""
    bits: dict[int, float] = {}
    misfits = 0
    for turn in turns:
        ends = framing.split(turn, 1 if datagrams else 64)
        exact = bool(ends) and ends[-1] == len(turn)
        # Any rule splits random bytes now and then, but real messages also start alike.
        alike = all(_start_alike(turn, end, framing.offset) for end in ends if end < len(turn) - framing.offset)
        if exact and len(ends) == 1:
            bits[len(turn)] = 7
        elif ends and not datagrams and (exact or (alike and ends[-1] < len(turn) - framing.offset)):
            sizes = [end - start for start, end in pairwise([0, *ends])]
            headers = sizes.count(framing.offset + framing.codec.width + framing.extra)  # as zeros would give
            support = (2 if exact else 0) + (3 if alike else 0) + (1 if framing.codec.width > 1 else 0)
            worth = 0 if 2 * headers > len(sizes) else support / len(sizes) ** 0.5
            bits |= {size: max(worth, bits.get(size, 0)) for size in sizes[:3]}
        elif (misfits := misfits + 1) > (1 - _LEAST_SHARE) * len(turns):
            return 0
    return sum(bits.values()) - 5 * misfits


def _start_alike(turn: bytes, start: int, offset: int) -> bool:
    return any(0 != turn[at] == turn[start + at] for at in range(offset))


def _prior_cost(framing: Framing, turns: Sequence[bytes], is_text: bool) -> float:
    """A penalty for how unusual a rule is. It also decides between equal fits, such as 00 05 and 05."""
    offset, codec, extra, _ = framing
    cost = (
        1.5 * math.log2(offset + (codec.width if codec.form == "be" else 1))
        + 2
        + (7.5 if extra else 0)
        + (0.3 if extra > 1 and extra % 2 else 0)  # trailers have even sizes; the length may be read a byte early
        + (7 if is_text and not codec.is_text else 0)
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
    if codec.width == 1:
        is_asn1 = offset == 1 and all(turn[0] in _ASN1_TAGS for turn in turns)
        return cost + {"ber": -0.2 if is_asn1 else 0.2, "varint": 0.1}.get(codec.form, 0)
    # Zeros in front may be a field of their own, so a wider reading wins only if it is aligned as well.
    aligned = offset % codec.width == 0 or offset == 1 or codec.form == "le"
    return (
        cost
        - {2: 3.0, 3: 3.2 if offset < 2 or codec.form == "le" else 2.0, 4: 3.5, 8: 3.7}[codec.width]
        + (0 if aligned else 0.9)
    )
