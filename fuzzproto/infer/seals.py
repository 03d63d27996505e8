"""Finds the checksum that seals messages: its algorithm, its place, and the span that it covers."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from fuzzproto.infer.tree import Field
from fuzzproto.session.checksums import CHECKSUMS
from fuzzproto.session.model import Checksum, Kind
from fuzzproto.session.numbers import U8, Codec

_BINARY = {1: (U8,), 2: (Codec("be", 2), Codec("le", 2)), 4: (Codec("be", 4), Codec("le", 4))}
_TEXT = {width: (Codec("hex", 2 * width), Codec("HEX", 2 * width)) for width in _BINARY}
_TEXT[1] += (Codec("decimal", 3),)  # type: ignore[assignment]
_FURTHEST_START = 16
_FURTHEST_PLACE = 24
_LONGEST_TERMINATOR = 2
_LEAST_SPAN = 3
_LEAST_BITS = 24  # about 14 go on the number of guesses
_LEAST_SHARE = 0.7


class Seal(NamedTuple):
    """A negative `place` counts from the end. The span runs from `start` up to `short` bytes before the end."""

    algorithm: str
    codec: Codec
    place: int
    start: int
    short: int

    def field(self, message: bytes) -> Field | None:
        at, end = self.place + len(message) * (self.place < 0), len(message) - self.short
        after = at + self.codec.width
        if at < 0 or after > len(message) or end < self.start:
            return None
        covered = (message[:at] + self.codec.encode(0) + message[after:])[self.start : end]
        if self.codec.encode(CHECKSUMS[self.algorithm].compute(covered)) != message[at:after]:
            return None
        return Field(at, after, Kind.CHECKSUM, self.codec, Checksum(self.start, end, self.algorithm))


def find_seal(messages: Sequence[bytes], taken: range = range(0)) -> Seal | None:
    """Takes distinct messages. `taken` is where their framing length stands."""
    by_size = sorted((message for message in messages if len(message) <= 4096), key=len)
    widths = [width for width in _BINARY if 8 * width * len(messages) >= _LEAST_BITS]
    best, best_rank = None, (0, False, 0, 0)
    for example in dict.fromkeys(by_size[len(by_size) // 2 :][:2]):
        for seal in _fitting(example, widths):
            if seal.start in taken[1:] or (
                seal.place >= 0 and set(taken) & set(range(seal.place, seal.place + seal.codec.width))
            ):
                continue
            values = [message[field.start : field.end] for message in messages if (field := seal.field(message))]
            bits = 8 * CHECKSUMS[seal.algorithm].width * len({value for value in values if any(value)})
            # Where bytes add up to zero, any of them could be the sum: take the last, or else the one that varies most.
            rank = (len(values), seal.place < 0, bits, -seal.start)
            if bits >= _LEAST_BITS and len(values) >= _LEAST_SHARE * len(messages) and rank > best_rank:
                best, best_rank = seal, rank
    return best


def _fitting(message: bytes, widths: Sequence[int]) -> Iterator[Seal]:
    size = len(message)

    @cache
    def results(width: int, covered: bytes) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name, algorithm in CHECKSUMS.items():
            if algorithm.width == width:
                found.setdefault(algorithm.compute(covered), []).append(name)
        return found

    for width in widths:
        for codec in (*_BINARY[width], *_TEXT[width]):
            for place, start, short in _placements(codec, size):
                at = place % size
                decoded = codec.decode(message, at)
                if decoded and size - short - start >= _LEAST_SPAN:
                    covered = (message[:at] + codec.encode(0) + message[decoded[1] :])[start : size - short]
                    yield from (
                        Seal(name, codec, place, start, short) for name in results(width, covered).get(decoded[0], ())
                    )


def _placements(codec: Codec, size: int) -> Iterator[tuple[int, int, int]]:
    """At the end, perhaps after a separator and before a terminator. Or in the header, covering the rest or all."""
    for terminator in range(_LONGEST_TERMINATOR + 1):
        back = codec.width + terminator
        for separator in range(5 if codec.is_text else 1) if back < size else ():
            yield from ((-back, start, back + separator) for start in range(min(size, _FURTHEST_START)))
    for place in range(min(_FURTHEST_PLACE, size - codec.width) if not codec.is_text else 0):
        after = place + codec.width
        yield from ((place, start, 0) for start in (*range(min(place, 4) + 1), *range(after, after + 9)))
