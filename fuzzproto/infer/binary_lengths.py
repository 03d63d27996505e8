"""Finds the lengths inside binary data: prefixed strings, nested blocks, and chains of type, length and value.

Almost any byte could be a length, so each reading gets a score from `LengthScorer`. One backward pass finds the
sequence of elements with the best total.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.infer.length_scoring import EncodingProfile, LengthFormat, LengthScorer, SizedElement
from fuzzproto.session.numbers import U8, Codec

SEARCH_LIMIT = 2048  # lengths are looked for this far into a stretch of bytes

_VARINT, _BER = Codec("varint"), Codec("ber")
_BIG = tuple(Codec("be", width) for width in (2, 3, 4, 8))
_LITTLE = tuple(Codec("le", width) for width in (2, 3, 4, 8))
_TAGS = {1: range(3), 2: range(13)}  # by the length's width; a wide length can be trusted behind a longer header
_USUAL_TAGS = range(5)
_INCLUDED_TAGS = {1: (0, 1), 2: (0, 1, 2), 4: (0, 1, 4)}
_NO_LENGTH = b"\xfe"
_CLEAR_MARGIN = 3.0


class ElementChain(NamedTuple):
    """Adjacent elements of one format."""

    length_format: LengthFormat
    elements: list[SizedElement]


class _ScoredPath(NamedTuple):
    """A sequence of elements up to the end of the data. `length_format` is set where a chain starts."""

    score: float
    ends: int = 0  # a bit for each offset at which one of its elements ends
    element: SizedElement | None = None
    rest: "_ScoredPath | None" = None
    length_format: LengthFormat | None = None


def find_chains(
    data: bytes, encoding: EncodingProfile, anchored: bool, known: Sequence[tuple[int, int]] = ()
) -> list[ElementChain]:
    """Finds the outermost chains.

    `anchored` says that the data starts on a boundary; `known` lists tokens within it.
    """
    masked = bytearray(data)
    for start, end in known:
        masked[start:end] = _NO_LENGTH * (end - start)
    return list(_chains(_ChainSearch(bytes(masked), encoding, known).best(anchored)))


def learn_encoding(payloads: Sequence[bytes], order: str | None) -> EncodingProfile:
    """Learns how these payloads write lengths. `order` is the byte order of the framing length, if that shows one."""
    if order is None:
        big, little = (
            sum(_ChainSearch(payload, EncodingProfile(form)).best(True).score for payload in payloads)
            for form in ("be", "le")
        )
        order = "be" if big > little + _CLEAR_MARGIN else "le" if little > big + _CLEAR_MARGIN else None
    remainder_lengths: dict[tuple[int, Codec], set[int]] = {}
    for payload in payloads:
        for at in range(min(len(payload), 24)):
            for codec, value, after in _numbers(payload, at, order):
                if value and after + value == len(payload):
                    remainder_lengths.setdefault((at, codec), set()).add(value)
    length_formats = Counter(
        length_format
        for payload in payloads
        for length_format in set(_evident_formats(payload, EncodingProfile(order), 3))
    )
    least = max(1, len(payloads) // 4)
    familiar = frozenset(length_format for length_format, uses in length_formats.items() if uses >= least)
    return EncodingProfile(order, familiar, {place: len(values) for place, values in remainder_lengths.items()})


def _evident_formats(data: bytes, encoding: EncodingProfile, depth: int) -> Iterator[LengthFormat]:
    """The formats of long chains and of length-prefixed words, which seldom arise by chance."""
    for length_format, elements in find_chains(data, encoding, anchored=True):
        values = [data[after:end] for _, after, end in elements]
        words = sum(len(value) >= 3 and value.isascii() and value.decode().isprintable() for value in values)
        if 2 * words > len(values) or (len(values) >= 3 and (length_format.tag or length_format.codec.width > 1)):
            yield length_format
        for value in values if depth and len(values) < 3 else ():
            yield from _evident_formats(value, encoding, depth - 1)


def _chains(path: _ScoredPath | None) -> Iterator[ElementChain]:
    while path and path.length_format:
        chain = ElementChain(path.length_format, [])
        while path and path.element and not (chain.elements and path.length_format):
            chain.elements.append(path.element)
            path = path.rest
        yield chain


def _numbers(data: bytes, at: int, order: str | None) -> Iterator[tuple[Codec, int, int]]:
    """The readings of the bytes at an offset that are small enough to be a length."""
    room, first = len(data) - at + 4, data[at]
    if first <= room:
        yield U8, first, at + 1
    second = data[at + 1] if at + 1 < len(data) else 0xFF
    big = _BIG[: 1 if first else 4] if first <= room >> 8 and order != "le" else ()
    little = _LITTLE if second <= room >> 8 and order != "be" else ()
    for codec in (*big, *little):
        if decoded := codec.decode(data, at):
            value, after = decoded
            if value <= room and (value or codec.width == 2):
                yield codec, value, after
    if first & 0x80 and (room > 0x80 or first == 0x84):
        for codec in (_VARINT, _BER):
            if decoded := codec.decode(data, at):
                value, after = decoded
                if 0 < value <= room and (value > 0x7F or first == 0x84):
                    yield codec, value, after


class _ChainSearch:
    def __init__(self, data: bytes, encoding: EncodingProfile, known: Sequence[tuple[int, int]] = ()) -> None:
        self._data, self._order, self._scorer = data, encoding.order, LengthScorer(data, encoding, known)
        self._anchors = {end for _, end in known}
        self._reach = min(len(data), SEARCH_LIMIT)
        self._best_anywhere = [_ScoredPath(0.0)] * (self._reach + 1)  # the best path from each offset
        self._best_anchored = self._best_anywhere.copy()  # the same, given that something has just ended there
        # For each way to write a length and each offset: the path on which it ends its chain, and those on which
        # the chain goes on, by the size of the tag.
        self._found: dict[tuple[str, int, int | None], dict[int, tuple[_ScoredPath, dict[int, _ScoredPath]]]] = {}

    def best(self, anchored: bool) -> _ScoredPath:
        data, best_anywhere, best_anchored = self._data, self._best_anywhere, self._best_anchored
        for at in range(self._reach - 1, -1, -1):
            if best_anywhere[at + 1].score > best_anywhere[at].score:
                best_anywhere[at] = best_anywhere[at + 1]
            is_padding = at >= 2 and data[at - 2 : at + 4] == b"\0\0\0\0\0\0"
            for codec, value, after in () if is_padding else _numbers(data, at, self._order):
                if after + value <= len(data):
                    self._try(SizedElement(at, after, after + value), codec, None)
                for tag in _INCLUDED_TAGS.get(codec.width, ()) if codec.is_fixed else ():
                    if tag <= at and after <= at - tag + value <= len(data):
                        self._try(SizedElement(at, after, at - tag + value), codec, tag)
            if best_anywhere[at].score > best_anchored[at].score:
                best_anchored[at] = best_anywhere[at]
            elif at in self._anchors:
                best_anywhere[at] = best_anchored[at]
        return best_anchored[0] if anchored else best_anywhere[0]

    def _try(self, element: SizedElement, codec: Codec, included: int | None) -> None:
        at, after, end = element
        scorer, best_anywhere, best_anchored, near = (
            self._scorer,
            self._best_anywhere,
            self._best_anchored,
            min(end, self._reach),
        )
        own = scorer.element(codec, *element) + self._inner_gain(min(after, near), near)
        rest = best_anchored[near]
        alone = _ScoredPath(
            own + rest.score + scorer.ending(codec, *element, included is None), rest.ends | 1 << near, element, rest
        )
        found = self._found.setdefault((codec.form, codec.width, included), {})
        chained: dict[int, _ScoredPath] = {}
        found[at] = alone, chained
        for tag in _TAGS.get(codec.width, _USUAL_TAGS) if included is None else (included,):
            if tag > at:
                break
            path = alone
            if following := found.get(end + tag):
                as_last, as_chained = following
                rest = as_chained.get(tag, as_last)
                score = own + rest.score + scorer.link(codec, tag, element, rest.element or element)
                if score > alone.score:
                    path = chained[tag] = _ScoredPath(score, rest.ends | 1 << near, element, rest)
            if path.score > best_anywhere[at].score + scorer.LEAST_COST:
                length_format = LengthFormat(tag, codec, included is not None)
                anchored, anywhere = scorer.costs(length_format, path is not alone)
                for table, score in ((best_anchored, path.score - anchored), (best_anywhere, path.score - anywhere)):
                    if score > table[at - tag].score:
                        table[at - tag] = _ScoredPath(score, path.ends, element, path.rest, length_format)

    def _inner_gain(self, start: int, end: int) -> float:
        """What the elements inside a value are worth, if they end with it, or just before a terminator."""
        inner = self._best_anchored[start]
        if start == end or not inner.score:
            return 0.0
        if end == len(self._data):
            return inner.score
        for last in range(end, max(start, end - 3), -1):
            if inner.ends >> last & 1:
                return max(
                    0.0, inner.score - self._best_anchored[last].score + (self._scorer.SHARED_END if last == end else 0)
                )
        return 0.0
