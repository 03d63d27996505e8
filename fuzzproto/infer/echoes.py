"""Finds values that one side issues and the other repeats."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fuzzproto.infer.field_map import FieldMap
from fuzzproto.infer.text_tokens import is_text_message, text_end
from fuzzproto.session.model import Side
from fuzzproto.session.numbers import Codec

_SEARCH_LIMIT = 2048  # bytes into each message
_NGRAM = 3
_LONGEST_BINARY = 80  # a longer match is copied content rather than an id
_ROUND_SIZES = (4, 6, 8, 12, 16, 20, 24, 32, 64)
_WORD = re.compile(rb"[0-9A-Za-z]+(?:[-_+/.]+[0-9A-Za-z]+)*(?:==|=(?!\"?\w))?")  # base64 keeps its padding
_ID_LIKE = re.compile(rb"[0-9]{5}|[0-9]+[A-Za-z]+[0-9]|[A-Za-z]+[0-9]+[A-Za-z]|[a-z][A-Z]+[a-z]+[A-Z]{2}|[0-9a-f]{8}")
_HEX_ID = re.compile(rb"[0-9a-fA-F-]{8,}")  # it has few different bytes, however random it is
_LANGUAGE = re.compile(rb"[a-z]{4}|[A-Z]{4}|[\x01-\x1f][a-z]{2,3}[\x00-\x1f]")


class RepeatedValue(NamedTuple):
    """The bytes from `start` to `end` of leg `leg` repeat those at offset `at` of the earlier leg `source`."""

    leg: int
    start: int
    end: int
    source: int
    at: int
    plus: Codec | None = None  # set when it comes back as a number that is one higher

    def moved(self, start: int, end: int) -> "RepeatedValue":
        return RepeatedValue(self.leg, start, end, self.source, self.at + start - self.start, self.plus)

    def within(self, leg: int, offset: int, source: int, source_offset: int) -> "RepeatedValue":
        """For a value that was found between two layers, which begin at these offsets of their legs."""
        return RepeatedValue(leg, self.start + offset, self.end + offset, source, self.at + source_offset, self.plus)

    @property
    def origin(self) -> tuple[int, int]:
        return self.at, self.at + self.end - self.start


def find_repetitions(field_maps: Sequence[FieldMap], senders: Sequence[Side]) -> list[RepeatedValue]:
    """Finds the values that look random, and that one side repeats after the other side has sent them."""
    issued: dict[bytes, tuple[int, int]] = {}  # by n-gram: the leg and offset of its latest use by its first sender
    found: list[RepeatedValue] = []
    is_text = [is_text_message(field_map.data) for field_map in field_maps]
    for leg, field_map in enumerate(field_maps):
        data, covered = field_map.data, 0
        for first, last in list(field_map.free_ranges(0, min(len(data), _SEARCH_LIMIT))):
            for at in range(first, last - _NGRAM + 1):
                ngram = data[at : at + _NGRAM]
                source, source_at = issued.setdefault(ngram, (leg, at))
                if senders[source] is senders[leg]:
                    issued[ngram] = (leg, at) if source != leg else (source, source_at)
                elif at >= covered and ngram.count(0) < 2:
                    match = _widened(
                        RepeatedValue(leg, at, at + _NGRAM, source, source_at), field_map, field_maps[source]
                    )
                    values = list(_id_parts(match, data, field_maps[source].data, is_text))
                    found += [value for value in values if value.start >= covered]
                    covered = match.end if values or match.end - match.start > 2 * _NGRAM else covered
    return [_trimmed(match, field_maps[match.leg].data) for match in _common_parts(found)]


def looks_like_id(word: bytes) -> bool:
    return bool(_ID_LIKE.search(word))


def _widened(match: RepeatedValue, ours: FieldMap, theirs: FieldMap) -> RepeatedValue:
    """Extends a match in both directions, as far as the bytes are equal and unclaimed."""
    start, end, shift = match.start, match.end, match.at - match.start
    data, other = ours.data, theirs.data

    def is_open(at: int, edge: int) -> bool:
        is_free = ours.is_free(at, at + 1) and theirs.is_free(at + shift, at + shift + 1)
        return is_free and not (ours.is_cut(edge) or theirs.is_cut(edge + shift))

    first, last = max(0, -shift), min(len(data), len(other) - shift, 2 * _SEARCH_LIMIT)
    while end < last and data[end] == other[end + shift] and is_open(end, end):
        end += 1
    while start > first and data[start - 1] == other[start - 1 + shift] and is_open(start - 1, start):
        start -= 1
    return match.moved(start, end)


def _id_parts(match: RepeatedValue, data: bytes, theirs: bytes, is_text: Sequence[bool]) -> Iterator[RepeatedValue]:
    """The parts of a match that look like ids. `is_text` is by leg; in a binary message any range counts as a word."""
    start, end = match.start, match.end
    value = data[start:end]
    is_ours_text, is_theirs_text = is_text[match.leg], is_text[match.source]
    if text_end(data, start, end) == end and (is_ours_text or is_theirs_text or _LANGUAGE.search(value)):
        for word in _WORD.finditer(data, start, end):
            if len(word[0]) < 4 or not _ID_LIKE.search(word[0]):
                continue
            part = match.moved(*word.span())
            if (not is_ours_text or _is_word(data, *word.span())) and (
                not is_theirs_text or _is_word(theirs, *part.origin)
            ):
                yield part
    elif _may_be_nonce(value) and (higher := _one_higher(match, data, theirs)):
        yield higher
    elif len(value) >= 4 and not (match.start == match.at == match.source == 0):  # that is a magic number
        core = value.strip(b"\0")
        is_varied = len(set(core)) >= (5 if _HEX_ID.fullmatch(core) else min(len(core) * 2 // 3 + 1, 10))
        has_few_control_bytes = 2 * sum(byte >= 0x20 for byte in core) >= len(core)
        if (
            3 <= len(core) <= _LONGEST_BINARY
            and is_varied
            and has_few_control_bytes
            and (_ID_LIKE.search(core) or not _LANGUAGE.search(core))
        ):
            lead, trail = len(value) - len(value.lstrip(b"\0")), len(value) - len(value.rstrip(b"\0"))
            yield match.moved(start + max(0, lead - 1), end - max(0, trail - 1))


def _is_word(data: bytes, start: int, end: int) -> bool:
    return not (data[max(0, start - 1) : start].isalnum() or data[end : end + 1].isalnum())


def _may_be_nonce(high_bytes: bytes) -> bool:
    """Small numbers and words differ in their last byte all the time."""
    return len(high_bytes) in (3, 7) and 3 * high_bytes.count(0) <= len(high_bytes) and not high_bytes.isalpha()


def _one_higher(match: RepeatedValue, ours: bytes, theirs: bytes) -> RepeatedValue | None:
    """The match as a number that comes back increased by one, if it is one. Only its low byte can differ."""
    shift, width = match.at - match.start, match.end - match.start + 1
    for low, is_little in ((match.end, False), (match.start - 1, True)):
        if 0 <= low < len(ours) and 0 <= low + shift < len(theirs) and ours[low] == theirs[low + shift] + 1:
            start = min(low, match.start)
            return match.moved(start, start + width)._replace(plus=Codec("le" if is_little else "be", width))
    return None


@dataclass(slots=True)
class _Overlap:
    """The range of a source leg that all the repetitions of one value share."""

    start: int
    end: int


def _common_parts(repeated: Sequence[RepeatedValue]) -> Iterator[RepeatedValue]:
    """Where several legs repeat a value, a neighbouring byte that only some of them match is not part of it."""
    overlaps: dict[int, list[_Overlap]] = {}  # by source leg
    pairs = []
    for match in repeated:
        (start, end), known = match.origin, overlaps.setdefault(match.source, [])
        overlap = next((each for each in known if min(end, each.end) - max(start, each.start) >= 4), None)
        if overlap is None:
            known.append(overlap := _Overlap(start, end))
        overlap.start, overlap.end = max(start, overlap.start), min(end, overlap.end)
        pairs.append((match, overlap))
    for match, overlap in pairs:
        yield match.moved(match.start + overlap.start - match.at, match.start + overlap.end - match.at)


def _trimmed(match: RepeatedValue, data: bytes) -> RepeatedValue:
    """Trims a match to the value itself: drops a length prefix, or small bytes around a value of a usual size."""
    start, end = match.start, match.end
    for first in range(start + 1, min(start + 6, end - 3)) if end - start not in (8, 16, 32) else ():
        size = data[first - 1]
        is_option = first - start <= 2 and size in _ROUND_SIZES and size < end - first
        if (size == end - first or is_option) and all(byte < 0x20 for byte in data[start + 1 : first - 1]):
            return match.moved(first, first + size)
    for lead, trail in ((0, 0), (1, 0), (0, 1), (1, 1)):
        if end - start - lead - trail in _ROUND_SIZES and all(
            byte < 0x20 for byte in data[start : start + lead] + data[end - trail : end]
        ):
            return match.moved(start + lead, end - trail)
    return match
