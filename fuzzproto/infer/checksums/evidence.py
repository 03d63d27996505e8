"""Weighs the evidence for a checksum in bits, and rules out the places whose bytes cannot be one."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from fuzzproto.infer.checksums.placements import FURTHEST_START, LONGEST_TERMINATOR, Slot
from fuzzproto.infer.checksums.spec import ChecksumSpec
from fuzzproto.session.checksums import checksum_named

LEAST_SHARE = 0.7  # of the messages that a checksum must fit
MARGIN = 10  # the bits of evidence that must be left after those that go on the number of guesses
_TEXT = re.compile(rb"[\t\r\n -~]{12,}")


def values_in(slot: Slot, messages: Sequence[bytes]) -> set[bytes]:
    """The distinct values of a slot, or none if too few of the messages have a checksum there."""
    at, after = slot.offset, slot.offset + slot.size or None
    values = [value for message in messages if len(value := message[at:after]) == slot.size]
    if slot.is_text:
        values = [value for value in values if slot.codecs[0].decode(value)]
    if len(values) < LEAST_SHARE * len(messages):
        return set()
    return {bytes.fromhex(value.decode()) for value in values} if slot.codecs[0].form == "hex" else set(values)


def varies_with_body(slot: Slot, values: Collection[bytes], messages: Sequence[bytes]) -> bool:
    """Whether a slot has about as many values as there are distinct bodies."""
    start, end = (
        (FURTHEST_START, slot.offset - 4) if slot.offset < 0 else (slot.offset + slot.size + 8, -LONGEST_TERMINATOR)
    )
    return 3 * len(values) > len({message[start:end] for message in messages})


def is_text(values: Collection[bytes]) -> bool:
    return bool(_TEXT.fullmatch(b"".join(values)))


def looks_random(values: Collection[bytes]) -> bool:
    """Whether these could be the values of a CRC or a hash, in which no byte is much more frequent than others."""
    joined = b"".join(values)
    return max(Counter(joined).values()) <= 2 + len(values) // 3 + len(joined) // 40


def is_sum(algorithm: str) -> bool:
    """Whether small or regular input gives this algorithm small or regular values."""
    return algorithm.startswith(("sum", "xor", "internet", "adler", "fletcher"))


def evidence(spec: ChecksumSpec, fitting: Sequence[bytes]) -> int:
    """Each distinct value counts in full. Zero does not count, since zeros give it under many algorithms."""
    return 8 * checksum_named(spec.algorithm).width * len(_numbers(spec, fitting) - {0})


def cautious_evidence(spec: ChecksumSpec, fitting: Sequence[bytes]) -> int:
    """As `evidence`, but it allows for ordinary fields that happen to be sums of others.

    Small numbers often add up by chance. A field that repeats another, or differs from it by a constant, is more
    likely to be a second length or counter.
    """
    if not fitting or not spec.algorithm.startswith(("sum", "xor")):
        return evidence(spec, fitting)
    numbers = _numbers(spec, fitting)
    return 0 if follows_one_field(spec, fitting) else max(numbers).bit_length() * len(numbers - {0})


def follows_one_field(spec: ChecksumSpec, fitting: Sequence[bytes]) -> bool:
    """Whether only one covered byte ever changes, or the checksum is a copy of some covered bytes."""
    covered = [spec.covered(message) or b"" for message in fitting]
    columns = [column for column in zip(*covered, strict=False) if len(set(column)) > 1]
    own = {column for column in zip(*map(spec.written, fitting), strict=True) if len(set(column)) > 1}
    return (len(columns) < 2 and len(set(map(len, covered))) == 1) or own <= set(columns)


def _numbers(spec: ChecksumSpec, messages: Sequence[bytes]) -> set[int]:
    return {decoded[0] for message in messages if (decoded := spec.codec.decode(spec.written(message)))}
