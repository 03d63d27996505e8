"""Finds the lengths inside binary data: prefixed strings, nested blocks, and chains of type, length and value.

Almost any byte could be a length, so each reading gets a score from `odds`. One backward pass finds the sequence of
elements with the best total.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.infer.odds import Odds, Shape, Style
from fuzzproto.session.numbers import U8, Codec

HORIZON = 2048  # lengths are looked for this far into a stretch of bytes

_VARINT, _BER = Codec("varint"), Codec("ber")
_BIG = tuple(Codec("be", width) for width in (2, 3, 4, 8))
_LITTLE = tuple(Codec("le", width) for width in (2, 3, 4, 8))
_TAGS = {1: range(3), 2: range(13)}  # by the length's width; a wide length can be trusted behind a longer header
_USUAL_TAGS = range(5)
_INCLUDED_TAGS = {1: (0, 1), 2: (0, 1, 2), 4: (0, 1, 4)}
_NO_LENGTH = b"\xfe"
_CLEAR = 3.0


class Element(NamedTuple):
    at: int  # where its length stands
    after: int
    end: int


class Chain(NamedTuple):
    shape: Shape
    elements: list[Element]


class _Path(NamedTuple):
    """A sequence of elements up to the end of the data. `shape` is set where a chain starts."""

    score: float
    ends: int = 0  # a bit for each offset at which one of its elements ends
    element: Element | None = None
    rest: "_Path | None" = None
    shape: Shape | None = None


def find_chains(data: bytes, style: Style, anchored: bool, known: Sequence[tuple[int, int]] = ()) -> list[Chain]:
    """The top level only. `anchored` says that the data starts on a boundary, and `known` lists tokens within it."""
    masked = bytearray(data)
    for start, end in known:
        masked[start:end] = _NO_LENGTH * (end - start)
    return list(_chains(_Search(bytes(masked), style, known).best(anchored)))


def learn_style(payloads: Sequence[bytes], order: str | None) -> Style:
    """`order` is the byte order of the framing length, if that shows one."""
    if order is None:
        big, little = (
            sum(_Search(payload, Style(form)).best(True).score for payload in payloads) for form in ("be", "le")
        )
        order = "be" if big > little + _CLEAR else "le" if little > big + _CLEAR else None
    rests: dict[tuple[int, Codec], set[int]] = {}
    for payload in payloads:
        for at in range(min(len(payload), 24)):
            for codec, value, after in _numbers(payload, at, order):
                if value and after + value == len(payload):
                    rests.setdefault((at, codec), set()).add(value)
    shapes = Counter(shape for payload in payloads for shape in set(_clear_shapes(payload, Style(order), 3)))
    least = max(1, len(payloads) // 4)
    familiar = frozenset(shape for shape, uses in shapes.items() if uses >= least)
    return Style(order, familiar, {place: len(values) for place, values in rests.items()})


def _clear_shapes(data: bytes, style: Style, depth: int) -> Iterator[Shape]:
    """Those of long chains and of words, which chance seldom makes."""
    for shape, elements in find_chains(data, style, anchored=True):
        values = [data[after:end] for _, after, end in elements]
        words = sum(len(value) >= 3 and value.isascii() and value.decode().isprintable() for value in values)
        if 2 * words > len(values) or (len(values) >= 3 and (shape.tag or shape.codec.width > 1)):
            yield shape
        for value in values if depth and len(values) < 3 else ():
            yield from _clear_shapes(value, style, depth - 1)


def _chains(path: _Path | None) -> Iterator[Chain]:
    while path and path.shape:
        chain = Chain(path.shape, [])
        while path and path.element and not (chain.elements and path.shape):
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
        if (decoded := codec.decode(data, at)) and decoded[0] <= room and (decoded[0] or codec.width == 2):
            yield codec, *decoded
    if first & 0x80 and (room > 0x80 or first == 0x84):
        for codec in (_VARINT, _BER):
            if (decoded := codec.decode(data, at)) and 0 < decoded[0] <= room and (decoded[0] > 0x7F or first == 0x84):
                yield codec, *decoded


class _Search:
    def __init__(self, data: bytes, style: Style, known: Sequence[tuple[int, int]] = ()) -> None:
        self._data, self._order, self._odds = data, style.order, Odds(data, style, known)
        self._anchors = {end for _, end in known}
        self._reach = min(len(data), HORIZON)
        self._loose = [_Path(0.0)] * (self._reach + 1)  # the best path from each offset
        self._tight = self._loose.copy()  # the same, given that something has just ended there
        # For each way to write a length and each offset: the path on which it ends its chain, and those on which
        # the chain goes on, by the size of the tag.
        self._found: dict[tuple[str, int, int | None], dict[int, tuple[_Path, dict[int, _Path]]]] = {}

    def best(self, anchored: bool) -> _Path:
        data, loose, tight = self._data, self._loose, self._tight
        for at in range(self._reach - 1, -1, -1):
            if loose[at + 1].score > loose[at].score:
                loose[at] = loose[at + 1]
            is_padding = at >= 2 and data[at - 2 : at + 4] == b"\0\0\0\0\0\0"
            for codec, value, after in () if is_padding else _numbers(data, at, self._order):
                if after + value <= len(data):
                    self._try(Element(at, after, after + value), codec, None)
                for tag in _INCLUDED_TAGS.get(codec.width, ()) if codec.is_fixed else ():
                    if tag <= at and after <= at - tag + value <= len(data):
                        self._try(Element(at, after, at - tag + value), codec, tag)
            if loose[at].score > tight[at].score:
                tight[at] = loose[at]
            elif at in self._anchors:
                loose[at] = tight[at]
        return tight[0] if anchored else loose[0]

    def _try(self, element: Element, codec: Codec, included: int | None) -> None:
        at, after, end = element
        odds, loose, tight, near = self._odds, self._loose, self._tight, min(end, self._reach)
        own = odds.element(codec, *element) + self._inner_gain(min(after, near), near)
        rest = tight[near]
        alone = _Path(
            own + rest.score + odds.closure(codec, *element, included is None), rest.ends | 1 << near, element, rest
        )
        found = self._found.setdefault((codec.form, codec.width, included), {})
        chained: dict[int, _Path] = {}
        found[at] = alone, chained
        for tag in _TAGS.get(codec.width, _USUAL_TAGS) if included is None else (included,):
            if tag > at:
                break
            path = alone
            if following := found.get(end + tag):
                rest = following[1].get(tag, following[0])
                score = own + rest.score + odds.link(codec, tag, element, rest.element or element)
                if score > alone.score:
                    path = chained[tag] = _Path(score, rest.ends | 1 << near, element, rest)
            if path.score > loose[at].score + odds.LEAST_COST:
                shape = Shape(tag, codec, included is not None)
                anchored, anywhere = odds.costs(shape, path is not alone)
                for table, score in ((tight, path.score - anchored), (loose, path.score - anywhere)):
                    if score > table[at - tag].score:
                        table[at - tag] = _Path(score, path.ends, element, path.rest, shape)

    def _inner_gain(self, start: int, end: int) -> float:
        """What the elements inside a value are worth, if they end with it, or just before a terminator."""
        inner = self._tight[start]
        if start == end or not inner.score:
            return 0.0
        if end == len(self._data):
            return inner.score
        for last in range(end, max(start, end - 3), -1):
            if inner.ends >> last & 1:
                return max(0.0, inner.score - self._tight[last].score + self._odds.SHARED_END * (last == end))
        return 0.0
