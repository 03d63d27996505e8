"""Chooses among the readings of one stretch of bytes: prefixed values, nested blocks, and chains of elements.

Evidence is a value that ends somewhere notable: at the end of what holds it, at a similar element, or at the edge of an
element that is already accepted. The surest chains are accepted first, and each pass scores the remaining readings by
what is known so far.
"""

from collections.abc import Sequence
from typing import NamedTuple

from fuzzproto.infer.lengths.candidates import BYTE_STYLE, LEAST_LONG_VALUE, find_readings
from fuzzproto.infer.lengths.chains import StyleCosts, link_readings
from fuzzproto.infer.lengths.contexts import score_contexts
from fuzzproto.infer.lengths.formats import WORK, EncodingProfile, SizedElement
from fuzzproto.infer.lengths.reading import LengthReading

_NO_LENGTH = b"\xfe"
_LONG_TAG, _SHORT_TAG, _LENGTH = 1, 2, 3  # what an accepted element has made of a byte
_LONGEST_SHORT_TAG = 4
_PASSES = (6.0, 3.0, 0.0, 0.0, 0.0, 0.0)  # the score that a chain needs in each
_LEAST_WORK = 500
_WORK_FOR_AGAIN = 0.7 * WORK  # with less left, data is not searched again just because more of it is known
_CHAIN_START = 3.5  # the score for meeting the start of an element whose tag is known


class _Proposal(NamedTuple):
    score: float
    tag: int
    is_chained: bool
    head: LengthReading


def find_elements(
    data: bytes, encoding: EncodingProfile, kind: bytes | None, known: Sequence[tuple[int, int]] = ()
) -> list[SizedElement]:
    """Finds the elements at all depths, each before those inside it.

    `kind` is the first byte of the message, if the data is its whole contents. `known` lists tokens within the data.
    """
    searches = encoding.cache.setdefault((data, kind), {})
    if tuple(known) in searches:
        return searches[tuple(known)]
    if encoding.budget.left < (_WORK_FOR_AGAIN if searches else _LEAST_WORK):
        return next(iter(searches.values()), [])
    masked = bytearray(data)
    for start, end in known:
        masked[start:end] = _NO_LENGTH * (end - start)
    searches[tuple(known)] = ElementSearch(bytes(masked), encoding, kind, known).elements()
    return searches[tuple(known)]


