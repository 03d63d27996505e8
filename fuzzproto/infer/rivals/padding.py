"""The places where a leg may need padding when one of its values grows."""

from collections.abc import Iterator

from fuzzproto.infer.rivals.revision import Revision
from fuzzproto.infer.token_tree import FieldRange
from fuzzproto.session.model import Kind, Length, Padding
from fuzzproto.session.render import FlatMessage

_FILLS = b"\0 \xff"


def padding_revisions(flat: FlatMessage, point: int, alignment: int) -> list[Revision]:
    """Padding follows the range of a length, ends it, or ends the message. The recording may have needed none."""
    cheapest: dict[tuple[int, int, bool], Revision] = {}
    for revision in sorted(_rivals(flat, point, alignment), key=lambda revision: revision.cost):
        cheapest.setdefault((*revision.field.bounds, revision.field.is_counted), revision)
    return list(cheapest.values())


def _rivals(flat: FlatMessage, point: int, alignment: int) -> Iterator[Revision]:
    data = flat.expanded
    for layer, (low, high) in flat.places_of(point):
        start, end = flat.offsets[layer.start], flat.offsets[layer.end]
        spans = [(flat.offsets[item.start], flat.offsets[item.end], item) for item in flat.computed]
        around = [(first, last, item) for first, last, item in spans if start <= first <= low and high <= last <= end]
        ranges = [(first, last) for first, last, item in around if isinstance(item.rule, Length)]
        ranges += [(first, last) for first, last, item in around if not isinstance(item.rule, Length)]
        ranges += [(start, end), flat.extent(flat.token_at(low).id)]
        for rank, (first, last) in enumerate(dict.fromkeys(ranges)):
            following = range(last, last + 1), range(last, min(end, last + alignment - 1) + 1)
            ending = range(last, max(high, last - alignment + 1) - 1, -1), range(last, last + 1)
            for is_counted, (starts, ends) in enumerate((following, ending)):
                for padding_start, padding_end in ((one, other) for one in starts for other in ends):
                    fill = set(data[padding_start:padding_end])
                    if len(fill) > 1 or not fill <= set(_FILLS):
                        continue
                    # It aligns from the start of the value, or from wherever its recorded size says.
                    origin = first - (first - padding_end) % alignment
                    origin += alignment * (origin < start)
                    if origin <= low:
                        rule = Padding(origin, padding_start, alignment, min(fill, default=0))
                        size = padding_end - padding_start
                        # The target takes counted padding after any value, as a part of that value.
                        cost = 1 + rank / 2 - size / 8 if size or not is_counted else 12 - rank / 2
                        cost += 3 * (origin != first) + (not size)
                        field = FieldRange(padding_start, padding_end, Kind.PADDING, rule=rule)
                        yield Revision(cost, field._replace(is_counted=bool(is_counted)))
