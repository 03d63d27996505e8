"""Learns from a sample of a service's messages how it writes lengths.

A first round searches a few messages in every style, and finds the byte order, the padding and the formats. A second
round searches more messages with that knowledge, and compares them.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from fuzzproto.infer.field_cuts import FieldCutter
from fuzzproto.infer.lengths.agreement import learn_contexts, learn_tags
from fuzzproto.infer.lengths.candidates import BYTE_STYLE, LEAST_LONG_VALUE
from fuzzproto.infer.lengths.contexts import CONVINCING
from fuzzproto.infer.lengths.formats import WORK, EncodingProfile, LengthFormat
from fuzzproto.infer.lengths.header_lengths import HeaderLengths, MessageContents, find_header_lengths
from fuzzproto.infer.lengths.reading import LengthReading
from fuzzproto.infer.lengths.search import ElementSearch
from fuzzproto.infer.lengths.unusual_styles import suggested_styles
from fuzzproto.session.model import Side
from fuzzproto.session.numbers import Codec

_TRIAL_BYTES, _SAMPLE_BYTES = 1200, 3000  # from each side, in the first and the second round
_LEAST_SHARE = 0.4  # of those
_SHORT_PAYLOAD = 600
_LEAST_WORK = 20_000
_LEAST_CHAIN = 3
_LEAST_WORDS = 5
_WORDS_AGAINST_FRAMING = 80

_Uses = Mapping[LengthFormat, set[bytes]]  # the distinct elements of each format


class _Round(NamedTuple):
    encoding: EncodingProfile
    searches: list[ElementSearch]

    @staticmethod
    def of(payloads: Sequence[MessageContents], encoding: EncodingProfile) -> "_Round":
        searched = (payload for payload in payloads if not encoding.budget.is_spent)
        return _Round(
            encoding, [ElementSearch(each.data, encoding, each.message[: min(each.start, 1)]) for each in searched]
        )

    @property
    def total(self) -> float:
        return sum(search.total for search in self.searches)


def learn_encodings(
    payloads: Mapping[Side, Sequence[MessageContents]], encoding: EncodingProfile
) -> dict[Side, EncodingProfile]:
    """`encoding` has the budget, and the byte order of the framing length if that shows one.

    The two sides share their formats, but not their contexts.
    """
    budget, everything = encoding.budget, [payload for each in payloads.values() for payload in each]
    cutting = budget.left / 7  # for each side, and on top, since lengths matter more than cuts
    if budget.left < _LEAST_WORK or not everything:
        return dict.fromkeys(payloads, replace(encoding, cutter=FieldCutter((), encoding.order, cutting)))
    share = max(_LEAST_SHARE, min(1.0, budget.left / WORK))  # or learning would leave no work for the messages
    trial = [payload for each in payloads.values() for payload in _leading(each, share * _TRIAL_BYTES, encoding.reach)]
    first = _with_alignment(_with_order(encoding, trial), trial, {len(payload.message) for payload in everything})
    if styles := suggested_styles([payload.data for payload in everything], first.encoding.order, budget):
        first = _Round.of(trial, replace(first.encoding, unusual_styles=styles))
    encoding = _with_formats(*first)
    second = {
        side: _Round.of(_leading(each, share * _SAMPLE_BYTES, encoding.reach), encoding).searches
        for side, each in payloads.items()
    }
    encoding = _with_formats(encoding, [search for each in second.values() for search in each])
    shared = find_header_lengths(everything, encoding.order, budget)
    return {
        side: replace(
            encoding,
            context_scores=learn_contexts(second[side], second[side.other]),
            header_lengths=_unless_found(shared or find_header_lengths(each, encoding.order, budget), second[side]),
            cutter=FieldCutter([(payload.message, payload.start) for payload in each], encoding.order, cutting),
        )
        for side, each in payloads.items()
    }


def _unless_found(header: HeaderLengths | None, searches: Sequence[ElementSearch]) -> HeaderLengths | None:
    """Drops a header's lengths if the search within most messages is sure of the same numbers."""
    ends = {offset + codec.width for offset, codec in header.lengths} if header else set()
    found = sum(ends <= {each.after for each in one.accepted if each.margin > 2 * CONVINCING} for one in searches)
    return header if 2 * found <= len(searches) else None


