"""Finds the checksum of a service's messages: its algorithm, its offset, and the range that it covers."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.checksums import COMMON_CHECKSUMS, checksum_named
from fuzzproto.session.model import Checksum, Kind
from fuzzproto.session.numbers import U8, Codec

INFERRED_CHECKSUMS = {name: checksum_named(name) for name in COMMON_CHECKSUMS}
_BINARY = {1: (U8,), 2: (Codec("be", 2), Codec("le", 2)), 4: (Codec("be", 4), Codec("le", 4))}
_TEXT = {width: (Codec("hex", 2 * width), Codec("HEX", 2 * width)) for width in _BINARY}
_TEXT[1] += (Codec("decimal", 3),)  # type: ignore[assignment]
_FURTHEST_START = 16
_FURTHEST_OFFSET = 24
_LONGEST_TERMINATOR = 2
_LEAST_SPAN = 3
_LEAST_BITS = 24  # about 14 go on the number of guesses
_LEAST_SHARE = 0.7


class ChecksumSpec(NamedTuple):
    """A checksum at `offset`, which counts from the end if it is negative.

    It covers the bytes from `start` up to `end_gap` bytes before the end of the message.
    """

    algorithm: str
    codec: Codec
    offset: int
    start: int
    end_gap: int

    def field(self, message: bytes) -> FieldRange | None:
        """The message's checksum field, or None if the checksum does not match."""
        at, end = self.offset + len(message) if self.offset < 0 else self.offset, len(message) - self.end_gap
        after = at + self.codec.width
        if at < 0 or after > len(message) or end < self.start:
            return None
        covered = (message[:at] + self.codec.encode(0) + message[after:])[self.start : end]
        if self.codec.encode(INFERRED_CHECKSUMS[self.algorithm].compute(covered)) != message[at:after]:
            return None
        return FieldRange(at, after, Kind.CHECKSUM, self.codec, Checksum(self.start, end, self.algorithm))


def find_checksum(messages: Sequence[bytes], taken: range = range(0)) -> ChecksumSpec | None:
    """The checksum that fits most of these distinct messages. `taken` holds the offsets of their framing length."""
    by_size = sorted((message for message in messages if len(message) <= 4096), key=len)
    widths = [width for width in _BINARY if 8 * width * len(messages) >= _LEAST_BITS]
    best, best_rank = None, (0, False, 0, 0)
    for example in dict.fromkeys(by_size[len(by_size) // 2 :][:2]):
        for spec in _fitting(example, widths):
            if spec.start in taken[1:] or (
                spec.offset >= 0 and set(taken) & set(range(spec.offset, spec.offset + spec.codec.width))
            ):
                continue
            values = [message[field.start : field.end] for message in messages if (field := spec.field(message))]
            bits = 8 * INFERRED_CHECKSUMS[spec.algorithm].width * len({value for value in values if any(value)})
            # Where bytes add up to zero, any of them could be the sum: take the last, or else the one that varies most.
            rank = (len(values), spec.offset < 0, bits, -spec.start)
            if bits >= _LEAST_BITS and len(values) >= _LEAST_SHARE * len(messages) and rank > best_rank:
                best, best_rank = spec, rank
    return best


def _fitting(message: bytes, widths: Sequence[int]) -> Iterator[ChecksumSpec]:
    size = len(message)

    @cache
    def results(width: int, covered: bytes) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for name, algorithm in INFERRED_CHECKSUMS.items():
            if algorithm.width == width:
                found.setdefault(algorithm.compute(covered), []).append(name)
        return found

    for width in widths:
        for codec in (*_BINARY[width], *_TEXT[width]):
            for offset, start, end_gap in _placements(codec, size):
                at = offset % size
                decoded = codec.decode(message, at)
                if decoded and size - end_gap - start >= _LEAST_SPAN:
                    value, after = decoded
                    covered = (message[:at] + codec.encode(0) + message[after:])[start : size - end_gap]
                    for name in results(width, covered).get(value, ()):
                        yield ChecksumSpec(name, codec, offset, start, end_gap)


def _placements(codec: Codec, size: int) -> Iterator[tuple[int, int, int]]:
    """Yields each `offset`, `start` and `end_gap` to try.

    A checksum is at the end, perhaps between a separator and a terminator; or it is in the header, and covers the rest
    or the whole message.
    """
    for terminator in range(_LONGEST_TERMINATOR + 1):
        back = codec.width + terminator
        for separator in range(5 if codec.is_text else 1) if back < size else ():
            yield from ((-back, start, back + separator) for start in range(min(size, _FURTHEST_START)))
    for offset in range(min(_FURTHEST_OFFSET, size - codec.width) if not codec.is_text else 0):
        after = offset + codec.width
        yield from ((offset, start, 0) for start in (*range(min(offset, 4) + 1), *range(after, after + 9)))
