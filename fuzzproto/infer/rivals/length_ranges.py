"""What a number may count, given that it covers a certain value."""

from collections.abc import Iterator, Sequence

from fuzzproto.infer.rivals.numbers import Number
from fuzzproto.infer.rivals.revision import overlap
from fuzzproto.infer.token_tree import Bounds, FieldRange
from fuzzproto.session.derived import CHARACTERS
from fuzzproto.session.model import Kind, Length
from fuzzproto.session.render import FlatMessage, MessageLayer

HEADER = 40  # bytes at the start of a layer
MOST_UNCOUNTED = 40  # bytes of a header or trailer that a length counts besides, or leaves out


class LengthRanges:
    """For one layer. `place` is the growing byte, or the encoded group that holds it, whose plain form is `inner`."""

    def __init__(
        self, flat: FlatMessage, layer: MessageLayer, place: Bounds, inner: Bounds | None, present: Sequence[FieldRange]
    ) -> None:
        self._start, self._end = flat.offsets[layer.start], flat.offsets[layer.end]
        self._data, self._place, self._inner = flat.expanded, place, inner
        self._cuts = set(flat.offsets[layer.start : layer.end + 1])
        self._present = [
            (length.bounds, rule)
            for length in present
            if isinstance(rule := length.rule, Length) and self._start <= length.start < self._end
        ]
        trailers = (at for at in range(layer.start, layer.end) if flat.leaves[at].kind in (Kind.CHECKSUM, Kind.PADDING))
        ends = (self._end, *(flat.offsets[at] for at in trailers), *(rule.last for _, rule in self._present))
        self._ends = {end for end in ends if place[1] <= end <= self._end}  # of what may hold the value
        token = flat.token_at(place[0]).id
        self._values = {flat.extent(token)}  # the tokens around it
        while (token := flat.parents[token].id) != layer.holder:
            self._values.add(flat.extent(token))
        self.largest = max(self._end - self._start, len(range(*inner or (0, 0)))) + MOST_UNCOUNTED

    def smallest(self, number: Number) -> int:
        """A size below this could not reach the value, unless it stands apart from it."""
        is_apart = self._inner or any(2 * number.value >= end - start >= number.value for start, end in self._values)
        return 0 if is_apart else self._place[0] - self._start - number.end - MOST_UNCOUNTED

    def of(self, number: Number, unit: int, is_loose: bool) -> Iterator[tuple[float, Length]]:
        """With the cost of each guess. Unless it `is_loose`, the range must end where something else does."""
        start, after, size = self._start + number.start, self._start + number.end, number.value * unit
        low, high = self._place
        starts = {self._start: 4.0, start - 2: 5.0, start - 1: 4.0, start: 4.0, after + 1: 6.0, after: 2.0}
        for first, cost in starts.items():
            if self._start <= first <= low and high <= (last := first + size) <= self._end:
                if last in self._ends:
                    yield cost - 1, Length(first, last, 0, unit)
                elif last in self._cuts or is_loose or first == after:
                    yield cost + (1 if last in self._cuts else 3), Length(first, last, 0, unit)
        if is_loose and number.start < HEADER:
            yield from self._with_constant(after, size, unit)
        yield from ((4.0, Length(first, last, 0, unit)) for first, last in self._values if last - first == size)
        for bounds, rule in self._present:  # the same length, in another format
            is_there = overlap(bounds, (start, after)) and rule.unit == unit and self._is_around(rule)
            if is_there and rule.value([self._data[rule.first : rule.last]]) == number.value:
                yield 1.0, rule
        if unit == 1:
            yield from self._in_other_forms(after, number.value)

    def _is_around(self, rule: Length) -> bool:
        return rule.first <= self._place[0] < rule.last or (rule.first, rule.last) == self._inner

    def _with_constant(self, after: int, size: int, unit: int) -> Iterator[tuple[float, Length]]:
        for last in self._ends:
            surplus = size - (last - after)
            if 0 <= surplus <= MOST_UNCOUNTED and surplus % unit == 0:
                yield 8.0, Length(after, last, surplus // unit, unit)
            elif surplus < 0 and last - size <= min(self._place[0], after + MOST_UNCOUNTED):
                yield 7.0, Length(last - size, last, 0, unit)

    def _in_other_forms(self, after: int, value: int) -> Iterator[tuple[float, Length]]:
        """The size before encoding, or the number of characters."""
        if self._inner and 0 <= (plus := value - len(range(*self._inner))) <= MOST_UNCOUNTED:
            yield 7.5 if plus else 2.0, Length(*self._inner, plus)
        for first, last in (*self._values, *filter(None, [self._inner])):
            characters = Length(first, last, 0, CHARACTERS)
            if value < last - first <= 4 * value and characters.value([self._data[first:last]]) == value:
                yield 3.0 if first == after else 8.0, characters
