"""Tells where fields are likely to begin and end, from the bytes that messages have at the same offset."""

from collections.abc import Sequence
from itertools import pairwise

from fuzzproto.infer.checksums.placements import CoveredRange, Slot

_INSPECTED = 48  # bytes at the start of a message
_SHORT_MAGIC = 2
_NARROW_RANGE = 32
_PRINTABLE = frozenset(b"\t\r\n" + bytes(range(0x20, 0x7F)))


class HeaderColumns:
    """A checksum and its range usually border on an ordinary field or on text, and are seldom amid random bytes."""

    def __init__(self, messages: Sequence[bytes]) -> None:
        """`messages` are sorted by size."""
        self._messages = messages
        self._ordinary, self._text = {-1}, set()
        self._lengths: set[int] = set()
        for at in range(_INSPECTED):
            pairs = [(message[at], len(message)) for message in messages if at < len(message)]
            values = {byte for byte, _ in pairs}
            if not values:
                break
            few = max(1, len(pairs) // 2)
            is_length = len({(size - byte) % 256 for byte, size in pairs}) <= few
            if is_length and len(values) > max(2, few):
                self._lengths.add(at)
            if values <= _PRINTABLE:
                self._text.add(at)
            is_narrow = at not in self._text and max(values) - min(values) < _NARROW_RANGE
            rises = all(byte <= later for (byte, _), (later, _) in pairwise(pairs))  # as a length in other units does
            if len(values) <= few or is_length or is_narrow or rises:
                self._ordinary.add(at)

    def is_amid_text(self, slot: Slot) -> bool:
        """Whether a binary slot in the header, and the bytes around it, are text in every message."""
        around = range(max(0, slot.offset - 2), min(slot.offset + slot.size + 2, _INSPECTED))
        return slot.offset >= 0 and not slot.is_text and self._text.issuperset(around)

    def is_likely_slot(self, slot: Slot) -> bool:
        after = slot.offset + slot.size
        if slot.offset < 0:
            is_amid_digits = slot.is_text and all(message[: slot.offset][-2:].isalnum() for message in self._messages)
            return not is_amid_digits and (not after or self._is_constant(after, None))
        own = range(slot.offset, after)
        if not slot.is_text and (self._text.issuperset(own) or not self._lengths.isdisjoint(own)):
            return False
        return slot.offset - 1 in self._ordinary or after in self._ordinary or self._starts_text(after)

    def is_likely_range(self, slot: Slot, coverage: CoveredRange) -> bool:
        start, end = coverage.start, -coverage.end_gap
        if end < slot.offset < 0 and not self._is_constant(end, end + 1):  # a separator
            return False
        if start <= _SHORT_MAGIC or start == slot.offset + slot.size:
            return True
        return start - 1 in self._ordinary or start in self._ordinary or self._starts_text(start)

    def _is_constant(self, start: int, end: int | None) -> bool:
        return len({message[start:end] for message in self._messages}) <= max(1, len(self._messages) // 3)

    def _starts_text(self, at: int) -> bool:
        return at in self._text and at - 1 not in self._text