def _leading(payloads: Sequence[MessageContents], most: float, reach: int) -> list[MessageContents]:
    """As many distinct ones as fit in so many bytes, the short ones first, and at least one."""
    distinct = {payload.data: payload for payload in payloads}.values()
    ordered = sorted(distinct, key=lambda payload: (payload.end - payload.start) // _SHORT_PAYLOAD)
    sizes = accumulate(min(payload.end - payload.start, reach) for payload in ordered)
    return ordered[: max(1, sum(size <= most for size in sizes))]


def _with_order(encoding: EncodingProfile, trial: Sequence[MessageContents]) -> _Round:
    """The framing's order is kept unless the contents speak clearly against it, as those of a tunnel may."""
    words = Counter(
        "le" if data[at] else "be"
        for data in (payload.data[: encoding.reach] for payload in trial)
        for at in range(0, len(data) - 1, 2)
        if (not data[at]) != (not data[at + 1])
    )
    usual = next((order for order in words if words[order] > _LEAST_WORDS + 0.75 * words.total()), None)
    if encoding.order and (usual in (None, encoding.order) or words.total() < _WORDS_AGAINST_FRAMING):
        return _Round.of(trial, encoding)
    rounds = {order: _Round.of(trial, replace(encoding, order=order)) for order in ("be", "le")}
    worse, better = sorted(rounds.values(), key=lambda each: each.total)
    if (0.9 if usual in (None, better.encoding.order) else 0.5) * better.total > worse.total + CONVINCING:
        return better
    if encoding.order:
        return better
    return rounds[usual] if usual else better._replace(encoding=encoding)


def _with_alignment(plain: _Round, trial: Sequence[MessageContents], sizes: set[int]) -> _Round:
    """Values are padded if that explains the sample clearly better. `sizes` are those of the messages."""
    texts = [(search.data, each) for search in plain.searches for each in search.accepted if each.is_text]
    best, best_score = plain, plain.total + CONVINCING
    for alignment in (8, 4, 2):
        pads = [(data[each.end : each.end + size], size) for data, each in texts if (size := -each.size % alignment)]
        has_zeros = sum(found == bytes(size) for found, size in pads) > 0.8 * len(pads)
        is_whole = sum(size % alignment == 0 for size in sizes) >= 0.85 * len(sizes)
        if has_zeros or (alignment == 4 and is_whole):
            padded = _Round.of(trial, replace(plain.encoding, alignment=alignment))
            # That texts of odd sizes leave every message a multiple of the alignment is evidence too.
            bonus = (
                2 * math.log2(alignment) * min(len(pads), len(sizes)) if has_zeros and is_whole else -0.2 * padded.total
            )
            if padded.total + bonus > best_score:
                best, best_score = padded, padded.total + bonus
                if is_whole and len(sizes) > 3:  # then a smaller alignment fits as well, but explains less
                    break
    return best


def _with_formats(encoding: EncodingProfile, searches: Sequence[ElementSearch]) -> EncodingProfile:
    uses: dict[LengthFormat, set[bytes]] = {}
    for search in searches:
        for length_format, reading in _evident_uses(search):
            uses.setdefault(length_format, set()).add(search.data[reading.at - length_format.tag : reading.end])
    familiar = {each: seen for each, seen in uses.items() if _is_familiar(each, uses)}
    return replace(
        encoding,
        formats={each: min(3.5, 1.5 + math.log2(len(seen))) for each, seen in familiar.items()},
        tag_scores=learn_tags(familiar, searches),
        seen_styles=frozenset(reading.style for search in searches for reading in search.accepted),
        unusual_styles=tuple(
            style for style in encoding.unusual_styles if any(each.style is style for each in familiar)
        ),
        byte_codec=_byte_codec(searches),
    )


def _evident_uses(search: ElementSearch) -> Iterator[tuple[LengthFormat, LengthReading]]:
    """The elements of long chains, and length-prefixed words, which seldom arise by chance."""
    sure = [each for each in search.accepted if each.margin > CONVINCING and each.size and not each.splits_text]
    chained = Counter((each.style, each.tag) for each in sure if each.is_chained)
    for each in sure:
        tag = each.tag if each.is_chained else each.style.included or 0
        is_long = each.is_chained and chained[each.style, tag] >= _LEAST_CHAIN and (tag or each.style.codec.width > 1)
        is_unusual = each.is_chained and (each.style.unit > 1 or each.style.gap)  # it was suggested by several messages
        if is_long or is_unusual or (each.is_text and each.size >= 3):
            yield LengthFormat(each.style, tag), each


def _is_familiar(ours: LengthFormat, uses: _Uses) -> bool:
    """Whether it is common, also beside the other tags of its style and the other widths of its length."""
    count = len(uses[ours])
    if count < (_LEAST_CHAIN if ours.tag else 1):
        return False
    for other, seen in uses.items():
        is_other_tag = other.style is ours.style and other.tag and ours.tag
        if len(seen) > (4 if is_other_tag else 8) * count or (
            2 * len(seen) > count and _has_wrong_width(ours, other, uses)
        ):
            return False
    return True


def _has_wrong_width(ours: LengthFormat, other: LengthFormat, uses: _Uses) -> bool:
    """Of two formats whose lengths end alike, the narrow one is right only if a byte before it is ever not zero."""
    narrow, wide = sorted((ours, other), key=lambda each: each.style.codec.width)
    added = wide.style.codec.width - narrow.style.codec.width
    if not (added and narrow.tag == wide.tag + added and narrow.style.codec.form == wide.style.codec.form == "be"):
        return False
    is_narrow = wide.style.codec.width == 3 or any(any(each[wide.tag : narrow.tag]) for each in uses[narrow])
    return ours == (wide if is_narrow else narrow)


def _byte_codec(searches: Sequence[ElementSearch]) -> Codec | None:
    """The form of the long lengths among those of one byte, if no length of one byte is too large for it."""
    sure = [each for one in searches for each in one.accepted if each.style is BYTE_STYLE and each.margin > CONVINCING]
    largest = max((each.size for each in sure if each.codec.is_fixed), default=0)
    commonest = Counter(each.codec for each in sure if not each.codec.is_fixed).most_common(1)
    return next((codec for codec, uses in commonest if uses > 1 and largest < LEAST_LONG_VALUE[codec.form]), None)
