"""Scores what makes readings a chain: the links between neighbours, and the cost of starting one.

That cost stands for all the other formats and offsets that were tried.
"""

import math
from collections.abc import Sequence

from fuzzproto.infer.lengths.formats import EncodingProfile, LengthFormat, LengthStyle
from fuzzproto.infer.lengths.reading import LengthReading

_TAGS = {1: range(3), 2: range(13), 4: range(9)}  # by the length's width; a wide one can be trusted behind a longer tag
_USUAL_TAGS = range(5)
_ANCHORED = 6.0  # the cost of a new chain where something has just begun or ended
_ANYWHERE = 10.0
_USUAL_DENSITY = 0.4, 0.08  # of readings among all offsets, for lengths of one byte and for wider ones
_LEAST_GAIN = -1.5


class StyleCosts:
    """The costs of starting a chain in one style, by the size of its tag."""

    def __init__(self, style: LengthStyle, encoding: EncodingProfile) -> None:
        width, tags = style.codec.width, _TAGS[2]
        rarity = 1.5 * (style.included is not None) + 0.3 * (style.codec.form == "le")
        if style in encoding.unusual_styles:  # once it is familiar, it wins where a plain length would fit too
            rarity += -0.5 if encoding.formats else 1.0
        self.discounts = [encoding.formats.get(LengthFormat(style, tag), 0.0) for tag in tags]
        # Three bytes are rare, except after a byte with which they fill a word.
        base = [rarity + 2.0 * (width == 3 and tag % 4 != 1) - self.discounts[tag] for tag in tags]
        self.anchored = [_ANCHORED + base[tag] + min(2.5, 0.5 * tag) - (not tag and width > 1) for tag in tags]
        self.anywhere = [_ANYWHERE + base[tag] + 0.1 * tag + 2.0 * (width == 3) for tag in tags]
        self.anchored_tags = _USUAL_TAGS if style.included is None else (style.included,)
        without_tag = _ANYWHERE + rarity + 3.0 * (width == 3) - max(self.discounts) / 2
        self.lone = min(self.anywhere[style.included or 0], without_tag)
        self.least = min(self.anchored[tag] for tag in self.anchored_tags)


def link_readings(data: bytes, readings: Sequence[LengthReading], encoding: EncodingProfile) -> None:
    """Gives each reading its links to those of the same style that may come next."""
    by_style: dict[LengthStyle, dict[int, LengthReading]] = {}
    for reading in readings:
        by_style.setdefault(reading.style, {})[reading.at] = reading
    for style, at_offset in by_style.items():
        tags = _TAGS.get(style.codec.width, _USUAL_TAGS) if style.included is None else (style.included,)
        bonus = {tag: encoding.formats.get(LengthFormat(style, tag), 0.0) / 3 for tag in tags}
        # The more numbers there are that could be lengths, the less it means that one of them leads to another.
        density = sum(each.end > each.value for each in at_offset.values()) / (encoding.reach_in(data) + 16)
        crowding = max(-0.5, min(1.5, math.log2(density / _USUAL_DENSITY[style.codec.width > 1] + 0.1)))
        for at, reading in at_offset.items():
            stop = reading.stop
            for tag in tags:
                if stop + tag in at_offset and tag <= at:
                    following = at_offset[stop + tag]
                    score = (
                        bonus[tag]
                        + max(-1.5, following.tag_scores.get(tag, 0.0))
                        - (0.0 if following.is_text or (bonus[tag] and following.end == following.value) else crowding)
                    )
                    score += _likeness(data, reading, following, tag)
                    if score + following.score + bonus[tag] > _LEAST_GAIN:
                        reading.links = (*reading.links, (tag, following, score))


def _likeness(data: bytes, reading: LengthReading, following: LengthReading, tag: int) -> float:
    """Scores two elements as neighbours in one chain, where they often have similar tags."""
    if following.splits_text:
        return -3.0
    if reading.style.codec.width == 1:
        if not tag:  # with no tag to compare, only text shows that this is an element
            return 1.0 if reading.is_text and following.is_text else -1.0 if reading.size > 2 else -3.0
        return 1.2 - 0.2 * tag if data[reading.at - 1] and data[following.at - 1] else -2.0  # zeros are high bytes
    if not tag:
        return 1.2 if reading.end > reading.value and following.end > following.value else 0.0
    ours, theirs = data[reading.at - tag : reading.at], data[following.at - tag : following.at]
    if not any(ours) or not any(theirs):
        return (-0.5 if ours == theirs else 1.0) - 0.15 * tag
    alike = unlike = 0
    for one, other in zip(ours, theirs, strict=True):
        alike += 0 != one == other
        unlike += (one < 0x20) != (other < 0x20)
    return 1.8 + 0.8 * min(alike, 3) - 0.15 * tag - 0.5 * unlike
