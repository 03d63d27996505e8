"""Suggests the styles of length that are too rare to try everywhere: in words, in BCD, in some bits, or apart."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from fuzzproto.infer.budget import WorkBudget
from fuzzproto.infer.lengths.formats import SEARCH_LIMIT, LengthStyle
from fuzzproto.infer.lengths.text_runs import TEXT_RUN, UTF16_RUN, WORDS
from fuzzproto.session.numbers import U8, Codec

_MOST_TEXTS = 30
_LEAST_SIZES = 3
_TILED_BYTES = 3000
_LEAST_TILED = 12  # bytes; a shorter payload is a header alone
_FLAGGED_HEADERS = ((None, 0), (0, 0), (None, 2), (2, 2))  # what the length includes, and the size of the tag


def suggested_styles(payloads: Sequence[bytes], order: str | None, budget: WorkBudget) -> tuple[LengthStyle, ...]:
    found = (*_before_text(payloads, order, budget), *_in_chains(payloads, order, budget))
    return tuple({(style.codec, style.included, style.gap, style.unit): style for style in found}.values())


@cache
def _plain_codecs(order: str | None) -> list[Codec]:
    return [*(Codec(form, width) for width in (4, 2) for form in ("be", "le") if order in (None, form)), U8]


@cache
def _styles(order: str | None) -> list[LengthStyle]:
    """Of two that explain as much, the earlier is the likelier."""
    plain = _plain_codecs(order)
    wide = [codec for codec in plain[::-1] if codec.width > 1]
    shifted = (
        Codec(codec.form, codec.width, (1 << 8 * codec.width) - (1 << shift))
        for codec in plain[:-1]
        for shift in (*range(1, 8), *((12,) if codec.width == 4 else ()))
    )
    flagged = (Codec(codec.form, codec.width, (1 << bits) - 1) for codec in wide for bits in (8 * codec.width - 1, 10))
    return [
        *(LengthStyle(codec, unit=unit) for unit in (2, 4) for codec in plain),
        *(LengthStyle(codec, gap=gap) for gap in (1, 2, 4) for codec in wide),
        *(LengthStyle(codec) for codec in (Codec("bcd", 2), Codec("coap"), *flagged, *shifted)),
        LengthStyle(U8, gap=1),
    ]


def _before_text(payloads: Sequence[bytes], order: str | None, budget: WorkBudget) -> Iterator[LengthStyle]:
    """The style that gives the size of the most texts, where no plain length does."""
    texts = {}
    for data in payloads:
        for pattern in (TEXT_RUN, UTF16_RUN):
            for run in pattern.finditer(data, 0, SEARCH_LIMIT):
                if pattern is UTF16_RUN or WORDS.search(run[0]):
                    texts[data[max(0, run.start() - 8) : run.end()]] = data, *run.span()
    plain = [LengthStyle(codec) for codec in _plain_codecs(order)]
    sample = islice(texts.values(), 2 * _MOST_TEXTS)
    unexplained = [text for text in sample if not any(_sizes(style, *text) for style in plain)][:_MOST_TEXTS]
    best, most = None, max(_LEAST_SIZES - 1, len(unexplained) // 6)
    for style in _styles(order) if len(unexplained) >= _LEAST_SIZES else ():
        sizes = {size for text in unexplained for size in _sizes(style, *text)[:1]}
        budget.spend(3 * len(unexplained))
        if len(sizes) > most:
            best, most = style, len(sizes)
    if best:
        yield best


def _sizes(style: LengthStyle, data: bytes, start: int, end: int) -> list[int]:
    """The size that a length in this style gives for the text. A byte at either end may be printable by chance."""
    found = []
    for value in (start, start + 1):
        for width in (1, 2) if style.codec.form == "coap" else (style.codec.width,):
            at = value - style.gap - width
            number, after = (at >= 0 and style.codec.decode(data, at)) or (0, 0)
            if after == at + width and -1 <= end - value - number * style.unit <= 1 and number:
                found.append(number)
    return found


@cache
def _chain_formats(order: str | None) -> list[tuple[LengthStyle, int]]:
    """Each style with the size of its tag. Of the masks that fit, the widest is taken."""
    wide = [codec for codec in _plain_codecs(order) if codec.width == 2]
    flagged = [Codec(codec.form, 2, (1 << bits) - 1) for codec in wide for bits in (15, 14, 12, 11, 10, 9)]
    return [
        *((LengthStyle(codec, included, unit=4), 2) for codec in wide for included in (None, 2)),
        (LengthStyle(U8, 1, unit=4), 1),
        *((LengthStyle(codec, gap=gap), tag) for codec in wide for gap, tag in ((1, 1), (2, 4))),
        *((LengthStyle(codec, included), tag) for codec in flagged for included, tag in _FLAGGED_HEADERS),
    ]


def _in_chains(payloads: Sequence[bytes], order: str | None, budget: WorkBudget) -> Iterator[LengthStyle]:
    """The style whose chains fill the most payloads exactly, from some offset to their end."""
    sample, total = [], 0
    for data in sorted(payloads, key=len):
        if len(data) >= _LEAST_TILED and (total := total + len(data)) <= _TILED_BYTES:
            sample.append(data)
    best, most = None, max(1, len(sample) // 3)
    for style, tag in _chain_formats(order):
        fitting = [data for data in sample if style.unit == 1 or len(data) % style.unit == 0]
        budget.spend(20 * len(fitting))
        count = sum(
            any(_fills(data, start, style, tag) for start in range(0, min(len(data), 24), style.unit))
            for data in fitting
        )
        if count > most:
            best, most = style, count
    if best:
        yield best


def _fills(data: bytes, start: int, style: LengthStyle, tag: int) -> bool:
    """Whether at least two elements, none of them empty, lead from `start` exactly to the end.

    A mask must be needed by most of them, or a plain length would do.
    """
    elements = flagged = 0
    while start < len(data):
        number, after = style.codec.decode(data, start + tag) or (0, 0)
        if not number or (style.included is not None and start + number * style.unit < after):
            return False
        flagged += bool(style.codec.mask) and style.codec.encode(number) != data[start + tag : after]
        start = (after + style.gap if style.included is None else start) + number * style.unit
        elements += 1
    return start == len(data) and elements > 1 and (not style.codec.mask or 2 * flagged > elements)
