"""Lists the ways to read some bytes as a length, and scores each by its own number and value."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from fuzzproto.infer.lengths.formats import EncodingProfile, LengthFormat, LengthStyle
from fuzzproto.infer.lengths.reading import LengthReading
from fuzzproto.infer.lengths.value_scores import IN_TEXT, ROUND_SIZES, ValueScorer
from fuzzproto.session.numbers import U8, Codec

LEAST_LONG_VALUE = {"varint": 0x80, "ber": 0x80, "quic": 0x40, "lenenc": 0xFB}  # that needs more than one byte

_INCLUDED_TAGS = {1: (0, 1), 2: (0, 1, 2), 3: (5,), 4: (0, 1, 4), 8: ()}
_WIDTH_SCORES = {2: 0.6, 3: 0.9, 4: 1.3, 8: 1.1}
_FORM_SCORES = {"ber": 2.0, "varint": -1.0}
_LONG_FORMS = {
    **dict.fromkeys(range(0x80, 0x100), (Codec("varint"),)),
    **dict.fromkeys((0x81, 0x82, 0x83, 0x84), (Codec("varint"), Codec("ber"))),
    **dict.fromkeys(range(0x40, 0x48), (Codec("quic"),)),
    0xFC: (Codec("varint"), Codec("lenenc")),
}
_ZEROS = re.compile(rb"\0{9,}")
_IS_LOW = bytes(value < 9 for value in range(256))
_NOISE = re.compile(rb"\x00++(?:\x01\x00{3,}+)*+")  # in `_IS_LOW`: a stretch with hardly any small numbers
_LEAST_NOISE = 64
_NOISE_MARGIN = 4


def _styles_of(codec: Codec) -> tuple[LengthStyle, ...]:
    return LengthStyle(codec), *(LengthStyle(codec, tag) for tag in _INCLUDED_TAGS[codec.width])


_ORDERS: tuple[Literal["be", "le"], ...] = ("be", "le")
_BYTE_STYLES = _styles_of(U8)
_WIDE_STYLES = {order: [_styles_of(Codec(order, width)) for width in (2, 3, 4, 8)] for order in _ORDERS}
BYTE_STYLE = _BYTE_STYLES[0]
_COMMON_STYLES = frozenset((BYTE_STYLE, *(family[index][0] for family in _WIDE_STYLES.values() for index in (0, 2))))

_Number = tuple[int, int, int, Codec, Sequence[LengthStyle]]  # its offset, value and end, and how it may be meant


def find_readings(data: bytes, encoding: EncodingProfile, known: Sequence[tuple[int, int]]) -> list[LengthReading]:
    """In wire order."""
    size, reach, alignment = len(data), encoding.reach_in(data), encoding.alignment
    tried = None if encoding.seen_styles is None else encoding.seen_styles | _COMMON_STYLES
    has_wide_strings = LengthFormat(_WIDE_STYLES["be"][0][0], 0) in encoding.formats
    scorer, found = ValueScorer(data, reach, known), []
    for at, number, after, codec, styles in _numbers(data, reach, encoding, scorer):
        for style in styles:
            value = after + style.gap
            first = value if style.included is None else at - style.included
            end = first + number * style.unit
            if first < 0 or end < value or (end != size and (end > reach or (tried and style not in tried))):
                continue
            reading = LengthReading(style, codec, at, after, first if first < at else at, value, end)
            if (score := scorer.score(reading) if end > value else 0.0) is None:
                continue
            padding = (value - end) % alignment
            if padding and data[end : end + padding] == bytes(padding) and (data[end - 1] or reading.is_text):
                reading.stop += padding
            reading.score = score + _number_score(codec, number, end - value, after - at)
            if codec is U8 and at and not data[at - 1] and (has_wide_strings or not reading.is_text):
                reading.score -= 3.0 if reading.is_text else 1.5  # more likely the low byte of a wider number
            elif codec is U8 and encoding.order == "le" and end > value and not data[after]:
                reading.score -= 1.5
            found.append(reading)
    return found


def _numbers(data: bytes, reach: int, encoding: EncodingProfile, scorer: ValueScorer) -> Iterator[_Number]:
    """The numbers that are small enough to be a length."""
    size, within, noise = len(data), scorer.within, _noise(data[:reach])
    orders = [order for order in _ORDERS if encoding.order in (None, order)]
    skipped = within[:reach]
    for run in _ZEROS.finditer(data, 0, reach):
        skipped[run.start() + 1 : run.end() - 7] = b"\xff" * (run.end() - run.start() - 8)
    for at, (first, second) in enumerate(zip(data[:reach], data[1 : reach + 1] + b"\xff", strict=False)):
        if skipped[at]:  # a printable length is plausible only if its value ends with the text
            if skipped[at] == IN_TEXT and at + 1 + first in scorer.text_ends:
                yield at, first, at + 1, U8, _BYTE_STYLES[:1]
            continue
        room = size - at + 5
        if first <= room and (first or (at and data[at - 1])):
            is_notable = size - at - first <= 2 or (at + 3 < reach and within[at + 3])
            if noise[at]:
                is_likely = first in ROUND_SIZES or (first <= 0x40 and data[at - 1] < 0x10)
            else:
                is_likely = first <= 0x40 or at < 24 or data[at - 1] < 0x50
            if is_notable or is_likely:
                yield at, first, at + 1, U8, _BYTE_STYLES if first else _BYTE_STYLES[:1]
        for order in orders:
            if (first if order == "be" else second) <= room >> 8:
                yield from _wide_numbers(data, at, room, order)
        if first in _LONG_FORMS and (room > 0x40 or first == 0x84) and not noise[at]:
            for codec in _LONG_FORMS[first]:
                number, after = ((second <= room >> 7 or codec.form != "varint") and codec.decode(data, at)) or (0, 0)
                if 0 < number <= room and (number >= LEAST_LONG_VALUE[codec.form] or first == 0x84):
                    yield at, number, after, codec, _BYTE_STYLES[:1]
        for style in encoding.unusual_styles:
            number, after = style.codec.decode(data, at) or (0, 0)
            if 0 < number <= room:
                yield at, number, after, style.codec, (style,)


def _wide_numbers(data: bytes, at: int, room: int, order: Literal["be", "le"]) -> Iterator[_Number]:
    for styles in _WIDE_STYLES[order]:
        codec = styles[0].codec
        after = at + codec.width
        number = int.from_bytes(data[at:after], "big" if order == "be" else "little")
        if number > room or after > len(data):
            return
        if number:
            yield at, number, after, codec, styles
        elif codec.width in (2, 4) and any(data[max(0, at - 4) : at]):
            yield at, 0, after, codec, styles[:1]


def _noise(data: bytes) -> bytearray:
    """Marks the insides of long random stretches. They hold a great many numbers that fit, and hardly any length."""
    marks = bytearray(len(data))
    for run in _NOISE.finditer(data.translate(_IS_LOW)) if len(data) > 2 * _LEAST_NOISE else ():
        start, end = run.start() + _NOISE_MARGIN, run.end() - _NOISE_MARGIN
        if end - start >= _LEAST_NOISE and 4 * len(data[start:end].translate(None, bytes(range(0x80)))) > end - start:
            marks[start:end] = b"\1" * (end - start)
    return marks


def _number_score(codec: Codec, number: int, size: int, width: int) -> float:
    """0 and 1 are the commonest of all numbers, so that they fit means little."""
    if width == 1:
        return -2.5 if not size else -0.8 if number == 1 else 0.0 if number <= 32 else -1.5
    if codec.form not in (*_ORDERS, "bcd"):
        return _FORM_SCORES.get(codec.form, 0.0)
    score = -1.8 if number < 2 or not size else 0.1 if number < 4 else 1.1 if number <= 0xFF else 1.5
    return score + _WIDTH_SCORES[width]
