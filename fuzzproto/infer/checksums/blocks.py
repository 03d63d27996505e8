"""Finds a checksum after each block of a fixed size, as in DNP3 and wireless M-Bus."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.checksums.evidence import LEAST_SHARE, is_text, looks_random, values_in
from fuzzproto.infer.checksums.matching import LARGEST_MESSAGE
from fuzzproto.infer.checksums.placements import LONGEST_TERMINATOR, Family, Slot, binary_codecs
from fuzzproto.infer.checksums.spec import SLACK, SLACK_BITS, ChecksumSpec, shifts
from fuzzproto.infer.checksums.work import algorithm_set, work_of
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
    """The blocks go from `start`, give or take `slack`, up to `end_gap` bytes before the end of the message."""

    layout: BlockLayout
    start: int
    end_gap: int = 0
    slack: int = 0

    def region(self, message: bytes) -> tuple[int, int, BlockLayout] | None:
        """The range that the blocks fill, or None if the message has none or a checksum does not match."""
        end = len(message) - self.end_gap
        for start in (self.start + shift for shift in shifts(self.slack)):
            if 0 <= start < end and decoded(self.layout.name, message[start:end]):
                return start, end, self.layout
        return None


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
                        if budget.spend(sum(map(len, messages))) and (found := _confirmed(spec, messages)):
                            return found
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


def _confirmed(spec: BlockSpec, messages: Sequence[bytes]) -> BlockSpec | None:
    """The spec if the evidence is enough for it. It gets slack if more messages then fit."""
    loose = spec._replace(slack=SLACK)
    exact, near = (
        {message: region[0] for message in messages if (region := each.region(message))} for each in (spec, loose)
    )
    # Only a longer message has a longer length.
    if (
        len(near) > len(exact)
        and list(near.values()) == sorted(near.values())
        and _is_convincing(loose, near, messages)
    ):
        return loose
    return spec if _is_convincing(spec, exact, messages) else None


def _is_convincing(spec: BlockSpec, starts: Mapping[bytes, int], messages: Sequence[bytes]) -> bool:
    """`starts` holds the messages that fit, each with the start of its blocks."""
    size, name, codec = spec.layout
    step, trailer = size + codec.width, spec.end_gap + codec.width
    for least in (0, step):  # most messages must fit, and so must most of those with several blocks
        longer = [message for message in messages if len(message) - spec.start - spec.end_gap > least]
        if sum(message in starts for message in longer) < LEAST_SHARE * len(longer):
            return False
    values: set[bytes] = set()
    inner: set[bytes] = set()
    lengths = []
    for message, start in starts.items():
        blocks = message[start : len(message) - spec.end_gap]
        own = [blocks[at : at + step][-codec.width :] for at in range(0, len(blocks), step)]
        values.update(filter(any, own))
        # Under some algorithms a block with its checksum gives zero, and then the last block adds no evidence.
        fits_as_one = ChecksumSpec(name, codec, -trailer, start, trailer).field(message)
        inner.update(filter(any, own[:-1] if fits_as_one else own))
        lengths.append(len(blocks))
    bits = 8 * codec.width * len(values) - (SLACK_BITS * len(starts) if spec.slack else 0)
    if bits < _LEAST_BITS or 8 * codec.width * len(inner) < _LEAST_INNER_BITS:
        return False
    # A header and a shorter body, each with a checksum, look like a whole block and a last one.
    if min(lengths) < step or max(lengths) > 2 * step:
        return True
    return all(_follows_checksum(spec.layout, message, start) for message, start in starts.items())


def _follows_checksum(layout: BlockLayout, message: bytes, start: int) -> bool:
    """Whether a header with the same kind of checksum precedes the blocks."""
    at = start - layout.codec.width
    headers = (ChecksumSpec(layout.algorithm, layout.codec, at, first, 0, at) for first in range(min(at, 5)))
    return any(header.field(message) for header in headers)
