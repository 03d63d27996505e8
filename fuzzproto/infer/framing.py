"""Finds the length that frames the binary messages of one side."""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.infer.fields import Field
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.numbers import U8, Codec

_WIDE = tuple(Codec(form, width) for width in (4, 2, 3) for form in ("be", "le"))
_CODECS = (*_WIDE, Codec("varint"), Codec("ber"), U8)
_FURTHEST_OFFSET = 32
_MOST_UNCOUNTED = 16
_TURNS_EXAMINED = 40


class Framing(NamedTuple):
    """A message ends `value + extra` bytes after its length, which stands at `offset`."""

    offset: int
    codec: Codec
    extra: int

    def end(self, data: bytes, start: int) -> int | None:
        decoded = self.codec.decode(data, start + self.offset)
        if not decoded or decoded[0] + self.extra < 0:
            return None
        return decoded[1] + decoded[0] + self.extra

    def split(self, data: bytes) -> list[int] | None:
        """The end of each message, if they fill the data exactly."""
        ends = [0]
        while ends[-1] < len(data):
            end = self.end(data, ends[-1])
            if end is None or end > len(data):
                return None
            ends.append(end)
        return ends[1:]

    def field(self, message: bytes) -> Field | None:
        decoded = self.codec.decode(message, self.offset)
        if not decoded or self.end(message, 0) != len(message):
            return None
        value, after = decoded
        codec = self.codec.matching(message[self.offset : after], value)
        if codec.encode(value) != message[self.offset : after]:
            return None
        rule = Length(0, len(message)) if self.extra == -after else Length(after, len(message), -self.extra)
        return Field(self.offset, after, Kind.LENGTH, codec, rule)


def find_framing(turns: Sequence[bytes], datagrams: bool) -> Framing | None:
    """The likeliest rule that splits every turn exactly. A datagram is always one message."""
    sample = list(dict.fromkeys(turns))[:_TURNS_EXAMINED]
    best, best_score = None, 0.0
    for offset in range(min(_FURTHEST_OFFSET, min(map(len, sample), default=0))):
        for codec in _CODECS:
            for extra in _extras(sample, offset, codec):
                framing = Framing(offset, codec, extra)
                if (score := _evidence(framing, sample, datagrams)) > best_score:
                    best, best_score = framing, score
    return best


def _extras(turns: Sequence[bytes], offset: int, codec: Codec) -> list[int]:
    """A length counts what follows it, or the whole message, or leaves out a header or trailer of a fixed size."""
    shortest = min(turns, key=len)
    decoded = codec.decode(shortest, offset)
    if not decoded:
        return []
    value, after = decoded
    seen = len(shortest) - after - value
    return list(dict.fromkeys([0, -after, *([seen] if -after < seen <= _MOST_UNCOUNTED else [])]))


def _evidence(framing: Framing, turns: Sequence[bytes], datagrams: bool) -> float:
    """Roughly, in bits, how unlikely it is that the rule fits by chance."""
    sizes: set[int] = set()
    for turn in turns:
        ends = framing.split(turn[: 1 << 20]) if not datagrams else [len(turn)] * (framing.end(turn, 0) == len(turn))
        if not ends or len(turn) < 4 * len(ends) - 4:  # zeros split into tiny messages under any rule
            return 0
        if len(ends) == 1:
            sizes.add(len(turn))
    width = framing.codec.width
    plain = framing.extra in (0, -framing.offset - width)
    fit = 6 * len(sizes) + 2 * (len(turns) - len(sizes) > 0 and not datagrams) + 2 * min(width - 1, 2)
    return fit - (1 if plain else 11) - framing.offset * 0.8