class ElementSearch:
    def __init__(
        self, data: bytes, encoding: EncodingProfile, kind: bytes | None = None, known: Sequence[tuple[int, int]] = ()
    ) -> None:
        self.data, self.kind, self._encoding = data, kind, encoding
        self.readings = find_readings(data, encoding, known)
        self.accepted: list[LengthReading] = []
        self.total = 0.0
        room = encoding.reach_in(data) + 16
        self.limits = [len(data)] * room  # for each byte: the end of the innermost element that holds it
        self._floors = [0] * room  # for each offset: just after the start of the innermost element that goes across it
        self._taken = bytearray(room)
        self._anchors = {0, *(end for _, end in known)}  # where something has just begun or ended
        self._starts: dict[int, float] = {}  # where an accepted element starts, and how sure that is
        self._ends: dict[int, LengthReading] = {}
        filled = len(data.rstrip(b"\0"))
        self._end_mark = filled - 1 if data[filled - 1 : filled] == b"\xff" else filled if filled < len(data) else -1
        self._costs = {style: StyleCosts(style, encoding) for style in {each.style for each in self.readings}}
        score_contexts(encoding, data, kind, self.readings)
        link_readings(data, self.readings, encoding)
        encoding.budget.spend(60 + 2 * room + 25 * len(self._costs) + 12 * len(self.readings))
        self._run()

    def elements(self) -> list[SizedElement]:
        return sorted(map(self._element, self.accepted), key=lambda element: element.at)

    def _element(self, reading: LengthReading) -> SizedElement:
        codec, grown, alignment = reading.codec, self._encoding.byte_codec, self._encoding.alignment
        if grown and reading.style is BYTE_STYLE and codec.is_fixed and reading.size < LEAST_LONG_VALUE[grown.form]:
            codec = grown
        start = reading.at - reading.tag if reading.is_chained else reading.first
        offsets = start, reading.at, reading.after, reading.value, reading.end, reading.stop
        is_padded = not (reading.stop - reading.value) % alignment
        is_whole_text = reading.is_text and not reading.splits_text and reading.size > 4
        is_placed = start in self._ends or (not start and codec.width > 1)
        is_well_placed = is_whole_text or (reading.is_chained and is_placed and reading.size > 1)
        evidence = reading.margin, is_well_placed
        return SizedElement(*offsets, reading.style, codec, alignment if is_padded else 1, *evidence)

    def _run(self) -> None:
        remaining, has_changed, proposals = self.readings[::-1], True, []
        for least in _PASSES:
            if has_changed:
                proposals = self._proposals(remaining)
                self._encoding.budget.spend(3 * len(remaining))
            has_changed = False
            for proposal in proposals:
                if proposal.score <= least:
                    break
                has_changed |= self._accept_chain(proposal, is_first_pass=least == _PASSES[0])
            if has_changed:
                for reading in remaining:
                    reading.is_open = self._fits(reading)
                remaining = [reading for reading in remaining if reading.is_open]

    def _fits(self, reading: LengthReading) -> bool:
        """Whether it nests with the accepted elements."""
        first, stop, taken = reading.first, reading.stop, self._taken
        if stop != (limit := self.limits[first]) and (stop > limit or self._floors[stop] > first):
            return False
        return _LENGTH not in taken[first : reading.value] and _SHORT_TAG not in taken[reading.at : reading.after]

    def _proposals(self, remaining: list[LengthReading]) -> list[_Proposal]:
        """The best chain from each reading, best first. The readings come last first, so their tails are known."""
        proposals, limits, starts, ends = [], self.limits, self._starts, self._ends
        for reading in remaining:
            stop, own, limit = reading.stop, reading.score, limits[reading.at]
            if self._taken[reading.at]:
                reading.is_in_tag = True
                own -= 7.0
            if stop in ends or reading.value in starts:
                own += self._nesting_score(reading, limit)
            is_notable = stop == limit or stop in starts or stop == self._end_mark
            reading.alone = own + self._ending_score(reading, limit) if is_notable else own
            if reading.links:
                reading.tails = self._tails(reading, own, limit)
            could_start = reading.tails or reading.tag_scores or reading.alone > self._costs[reading.style].least
            if (could_start or reading.leads) and (best := self._best_chain(reading))[0] > 0:
                proposals.append(_Proposal(*best, reading))
        return sorted(proposals, key=lambda proposal: -proposal.score)

    def _tails(self, reading: LengthReading, own: float, limit: int) -> dict[int, tuple[float, LengthReading]]:
        tails = {}
        for tag, following, link in reading.links if reading.stop < limit else ():
            if following.is_accepted:
                is_bare_byte = not tag and following.after - following.at == 1 and not reading.is_text
                if is_bare_byte or (following.is_chained and following.tag != tag):
                    continue
                rest = following.refund
            elif not following.is_open or following.stop > limit:
                continue
            elif tag in following.tails:
                rest = following.tails[tag][0]
            elif following.end > following.value or following.stop == limit or tag in following.tag_scores:
                rest = following.alone
            else:
                continue  # zeros are too common to end a chain
            if own + link + rest > reading.alone:
                tails[tag] = own + link + rest, following
        return tails

    def _best_chain(self, reading: LengthReading) -> tuple[float, int, bool]:
        """The best score with this reading first, the size of its tag, and whether that makes it part of a chain."""
        best = self._best_start(reading) if reading.end > reading.value or reading.is_vouched else (0.0, 0, False)
        for tag, link in reading.leads.items():
            best = max(
                best, (link - 0.5 + (reading.tails[tag][0] if tag in reading.tails else reading.alone), tag, True)
            )
        return best

    def _best_start(self, reading: LengthReading) -> tuple[float, int, bool]:
        at, alone, tails, costs = reading.at, reading.alone, reading.tails, self._costs[reading.style]
        best, anchors, narrowness = (alone - costs.lone, 0, False), self._anchors, 0.0
        for tag in costs.anchored_tags:
            if at - tag in anchors:
                if tag and reading.first == at and not self.data[at - 1] and reading.codec.form == "be":
                    narrowness = 4.5  # zeros at the end of a tag are more likely the length's own high bytes
                best = max(best, (alone - costs.anchored[tag] - narrowness, tag, False))
                break
        for tag in (*tails, *reading.tag_scores):
            score = (tails[tag][0] if tag in tails else alone - narrowness) + reading.tag_scores.get(tag, 0.0)
            score -= (costs.anchored if at - tag in anchors else costs.anywhere)[tag]
            if score > best[0]:
                best = score, tag, True
        return best[0] + (1.0 if reading.is_vouched else -reading.doubt), best[1], best[2]

    def _nesting_score(self, reading: LengthReading, limit: int) -> float:
        """Scores a value for starting and ending with the accepted elements inside it."""
        score, last = self._starts.get(reading.value, 0.0), self._ends.get(reading.stop)
        if last and last.at == reading.value and reading.after - reading.at == 1:
            return 0.0 if reading.stop == limit else 3.0  # one coincidence, and a likely one for a small tag
        if last and last.at >= reading.value and reading.stop < limit:
            score += 1.0 if last.is_chained and self._starts.get(reading.stop) == _CHAIN_START else 4.0
        return score if reading.size else 0.0

    def _ending_score(self, reading: LengthReading, limit: int) -> float:
        """Scores an element for ending with what holds it, before its end mark, or where another starts."""
        size, stop, is_wide = reading.size, reading.stop, reading.after - reading.at > 1
        if stop == limit:
            return is_wide + (
                2.3 if not size else 4.0 if size == 1 else 4.5 if size <= 4 else 6.5 if size <= 16 else 7.5
            )
        if size and stop == self._end_mark:
            return 7.0 if self.data[stop] == 0xFF else 5.0 if is_wide and size > 4 and limit - stop < 8 else 3.0
        return 0.0 if stop in self._ends else min(size, self._starts.get(stop, 0.0))

    def _accept_chain(self, proposal: _Proposal, is_first_pass: bool) -> bool:
        """Returns False if the chains that were accepted since it was proposed contradict it."""
        score, tag, is_chained, head = proposal
        if head.is_accepted or not self._fits(head):
            return False
        chain, limit = [head], self.limits[head.at]
        while is_chained and tag in chain[-1].tails and not chain[-1].is_accepted:
            chain.append(chain[-1].tails[tag][1])
            if not (chain[-1].is_accepted or self._fits(chain[-1])):
                return False
        new = [each for each in chain if not each.is_accepted]
        if chain[-1].stop > limit or any(self.limits[each.at] < limit for each in new):
            return False
        if any(self._taken[each.at] and not each.is_in_tag for each in new):
            return False
        is_anchored = head.at - tag in self._anchors
        has_sure_tag = is_anchored or tag in head.leads or head.tag_scores.get(tag, 0.0) > 2.0
        # A long chain is sure, but a false element may lead into it. So its first has to compete on its own.
        if is_first_pass and len(new) > 3 and not (head.is_text or has_sure_tag):
            head, chain, new = chain[1], chain[1:], new[1:]
        self.total += score
        for each in chain:
            each.tag, each.is_chained, each.refund = tag, is_chained, 1.0
        if tag not in head.leads and (is_chained or not is_anchored):
            paid = self._costs[head.style].anywhere[tag] - head.tag_scores.get(tag, 0.0)
            head.refund = 2.0 if is_anchored else paid - 1.0
        for each in new:
            each.margin = score
            self._accept(each, has_sure_tag or each is not head)
        return True

    def _accept(self, reading: LengthReading, has_sure_tag: bool) -> None:
        """What looks like the tag of a chain's first element may as well be a length around that element."""
        first, at, stop, tag = reading.first, reading.at, reading.stop, reading.tag
        reading.is_accepted = True
        self.accepted.append(reading)
        self.limits[first:stop] = [limit if limit < stop else stop for limit in self.limits[first:stop]]
        self._floors[first + 1 : stop] = [floor if floor > at else at + 1 for floor in self._floors[first + 1 : stop]]
        self._taken[at : reading.value] = bytes([_LENGTH]) * (reading.value - at)
        self._anchors.update((reading.value, stop))
        self._ends[stop] = reading
        if first < at or (reading.is_chained and has_sure_tag):
            use = _SHORT_TAG if tag <= _LONGEST_SHORT_TAG else _LONG_TAG
            self._taken[at - tag : at] = self._taken[at - tag : at].replace(b"\0", bytes([use]))
        else:
            for start, score in ((at, 3.0), (at - 1, 1.5), (at - 2, 1.0)):
                self._starts[start] = max(score, self._starts.get(start, 0.0))
        if first < at or reading.is_chained:
            self._starts[at - tag] = _CHAIN_START
        for other_tag, following, link in reading.links:
            if other_tag == tag or not reading.is_chained:
                following.leads = {**following.leads, other_tag: link if reading.is_chained else link - 2.0}
