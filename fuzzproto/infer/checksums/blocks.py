"""Finds a checksum after each block of a fixed size, as in DNP3 and wireless M-Bus."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fuzzproto.infer.checksums.evidence import LEAST_SHARE, is_text, looks_random, values_in
from fuzzproto.infer.checksums.matching import LARGEST_MESSAGE
from fuzzproto.infer.checksums.placements import LONGEST_TERMINATOR, Family, Slot, binary_codecs
from fuzzproto.infer.checksums.spec import ChecksumSpec
from fuzzproto.infer.checksums.work import WorkBudget, algorithm_set, work_of
from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.encodings import BlockLayout, decoded
from fuzzproto.session.numbers import Codec

_SMALLEST_BLOCK = 4
_LARGEST_BLOCK = 256
_LONGEST_HEADER = 64
_LEAST_BITS = 40  # about 24 go on the number of guesses
_LEAST_INNER_BITS = 16  # beyond what one ordinary checksum would explain
_WORK = 30_000


class BlockSpec(NamedTuple):
    """The blocks go from `start` up to `end_gap` bytes before the end of the message."""

    layout: BlockLayout
    start: int
    end_gap: int = 0

    def region(self, message: bytes) -> tuple[int, int, BlockLayout] | None:
        """The range that the blocks fill, or None if the message has none or a checksum does not match."""
        end = len(message) - self.end_gap
        is_valid = self.start < end and decoded(self.layout.name, message[self.start : end])
        return (self.start, end, self.layout) if is_valid else None

    def checksums(self, message: bytes) -> list[bytes]:
        width, blocks = self.layout.codec.width, message[self.start : len(message) - self.end_gap]
        step = self.layout.size + width
        return [blocks[at : at + step][-width:] for at in range(0, len(blocks), step)]


def find_block_checksums(messages: Sequence[bytes], effort: float = 1.0) -> BlockSpec | None:
    """The blocks of these messages. At least one message must have two blocks, or their size would be unknown."""
    messages = sorted(dict.fromkeys(message for message in messages if len(message) <= LARGEST_MESSAGE), key=len)
    budget = WorkBudget(effort * _WORK)
    for family in (Family.COMMON, Family.RARE):
        for example in messages[::-1][: 2 if family is Family.COMMON else 1]:
            if not budget.spend(20 * len(messages)):
                return None
            for slot in _trailers(messages):
                for name, codec, last in _last_blocks(example, slot, family, messages, budget):
                    for spec in _extended(example, name, codec, last, -slot.offset - slot.width, budget):
                        if budget.spend(sum(map(len, messages)) / 4) and _is_convincing(spec, messages):
                            return spec
    return None


def _trailers(messages: Sequence[bytes]) -> Iterator[Slot]:
    """The places for the last block's checksum. Only a constant terminator may follow it."""
    for gap in range(LONGEST_TERMINATOR + 1):
        if len({message[len(message) - gap :] for message in messages}) == 1:
            yield from (Slot(-gap - width, width, binary_codecs(width)) for width in (2, 4, 1, 3))


def _last_blocks(
    example: bytes, slot: Slot, family: Family, messages: Sequence[bytes], budget: WorkBudget
) -> Iterator[tuple[str, Codec, int]]:
    """Each algorithm and codec that make the slot a checksum of the bytes before it, and where those start."""
    values, at = values_in(slot, messages), len(example) + slot.offset
    if not values or 3 * len(values) < len({message[slot.offset - 8 : slot.offset] for message in messages}):
        return
    if is_text(values) or at <= _SMALLEST_BLOCK:
        return
    known = algorithm_set(family, slot.width, not looks_random(values))
    wanted = {codec: decoded[0] for codec in slot.codecs if (decoded := codec.decode(example, at))}
    # The block before the last is at least as long, so the last one takes at most half of the message.
    for size in range(1, min(at // 2, _LARGEST_BLOCK) + 1) if known.functions else ():
        for name, number in known.giving(wanted.values(), example[at - size : at], budget):
            yield from ((name, codec, at - size) for codec in wanted if wanted[codec] == number)


def _extended(example: bytes, name: str, codec: Codec, last: int, gap: int, budget: WorkBudget) -> Iterator[BlockSpec]:
    """Each size and start with which whole blocks lead up to the last one, which starts at `last`."""
    compute, width = checksum_named(name).compute, codec.width
    _, per_byte = work_of(name)

    def ends_block(end: int, size: int) -> bool:
        at = end - width
        if at < size or not budget.spend(3 + size * per_byte):
            return False
        return codec.encode(compute(example[at - size : at])) == example[at:end]

    for size in range(max(_SMALLEST_BLOCK, len(example) - gap - width - last), min(last, _LARGEST_BLOCK) + 1):
        start = last
        while ends_block(start, size):
            start -= size + width
        # The first of them may be a part of the header that fits by chance.
        for first in (start, start + size + width):
            if first < last and first <= _LONGEST_HEADER:
                yield BlockSpec(BlockLayout(size, name, codec), first, gap)


def _is_convincing(spec: BlockSpec, messages: Sequence[bytes]) -> bool:
    size, _, codec = spec.layout
    lengths = {message: len(message) - spec.start - spec.end_gap for message in messages}
    fitting = [message for message in messages if spec.region(message)]
    for least in (0, size + codec.width):  # most messages must fit, and so must most of those with several blocks
        if sum(lengths[message] > least for message in fitting) < LEAST_SHARE * sum(
            n > least for n in lengths.values()
        ):
            return False
    rows = [spec.checksums(message) for message in fitting]
    # Under some algorithms a block with its checksum gives zero, and then the last block adds nothing to the others.
    as_one = ChecksumSpec(
        spec.layout.algorithm, codec, -spec.end_gap - codec.width, spec.start, spec.end_gap + codec.width
    )
    inner = [row[:-1] if as_one.field(message) else row for row, message in zip(rows, fitting, strict=True)]
    bits, inner_bits = (8 * codec.width * len(set(filter(any, chain(*each)))) for each in (rows, inner))
    if bits < _LEAST_BITS or inner_bits < _LEAST_INNER_BITS:
        return False
    # A header and a shorter body, each with a checksum, look like a whole block and a last one.
    is_short_or_long = any(lengths[message] < size + codec.width for message in fitting) or max(map(len, rows)) > 2
    return is_short_or_long or all(_follows_checksum(spec, message) for message in fitting)


def _follows_checksum(spec: BlockSpec, message: bytes) -> bool:
    """Whether a header with the same kind of checksum precedes the blocks."""
    _, name, codec = spec.layout
    at, compute = spec.start - codec.width, checksum_named(name).compute
    return any(codec.encode(compute(message[start:at])) == message[at : spec.start] for start in range(min(at, 5)))
