"""Delta debugging: cases, connections, legs, edits, tokens and bytes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from fuzzproto.mutate.reduce.growth import edits_of
from fuzzproto.mutate.reduce.search import Search, fewest, first_accepted, smallest
from fuzzproto.mutate.reduce.simplify import as_filler, first_bytes, is_overwrite, last_bytes, on_a_leaf, spare_parts
from fuzzproto.mutate.reduce.subtrees import prune, shortened, values
from fuzzproto.mutate.reduce.wraps import with_fewer_wraps
from fuzzproto.session.case import Case, Delivery, Move, Moves
from fuzzproto.session.edits import Change, Edit, Repeat, Shift, Splice
from fuzzproto.session.render import FlatLegs, FlatMessage
from fuzzproto.session.subtree import SubtreeEdit

Cases = tuple[Case, ...]
_Pass = Search[Cases, None]
_Attempt = Search[Cases, bool]

_SPELLED_OUT = 64  # a longer run keeps its pattern
_WORTH_TRIMMING, _COPIES_WORTH_TRIMMING = 32, 3  # bytes, and copies


class _MoveAddress(NamedTuple):
    case: int
    connection: int
    position: int


class Reducer:
    """`best` always has the effect. The public methods are searches, which may be given up at any point."""

    def __init__(self, cases: Sequence[Case], flat_legs: FlatLegs) -> None:
        self.best: Cases = tuple(cases)
        self._flat_legs = flat_legs
        self._rejected: set[int] = set()  # by hash, since a history is large

    def reduce(self) -> _Pass:
        """For a finding. At the end, the effect is gone without any one case, leg or edit."""
        before = None
        while before != self.best:
            before = self.best
            yield from fewest(self.best, self._accept)
            for number in range(len(self.best)):
                yield from self._reduce_case(number)
            for address in self._addresses():
                yield from self._reduce_move(address)
            yield from self._shorten_generated_values()

    def trim(self) -> _Pass:
        """For one case of the corpus, in few trials. It keeps the recorded legs, which may gain from the change.

        A long run is cut to the shortest that still has its effect. That tries the sizes on both sides of a limit.
        """
        yield from self._accept_connections(0, (self.best[0].moves,))
        yield from self._drop_repeated_moves()
        addresses = [address for address in self._addresses() if address.connection == 0]
        has_several_edits = sum(len(self._move(address).edits) for address in addresses) > 1
        for address in addresses:
            yield from self._simplify_delivery(address)
            if has_several_edits:
                yield from self._drop_edits_of(address)
            for index, edit in enumerate(self._move(address).edits):
                if _is_long(edit.change):
                    yield from self._shrink(address, index)

    def drop_edits(self) -> _Pass:
        """A cheap part of `reduce`."""
        for address in self._addresses():
            yield from self._drop_edits_of(address)

    def _reduce_case(self, number: int) -> _Pass:
        yield from self._accept(self._with_case(number, self.best[number]._replace(fault=None)))
        yield from fewest(self.best[number].connections, partial(self._accept_connections, number))
        for connection, moves in enumerate(self.best[number].connections):
            yield from fewest(moves, partial(self._accept_moves, number, connection))

    def _drop_repeated_moves(self) -> _Pass:
        for at in reversed(range(len(self.best[0].moves))):
            (case,) = self.best
            moves, focus = case.moves, case.focus
            if sum(other.leg_id == moves[at].leg_id for other in moves) > 1:
                if focus and focus.position >= at:
                    focus = focus._replace(position=focus.position - 1) if focus.position > at else None
                yield from self._accept((case.with_moves(moves[:at] + moves[at + 1 :])._replace(focus=focus),))

    def _reduce_move(self, address: _MoveAddress) -> _Pass:
        yield from self._simplify_delivery(address)
        yield from self._drop_edits_of(address)
        for index in range(len(self._move(address).edits)):
            yield from self._reduce_edit(address, index)
        move = self._move(address)
        if not move.cuts:  # they are offsets into the whole leg
            spare = tuple(spare_parts(self._flat(address), move))

            def accept(kept: tuple[int, ...]) -> _Attempt:
                return self._accept_move(
                    address, omitted=(*move.omitted, *(each for each in spare if each not in kept))
                )

            yield from fewest(spare, accept)

    def _simplify_delivery(self, address: _MoveAddress) -> _Pass:
        yield from self._accept_move(address, delivery=Delivery.NORMAL, cuts=(), times=1)
        if self._move(address).delivery is not Delivery.UNFINISHED:
            yield from self._accept_move(address, delivery=Delivery.NORMAL)
            yield from fewest(self._move(address).cuts, lambda cuts: self._accept_move(address, cuts=cuts))
        yield from smallest(1, self._move(address).times, lambda times: self._accept_move(address, times=times))

    def _drop_edits_of(self, address: _MoveAddress) -> _Pass:
        return fewest(self._move(address).edits, lambda edits: self._accept_move(address, edits=edits))

    def _reduce_edit(self, address: _MoveAddress, index: int) -> _Pass:
        def current() -> Edit:
            return self._move(address).edits[index]

        if isinstance(current().change, SubtreeEdit):
            yield from prune(lambda: cast(SubtreeEdit, current().change), partial(self._accept_change, address, index))
            return
        flat = self._flat(address)
        for simpler in (on_a_leaf, as_filler):
            yield from first_accepted(simpler(flat, current()), partial(self._accept_edit, address, index))
        codec = flat.tokens[current().token].codec
        if isinstance(current().change, Splice) and codec and not codec.is_text:  # a binary number keeps its size
            return
        before = current().change
        if not isinstance(before, Splice) or _only_adds(before):
            smaller = with_fewer_wraps(flat, self._move(address), current())
            yield from first_accepted(smaller, partial(self._accept_change, address, index))
        yield from self._shrink(address, index)
        if isinstance(before, Splice) and _only_adds(before):
            yield from self._drop_bytes(address, index, max(_SPELLED_OUT, len(before.pattern)))
        else:
            yield from self._narrow_overwrite(address, index)

    def _shrink(self, address: _MoveAddress, index: int) -> _Pass:
        accept = partial(self._accept_change, address, index)
        match change := self._move(address).edits[index].change:
            case Repeat(times):
                yield from smallest(2, times, lambda fewer: accept(Repeat(fewer)))
            case Shift(delta):
                yield from smallest(1, abs(delta), lambda less: accept(Shift(less if delta > 0 else -less)))
            case Splice(pattern, size, start, end) if _only_adds(change):
                yield from smallest(0, size, lambda less: accept(Splice(pattern[:less], less, start, end)))

    def _narrow_overwrite(self, address: _MoveAddress, index: int) -> _Pass:
        """From its end, and then from its start. The bytes that stay keep their places."""

        def keep(part: Callable[[Splice, int], Splice], change: Splice, size: int) -> _Attempt:
            return self._accept_change(address, index, part(change, size))

        for part in (first_bytes, last_bytes):
            change = self._move(address).edits[index].change
            if isinstance(change, Splice) and is_overwrite(change):
                yield from smallest(1, change.size, partial(keep, part, change))

    def _drop_bytes(self, address: _MoveAddress, index: int, longest: int) -> _Pass:
        change = cast(Splice, self._move(address).edits[index].change)

        def accept(kept: tuple[int, ...]) -> _Attempt:
            return self._accept_change(address, index, Splice(bytes(kept), len(kept), change.start, change.end))

        if len(change.pattern) > 1 and change.size <= longest:
            yield from fewest(tuple(Splice(change.pattern, change.size).apply(b"", None)), accept)

    def _shorten_generated_values(self) -> _Pass:
        subtrees = [edit.change for _, edit in edits_of(self.best) if isinstance(edit.change, SubtreeEdit)]
        for value in dict.fromkeys(value for subtree in subtrees for value in values(subtree).values()):
            yield from smallest(1, len(value), partial(self._accept_shorter, self.best, value))

    # Each of these tries one candidate, and makes it the best if it has the effect.

    def _accept(self, cases: Cases) -> _Attempt:
        if cases == self.best:
            return True
        if not cases or hash(cases) in self._rejected:
            return False
        if not (yield cases):
            self._rejected.add(hash(cases))
            return False
        self.best = cases
        return True

    def _accept_connections(self, number: int, connections: tuple[Moves, ...]) -> _Attempt:
        case = self.best[number]._replace(connections=connections)
        return bool(connections) and (yield from self._accept(self._with_case(number, case)))

    def _accept_moves(self, number: int, connection: int, moves: Moves) -> _Attempt:
        return self._accept(self._with_moves(number, connection, moves))

    def _accept_move(self, address: _MoveAddress, **changes: Any) -> _Attempt:
        return self._accept(self._with_move(address, self._move(address)._replace(**changes)))

    def _accept_edit(self, address: _MoveAddress, index: int, edit: Edit) -> _Attempt:
        edits = self._move(address).edits
        return self._accept_move(address, edits=(*edits[:index], edit, *edits[index + 1 :]))

    def _accept_change(self, address: _MoveAddress, index: int, change: Change) -> _Attempt:
        return self._accept_edit(address, index, Edit(self._move(address).edits[index].token, change))

    def _accept_shorter(self, cases: Cases, value: bytes, size: int) -> _Attempt:
        def shorter(move: Move) -> Move:
            edits = (
                Edit(token, shortened(change, value, size) if isinstance(change, SubtreeEdit) else change)
                for token, change in move.edits
            )
            return move._replace(edits=tuple(edits))

        changed = tuple(
            case._replace(connections=tuple(tuple(map(shorter, moves)) for moves in case.connections)) for case in cases
        )
        return changed != cases and (yield from self._accept(changed))

    def _with_case(self, number: int, case: Case) -> Cases:
        return (*self.best[:number], case, *self.best[number + 1 :])

    def _with_moves(self, number: int, connection: int, moves: Moves) -> Cases:
        case = self.best[number]
        connections = (*case.connections[:connection], moves, *case.connections[connection + 1 :])
        return self._with_case(number, case._replace(connections=connections))

    def _with_move(self, address: _MoveAddress, move: Move) -> Cases:
        moves, at = self.best[address.case].connections[address.connection], address.position
        return self._with_moves(address.case, address.connection, (*moves[:at], move, *moves[at + 1 :]))

    def _addresses(self) -> list[_MoveAddress]:
        return [
            _MoveAddress(number, connection, position)
            for number, case in enumerate(self.best)
            for connection, moves in enumerate(case.connections)
            for position in range(len(moves))
        ]

    def _move(self, address: _MoveAddress) -> Move:
        return self.best[address.case].connections[address.connection][address.position]

    def _flat(self, address: _MoveAddress) -> FlatMessage:
        move = self._move(address)
        return self._flat_legs[move.session][move.leg]


def _only_adds(splice: Splice) -> bool:
    """Whether it inserts, or replaces all up to the token's end. One that overwrites has to keep its size."""
    return splice.end in (None, splice.start)


def _is_long(change: Change) -> bool:
    if isinstance(change, Repeat):
        return change.times > _COPIES_WORTH_TRIMMING
    return isinstance(change, Splice) and not isinstance(change, SubtreeEdit) and change.size > _WORTH_TRIMMING
