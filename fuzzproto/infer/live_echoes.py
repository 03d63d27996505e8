"""Finds echoes from live replies: values that differ in each reply, and that the recording repeats later."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.text_tokens import is_text_message

_SEARCH_LIMIT = 2048
_CONTEXT = 3  # the high bytes of a small id do not change
_PIECES = re.compile(rb"[0-9A-Za-z]+(?:[-_+/.][0-9A-Za-z]+)*|.", re.DOTALL)


def changed_ranges(recorded: bytes, live: Sequence[bytes]) -> list[tuple[int, int]]:
    """The ranges of the recorded bytes that differ in at least one live sample."""
    recorded = recorded[:_SEARCH_LIMIT]
    by_words = is_text_message(recorded)
    changed = bytearray(len(recorded))
    for sample in (sample[:_SEARCH_LIMIT] for sample in live if sample):
        if len(sample) == len(recorded) and not by_words:
            changed = bytearray(flag or old != new for flag, old, new in zip(changed, recorded, sample, strict=True))
            continue
        old, new = (
            _PIECES.findall(data) if by_words else [bytes([byte]) for byte in data] for data in (recorded, sample)
        )
        for operation, first, last, _, _ in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if operation == "replace":
                start, end = (sum(map(len, old[:index])) for index in (first, last))
                changed[start:end] = b"\1" * (end - start)
    return [run.span() for run in re.finditer(rb"\x01+", changed)]


def uses_of(
    messages: Sequence[bytes], source: int, start: int, end: int, legs: Sequence[int]
) -> Iterator[list[RepeatedValue]]:
    """For each value in a changed range of leg `source`, the places where the given legs repeat it."""
    issued = messages[source]
    if is_text_message(issued):
        for word in _PIECES.finditer(issued, start, end):
            pattern = re.compile(rb"(?<![0-9A-Za-z.])%s(?![0-9A-Za-z]|\.[0-9])" % re.escape(word[0]))
            if word[0][:1].isalnum():
                yield [
                    RepeatedValue(leg, *use.span(), source, word.start())
                    for leg in legs
                    for use in pattern.finditer(messages[leg], 0, _SEARCH_LIMIT)
                ]
        return
    low, high = max(0, start - _CONTEXT), min(len(issued), end + _CONTEXT)
    matches = [
        (
            leg,
            SequenceMatcher(None, issued, messages[leg][:_SEARCH_LIMIT], autojunk=False).find_longest_match(low, high),
        )
        for leg in legs
    ]
    found = [
        RepeatedValue(leg, at, at + size, source, first).moved(
            at + max(first, start) - first, at + min(first + size, end) - first
        )
        for leg, (first, at, size) in matches
        if size >= 2 and first < end and start < first + size
    ]
    widest = max((match.origin for match in found), key=lambda origin: len(range(*origin)), default=None)
    yield [match for match in found if match.origin == widest]
