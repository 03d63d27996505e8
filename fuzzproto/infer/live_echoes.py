"""Finds echoes from live replies: values that differ in each reply, and that the recording repeats later."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import count, islice, takewhile
from typing import NamedTuple

from fuzzproto.infer.echoes import RepeatedValue
from fuzzproto.infer.text_tokens import is_text_message
from fuzzproto.infer.token_tree import Bounds
from fuzzproto.session.model import Kind
from fuzzproto.session.render import FlatMessage, MessageLayer

_SEARCH_LIMIT = 2048
_MOST_VALUES = 6  # in one message
_MOST_ANCHORS = 48
_LONGEST_VALUE = 256
_LIKELY_BITS = 20
_FIELD_SIZES = (4, 8, 16, 32)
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


class ChangingValue(NamedTuple):
    """A value that differs from reply to reply, and the places where later legs may repeat it."""

    uses: list[RepeatedValue]  # the likeliest
    rivals: list[RepeatedValue]  # other places in the same legs
    is_likely: bool = True  # so many bytes match that it is hardly chance


def changing_values(
    flats: Sequence[FlatMessage], source: int, layer: MessageLayer, changed: Sequence[Bounds], legs: Sequence[int]
) -> Iterator[ChangingValue]:
    """`changed` lists the ranges within a layer of leg `source` that vary, and `legs` the legs that may repeat them."""
    flat = flats[source]
    low, high = flat.offsets[layer.start], flat.offsets[layer.end]
    ranges = [(low + start, min(high, low + end)) for start, end in changed if 0 <= start < high - low]
    if is_text_message(flat.expanded[low:high]):
        words = (
            word for bounds in ranges for word in _PIECES.finditer(flat.expanded, *bounds) if word[0][:1].isalnum()
        )
        yield from (ChangingValue(uses, []) for word in words if (uses := _word_uses(flats, source, word, legs)))
        return
    left = {at for bounds in ranges for at in range(*bounds) if _may_be_echoed(flat, at)}
    matches = [match for leg in legs for match in _matches(flats, source, leg, left)]
    for _ in range(_MOST_VALUES):
        if not (value := _best_value(flats, matches, left)):
            return
        left.difference_update(range(*value.uses[0].origin))
        yield value


def _word_uses(
    flats: Sequence[FlatMessage], source: int, word: re.Match[bytes], legs: Sequence[int]
) -> list[RepeatedValue]:
    pattern = re.compile(rb"(?<![0-9A-Za-z.])%s(?![0-9A-Za-z]|\.[0-9])" % re.escape(word[0]))
    return [
        RepeatedValue(leg, *use.span(), source, word.start())
        for leg in legs
        for _, start, end in flats[leg].layers.values()
        for low, high in [(flats[leg].offsets[start], flats[leg].offsets[end])]
        for use in pattern.finditer(flats[leg].expanded, low, min(high, low + _SEARCH_LIMIT))
    ]


def _may_be_echoed(flat: FlatMessage, at: int) -> bool:
    leaf = flat.token_at(at)
    return leaf.kind is not Kind.CHECKSUM and not leaf.encoding


def _matches(flats: Sequence[FlatMessage], source: int, leg: int, changed: set[int]) -> set[RepeatedValue]:
    """Each stretch of the leg that equals one of the source around a byte that varies."""
    theirs, ours = flats[source], flats[leg]

    def agrees(at: int, shift: int, anchor: int) -> bool:
        return all(_is_beside(flat, at + by, anchor + by) for flat, by in ((theirs, 0), (ours, shift))) and (
            theirs.expanded[at] == ours.expanded[at + shift]
        )

    found = set()
    edges = sorted(at for at in changed if at - 1 not in changed or at + 1 not in changed or at % 4 == 0)
    for at in edges[:_MOST_ANCHORS]:
        same = re.compile(re.escape(theirs.expanded[at : at + 1])).finditer(ours.expanded, 0, _SEARCH_LIMIT)
        for shift in (each.start() - at for each in islice(same, _MOST_ANCHORS)):
            start = end = at
            while end - at < _LONGEST_VALUE and agrees(end, shift, at):
                end += 1
            while start < end and at - start < _LONGEST_VALUE and agrees(start - 1, shift, at):
                start -= 1
            if start < end:
                found.add(RepeatedValue(leg, start + shift, end + shift, source, start))
    return found


def _is_beside(flat: FlatMessage, at: int, anchor: int) -> bool:
    if not 0 <= at < len(flat.expanded):
        return False
    return _may_be_echoed(flat, at) and flat.layer_of(flat.leaf_at(at)) == flat.layer_of(flat.leaf_at(anchor))


def _best_value(
    flats: Sequence[FlatMessage], matches: Sequence[RepeatedValue], changed: set[int]
) -> ChangingValue | None:
    """The match with the most evidence, and its like in the other legs."""
    matches = [match for match in matches if not changed.isdisjoint(range(*match.origin))]
    if not matches:
        return None
    issued, shifts = flats[matches[0].source].expanded, Counter(match.start - match.at for match in matches)

    def bits(match: RepeatedValue) -> float:
        return sum(8 if at in changed else 6 if issued[at] else 1.5 for at in range(*match.origin))

    matches.sort(key=lambda match: (-bits(match) - 4 * shifts[match.start - match.at], match))
    best = matches[0]
    core = changed.intersection(range(*best.origin))
    whole = [match for match in matches if core <= set(range(*match.origin))]
    alike = (match for match in whole if bits(match) >= min(_LIKELY_BITS, bits(best) - 6))
    uses = sorted({match.leg: match for match in reversed(list(alike))}.values())
    start, end = _whole_field(flats, uses, min(core), max(core) + 1)

    def narrowed(match: RepeatedValue) -> RepeatedValue:
        return match.moved(match.start + start - match.at, match.start + end - match.at)

    rivals = [narrowed(match) for match in whole if match not in uses and match.at <= start and end <= match.origin[1]]
    return ChangingValue(list(map(narrowed, uses)), rivals, bits(best) >= _LIKELY_BITS)


def _whole_field(flats: Sequence[FlatMessage], uses: Sequence[RepeatedValue], start: int, end: int) -> Bounds:
    """The high bytes of an id change only after many connections, and either end may be the high one.

    Echoing a byte that never changes does no harm, so the value takes in as many as a field of a usual size could have.
    """
    source = flats[uses[0].source]
    spare = next((size for size in _FIELD_SIZES if size >= end - start), end - start) - (end - start)

    def is_spare(at: int, distance: int) -> bool:
        if not all(at in range(*use.origin) for use in uses):
            return False
        if distance > spare and (source.expanded[at] or distance + end - start > 8):
            return False
        places = [(source, 0), *((flats[use.leg], use.start - use.at) for use in uses)]
        return not any(_is_relation(flat, at + by, range(start + by, end + by)) for flat, by in places)

    before = sum(1 for _ in takewhile(lambda distance: is_spare(start - distance, distance), count(1)))
    after = sum(1 for _ in takewhile(lambda distance: is_spare(end - 1 + distance, distance), count(1)))
    return start - before, end + after


def _is_relation(flat: FlatMessage, at: int, value: range) -> bool:
    """A length that is zero, or that has a byte of the value, was a wrong guess."""
    leaf = flat.token_at(at)
    start, end = flat.extent(leaf.id)
    is_apart = end <= value.start or value.stop <= start
    return leaf.frozen or bool(leaf.rule and leaf.kind is not Kind.ECHO and any(leaf.data) and is_apart)
