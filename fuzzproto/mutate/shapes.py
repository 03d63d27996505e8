"""Other shapes for the body of a binary message. A new type, version or flag tends to call for other fields."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.mutate.index import MessageFields, MutationIndex
from fuzzproto.session.edits import WHOLE_LEG, Edit, Splice, append, insert, replace, truncate
from fuzzproto.session.model import Length

EMPTY_LIST = b"\0"
_ZEROS = (1, 2, 4, 8)
_MOST_COPIES = 4
_MOST_DONATED, _LARGEST_DONATED = 4, 256
_MOST_BOUNDARIES = 12
_ITEM_VALUES = (b"\1", b"\0\1", b"\0\0\0\1")


class Shapes(NamedTuple):
    """For one leg."""

    gaps: Sequence[Edit]  # each puts an empty list between two fields
    others: Sequence[Edit]


class ShapeTable(dict[tuple[int, int], Shapes]):
    """By session and leg."""

    def __init__(self, index: MutationIndex) -> None:
        self._index = index
        legs = [index[site.move.leg_id] for site in index.seeds.message_sites]
        self._counted = _shortest([data for fields in legs for data in _counted_fields(fields)])
        self._bodies = _shortest([fields.flat.data(body) for fields in legs if (body := _body(fields)) is not None])

    def __missing__(self, leg_id: tuple[int, int]) -> Shapes:
        fields = self._index[leg_id]
        body = _body(fields)
        self[leg_id] = Shapes((), ()) if body is None else self._shapes(fields, body)
        return self[leg_id]

    def lists_of_one(self, gap: Edit, types: Sequence[int]) -> Iterator[Edit]:
        """Where an empty list was taken, lists that hold one item: a type, and a value of a usual size."""
        assert isinstance(gap.change, Splice)
        values = (*_ITEM_VALUES, *self._counted[:1], *(field * 2 for field in self._counted[:1]))
        for value in (value for value in values if len(value) < 0x7F):
            for kind in types:
                yield Edit(gap.token, insert(bytes([1 + len(value), kind]) + value, gap.change.start))

    def _shapes(self, fields: MessageFields, body: int) -> Shapes:
        flat = fields.flat
        (first, last), (start, end) = flat.spans[body], flat.extent(body)
        lengths = {item.at + 1 for item in flat.computed if item.start == item.at + 1}  # these stay with their value
        offsets = [flat.offsets[at] - start for at in range(first + 1, last) if at not in lengths][:_MOST_BOUNDARIES]
        gaps = [Edit(body, insert(EMPTY_LIST, at)) for at in (*offsets, None)]
        changes = [append(field * copies) for copies in range(1, _MOST_COPIES + 1) for field in self._counted[:1]]
        changes += [append(field) for field in self._counted[1:]]
        changes += [append(bytes(size)) for size in _ZEROS[1:]]
        changes += map(truncate, (0, *offsets))
        if body != WHOLE_LEG:  # which holds the type too
            changes += [replace(bytes(size - 1) + b"\1") for size in _ZEROS]
            changes += [replace(other) for other in self._bodies if other != flat.expanded[start:end]]
        return Shapes(gaps, [Edit(body, change) for change in changes])


def _body(fields: MessageFields) -> int | None:
    """The group that the outermost length counts, or else the whole message. None for text."""
    flat = fields.flat
    if flat.tokens[WHOLE_LEG].is_text:
        return None
    counted = {(item.start, item.end) for item in flat.computed if isinstance(item.rule, Length)}
    last = (token for token in fields.sites if flat.spans[token] in counted and flat.spans[token][1] == flat.sent)
    whole = WHOLE_LEG if WHOLE_LEG in fields.sites else None
    return min(last, key=lambda token: flat.spans[token], default=whole)


def _counted_fields(fields: MessageFields) -> Iterator[bytes]:
    """Each value with its length before it."""
    flat = fields.flat
    for item in flat.computed:
        if isinstance(item.rule, Length) and item.at + 1 == item.start == item.end - 1 and flat.pieces[item.start]:
            yield b"".join(flat.pieces[item.at : item.end])


def _shortest(values: Sequence[bytes]) -> list[bytes]:
    return sorted((each for each in dict.fromkeys(values) if len(each) <= _LARGEST_DONATED), key=len)[:_MOST_DONATED]
