"""All 256 values of one byte: of those that look like a type, and of those beside an edit that gained something.

That climbs a comparison of several bytes one at a time.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, islice

from fuzzproto.mutate.index import MessageFields, focus_of
from fuzzproto.session.case import Case, Focus, Move
from fuzzproto.session.edits import overwrite
from fuzzproto.session.model import Kind
from fuzzproto.stages.base import Stage, StageContext
from fuzzproto.stages.corpus import CorpusEntry

NAME = "byte-sweep"
# The sorts of bytes take turns, each once in so many.
_NEXT_TO_A_SWEEP, _TYPE, _NEXT_TO_AN_EDIT, _FIRST_BYTE, _NEARBY, _ANY = 0, 2, 4, 5, 12, 30
_UNCOMPARED_LATER = 16  # turns, for the values that the target was not seen to compare with
_BYTES_AHEAD = 3
_TYPE_SIZE = 2
_PROVEN_TYPE = 3  # values of a byte that led to new code; it is swept again behind each opening
_MOST_TYPES = 2
_BYTES_OF_A_VALUE = 24
_MOST_WAITING = 20_000

_Byte = tuple[int, int]  # a token, and an offset in it


class DeterministicStage(Stage):
    is_pinpoint = True

    def __init__(self, context: StageContext) -> None:
        self._index, compared = context.index, context.dictionary.bytes_compared
        self._values = [values for values in (sorted(compared), sorted({*range(256)} - compared)) if values]
        self._turns: Counter[int] = Counter()  # the last that each sort was given
        self._turn = 0
        self._waiting: list[tuple[int, int, Iterator[Case]]] = []
        self._order = count()
        self._swept: set[tuple[object, ...]] = set()
        self._gains: defaultdict[tuple[int, int], Counter[_Byte]] = defaultdict(Counter)  # by leg

    @staticmethod
    def applies(context: StageContext) -> bool:
        return context.is_guided and context.plan.guided_weights[NAME] > 0

    def next_cases(self, most: int) -> list[Case]:
        while self._waiting:
            turn, _, sweep = self._waiting[0]
            if cases := list(islice(sweep, most)):
                self._turn = max(self._turn, turn)
                return cases
            heapq.heappop(self._waiting)
        return []

    def on_new_entry(self, entry: CorpusEntry) -> None:
        case, moves = entry.case, entry.case.moves
        if not any(move.edits for move in moves):
            for position, move in enumerate(moves):
                for rank, byte in _recorded_bytes(self._index[move.leg_id]):
                    self._add(rank, case, Focus(position, *byte), context=())
        elif entry.is_promising:
            position, token, offset = focus_of(case)
            fields, move = self._index[moves[position].leg_id], moves[position]
            for rank, byte in _neighbours(fields, move, token, offset, entry.is_pinpoint):
                self._add(rank, case, Focus(position, *byte), context=moves)
            if entry.is_pinpoint and token is not None and offset is not None:
                self._gains[move.leg_id][token, offset] += 1
            for (type_token, type_offset), gains in (
                self._gains[move.leg_id].most_common(_MOST_TYPES) if entry.is_opening else ()
            ):
                if gains >= _PROVEN_TYPE and all(edit.token != type_token for edit in move.edits):
                    self._add(_NEXT_TO_AN_EDIT, case, Focus(position, type_token, type_offset), context=moves)
            for later in range(position + 1, len(moves))[:1]:  # a new state may take other types
                for rank, byte in _recorded_bytes(self._index[moves[later].leg_id]):
                    if rank == _TYPE:
                        self._add(_NEARBY, case, Focus(later, *byte), context=moves)

    def _add(self, rank: int, parent: Case, focus: Focus, context: object) -> None:
        key = (parent.moves[focus.position].leg_id, focus.token, focus.offset, hash(context))
        if key not in self._swept and (len(self._waiting) < _MOST_WAITING or rank == _NEXT_TO_A_SWEEP):
            self._swept.add(key)
            turn = self._turns[rank] = max(self._turns[rank], self._turn) + rank if rank else 0
            for later, values in enumerate(self._values):
                sweep = self._sweep(parent, focus, values)
                heapq.heappush(self._waiting, (turn + later * _UNCOMPARED_LATER, next(self._order), sweep))

    def _sweep(self, parent: Case, focus: Focus, values: Sequence[int]) -> Iterator[Case]:
        assert focus.offset is not None
        for value in values:
            yield self._index.varied(parent, NAME, focus, overwrite(bytes([value]), focus.offset))


def _recorded_bytes(fields: MessageFields) -> Iterator[tuple[int, _Byte]]:
    for site in fields.values:
        info, size = site.info, len(site.info.data)
        is_type = site is fields.values[0] if info.is_text else size <= _TYPE_SIZE
        if info.is_text and info.kind is Kind.NUMBER and not is_type:
            continue
        likeliest = size - 1 if is_type and not info.is_text and (not info.codec or info.codec.form == "be") else 0
        for offset in range(min(size, _BYTES_OF_A_VALUE)):
            rank = (_TYPE if is_type else _FIRST_BYTE) if offset == likeliest else _NEARBY if is_type else _ANY
            yield rank, (site.token, offset)


def _neighbours(
    fields: MessageFields, move: Move, token: int | None, offset: int | None, is_swept: bool
) -> Iterator[tuple[int, _Byte]]:
    tokens = [site.token for site in fields.values]
    if token not in tokens or token is None:
        return
    value, recorded = fields.value(move, token), fields.sites[token].info.data
    if offset is None:
        differing = [
            at for at in range(min(len(value), _BYTES_OF_A_VALUE)) if value[at : at + 1] != recorded[at : at + 1]
        ]
        if not differing:
            return
        offset = differing[0]
    following = list(islice(_bytes_after(fields, move, tokens[tokens.index(token) :], offset), _BYTES_AHEAD))
    for distance, byte in enumerate(following):
        if is_swept:
            yield _NEXT_TO_AN_EDIT if distance else _NEXT_TO_A_SWEEP, byte
        else:
            yield _NEARBY if distance else _NEXT_TO_AN_EDIT, byte
    if offset:
        yield _NEARBY, (token, offset - 1)


def _bytes_after(fields: MessageFields, move: Move, tokens: Sequence[int], offset: int) -> Iterator[_Byte]:
    """Derived tokens are passed over. A word may grow by a letter, and a binary field runs on into the next."""
    for token in tokens:
        is_text = fields.sites[token].info.is_text
        size = len(fields.value(move, token))
        yield from ((token, at) for at in range(offset + 1, size + 1 if is_text else size))
        if is_text:
            return
        offset = -1
    yield tokens[-1], size
