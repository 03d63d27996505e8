"""Finds values that one side issues and the other repeats."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.infer.draft import Draft
from fuzzproto.infer.words import is_text_message, text_end
from fuzzproto.session.model import Side
from fuzzproto.session.numbers import Codec

_HORIZON = 2048  # bytes into each message
_GRAM = 3
_LONGEST_BINARY = 80  # a longer match is copied content rather than an id
_ROUND_SIZES = (4, 6, 8, 12, 16, 20, 24, 32, 64)
_WORD = re.compile(rb"[0-9A-Za-z]+(?:[-_+/.]+[0-9A-Za-z]+)*(?:==|=(?!\"?\w))?")  # base64 keeps its padding
_ID_LIKE = re.compile(rb"[0-9]{5}|[0-9]+[A-Za-z]+[0-9]|[A-Za-z]+[0-9]+[A-Za-z]|[a-z][A-Z]+[a-z]+[A-Z]{2}|[0-9a-f]{8}")
_LANGUAGE = re.compile(rb"[a-z]{4}|[A-Z]{4}|[\x01-\x1f][a-z]{2,3}[\x00-\x1f]")


class Repetition(NamedTuple):
    """The bytes of leg `leg` from `start` to `end` stood in leg `source` at `at`."""

    leg: int
    start: int
    end: int
    source: int
    at: int
    plus: Codec | None = None  # set when it comes back as a number that is one higher

    def moved(self, start: int, end: int) -> "Repetition":
        return self._replace(start=start, end=end, at=self.at + start - self.start)

    @property
    def origin(self) -> tuple[int, int]:
        return self.at, self.at + self.end - self.start


def find_repetitions(drafts: Sequence[Draft], senders: Sequence[Side]) -> list[Repetition]:
    """Only values that look random count, and only if the other side had them first."""
    issued: dict[bytes, tuple[int, int]] = {}  # a few bytes -> where the side that first sent them last did
    found: list[Repetition] = []
    for leg, draft in enumerate(drafts):
        data, covered = draft.data, 0
        for first, last in list(draft.free_ranges(0, min(len(data), _HORIZON))):
            for at in range(first, last - _GRAM + 1):
                gram = data[at : at + _GRAM]
                source, place = issued.setdefault(gram, (leg, at))
                if senders[source] is senders[leg]:
                    issued[gram] = (leg, at) if source != leg else (source, place)
                elif at >= covered and gram.count(0) < 2:
                    match = _widened(Repetition(leg, at, at + _GRAM, source, place), draft, drafts[source])
                    values = list(_values(match, draft, drafts[source]))
                    found += [value for value in values if value.start >= covered]
                    covered = match.end if values or match.end - match.start > 2 * _GRAM else covered
    return [_rounded(match, drafts[match.leg].data) for match in _agreed(found)]


def _widened(match: Repetition, ours: Draft, theirs: Draft) -> Repetition:
    start, end, shift = match.start, match.end, match.at - match.start

    def agrees(at: int) -> bool:
        inside = 0 <= at < len(ours.data) and 0 <= at + shift < len(theirs.data)
        return (
            inside
            and ours.data[at] == theirs.data[at + shift]
            and ours.is_free(at, at + 1)
            and theirs.is_free(at + shift, at + shift + 1)
        )

    while end < 2 * _HORIZON and agrees(end):
        end += 1
    while agrees(start - 1):
        start -= 1
    return match.moved(start, end)


def _values(match: Repetition, ours: Draft, theirs: Draft) -> Iterator[Repetition]:
    """The parts of a match that look like ids."""
    data, (start, end) = ours.data, match[1:3]
    value = data[start:end]
    in_text = is_text_message(data) or is_text_message(theirs.data)
    if text_end(data, start, end) == end and (in_text or _LANGUAGE.search(value)):
        for word in _WORD.finditer(data, start, end):
            part = match.moved(*word.span())
            is_whole = _is_word(data, part.start, part.end) and _is_word(theirs.data, *part.origin)
            if len(word[0]) >= 4 and _ID_LIKE.search(word[0]) and is_whole:
                yield part
    elif len(value) in (3, 7) and (higher := _one_higher(match, ours, theirs)):
        yield higher
    elif not (match.start == match.at == match.source == 0):  # that is a magic number
        core = value.strip(b"\0")
        varied = len(set(core)) >= min(len(core) * 2 // 3 + 1, 10) and 2 * sum(byte >= 0x20 for byte in core) >= len(
            core
        )
        if (
            len(value) >= 4
            and 3 <= len(core) <= _LONGEST_BINARY
            and varied
            and (_ID_LIKE.search(core) or not _LANGUAGE.search(core))
        ):
            lead, trail = len(value) - len(value.lstrip(b"\0")), len(value) - len(value.rstrip(b"\0"))
            yield match.moved(start + max(0, lead - 1), end - max(0, trail - 1))


def _is_word(data: bytes, start: int, end: int) -> bool:
    """In a binary message, text can border on anything."""
    return not is_text_message(data) or not (data[max(0, start - 1) : start].isalnum() or data[end : end + 1].isalnum())


def _one_higher(match: Repetition, ours: Draft, theirs: Draft) -> Repetition | None:
    width = match.end - match.start + 1
    for codec, back in ((Codec("be", width), 0), (Codec("le", width), 1)):
        whole = match.moved(match.start - back, match.start - back + width)
        issued = codec.decode(theirs.data, whole.at) if min(whole.start, whole.at) >= 0 else None
        if issued and ours.data[whole.start : whole.end] == codec.encode(issued[0] + 1):
            return whole._replace(plus=codec)
    return None


def _agreed(repeated: Sequence[Repetition]) -> Iterator[Repetition]:
    """Where several legs repeat a value, a neighbouring byte that only some of them match is not part of it."""
    cores: dict[int, list[list[int]]] = {}
    pairs = []
    for match in repeated:
        (start, end), known = match.origin, cores.setdefault(match.source, [])
        core = next((core for core in known if min(end, core[1]) - max(start, core[0]) >= 4), None)
        if core is None:
            known.append(core := [start, end])
        core[:] = max(start, core[0]), min(end, core[1])
        pairs.append((match, core))
    for match, (low, high) in pairs:
        yield match.moved(match.start + low - match.at, match.start + high - match.at)


def _rounded(match: Repetition, data: bytes) -> Repetition:
    """Leaves out a length that came back with the value, and small bytes beside a value of a round size."""
    start, end = match.start, match.end
    for first in range(start + 1, min(start + 6, end - 3)):
        size = data[first - 1]
        is_option = (
            first - start <= 2 and size in _ROUND_SIZES and size < end - first and end - start not in (8, 16, 32)
        )
        if (size == end - first or is_option) and all(byte < 0x20 for byte in data[start + 1 : first - 1]):
            return match.moved(first, first + size)
    for lead, trail in ((0, 0), (1, 0), (0, 1), (1, 1)):
        if end - start - lead - trail in _ROUND_SIZES and all(
            byte < 0x20 for byte in data[start : start + lead] + data[end - trail : end]
        ):
            return match.moved(start + lead, end - trail)
    return match
