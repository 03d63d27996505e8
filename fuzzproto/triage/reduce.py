"""Delta debugging: cases, connections, legs, edits, tokens and bytes. All it needs is a predicate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from fuzzproto.session.case import Case, Delivery, Move, Moves
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit, Repeat, Shift, Splice
from fuzzproto.session.model import Kind, Token, walk
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.subtree import SubtreeEdit
from fuzzproto.triage.cause import FILLER, FlatLegs, edits_of, is_size
from fuzzproto.triage.prune import prune, shortened, values
from fuzzproto.triage.search import fewest, smallest

Cases = tuple[Case, ...]
_Address = tuple[int, int, int]  # a case, one of its connections, and one of that one's moves

_SPELLED_OUT = 64  # a longer run keeps its pattern
_LEAVES_TRIED = 6


class Reducer:
    """`best` always fails. When `reduce` returns, it no longer does without any one case, leg or edit."""

    def __init__(self, cases: Sequence[Case], flat_legs: FlatLegs, fails: Callable[[Cases], bool]) -> None:
        self.best: Cases = tuple(cases)
        self._flat_legs, self._fails = flat_legs, fails
        self._passing: set[int] = set()  # by hash, since a history is large

    def reduce(self) -> None:
        before = None
        while before != self.best:
            before = self.best
            fewest(self.best, lambda cases: bool(cases) and self._accept(cases))
            for number in range(len(self.best)):
                self._reduce_case(number)
            for address in self._addresses():
                self._reduce_move(address)
            self._shorten_generated_values()

    def drop_edits(self) -> None:
        """A cheap part of `reduce`."""
        for address in self._addresses():
            fewest(self._move(address).edits, partial(self._accept_edits, address))

    def larger(self) -> Cases | None:
        """If the size of one token is the cause, the cases with that token one step larger."""
        edits = edits_of(self.best)
        if len(edits) != 1 or not is_size(*edits[0], self._flat_legs):
            return None
        move, (token, change) = edits[0]
        if isinstance(change, Splice):
            change = replace(change, size=change.size + 1)
        elif isinstance(change, Repeat) and change.times > 2:
            change = Repeat(change.times + 1)
        else:
            return None
        address = next(address for address in self._addresses() if self._move(address).edits)
        return self._with_move(address, move._replace(edits=(Edit(token, change),)))

    def _reduce_case(self, number: int) -> None:
        self._accept((*self.best[:number], self.best[number]._replace(fault=None), *self.best[number + 1 :]))
        fewest(self.best[number].connections, lambda kept: bool(kept) and self._accept(self._with(number, kept)))
        for at, moves in enumerate(self.best[number].connections):
            fewest(moves, partial(self._accept_connection, number, at))

    def _reduce_move(self, address: _Address) -> None:
        def accept(**changes: object) -> bool:
            return self._accept(self._with_move(address, self._move(address)._replace(**changes)))  # type: ignore[arg-type]

        accept(delivery=Delivery.NORMAL, cuts=(), times=1)
        if self._move(address).delivery is not Delivery.UNFINISHED:
            accept(delivery=Delivery.NORMAL)
            fewest(self._move(address).cuts, lambda cuts: accept(cuts=cuts))
        smallest(1, self._move(address).times, lambda times: accept(times=times))
        fewest(self._move(address).edits, partial(self._accept_edits, address))
        for index in range(len(self._move(address).edits)):
            self._reduce_edit(address, index)
        move = self._move(address)
        if not move.cuts:  # they are offsets into the whole leg
            spare = tuple(_spare_parts(self._flat(address), move))
            fewest(spare, lambda kept: accept(omitted=(*move.omitted, *(part for part in spare if part not in kept))))

    def _reduce_edit(self, address: _Address, index: int) -> None:
        def accept(edit: Edit) -> bool:
            move = self._move(address)
            edits = (*move.edits[:index], edit, *move.edits[index + 1 :])
            return self._accept(self._with_move(address, move._replace(edits=edits)))

        def current() -> Edit:
            return self._move(address).edits[index]

        if isinstance(current().change, SubtreeEdit):
            prune(
                lambda: cast(SubtreeEdit, current().change), lambda subtree: accept(current()._replace(change=subtree))
            )
            return
        flat = self._flat(address)
        for simpler in (_on_a_leaf, _as_filler):
            any(map(accept, simpler(flat, current())))
        token = current().token
        is_fixed = bool((codec := flat.tokens[token].codec) and not codec.is_text)
        _shrink(lambda: current().change, lambda change: accept(Edit(token, change)), is_fixed)

    def _shorten_generated_values(self) -> None:
        subtrees = [edit.change for _, edit in edits_of(self.best) if isinstance(edit.change, SubtreeEdit)]
        for value in dict.fromkeys(value for subtree in subtrees for value in values(subtree).values()):
            smallest(1, len(value), partial(self._accept_shorter, self.best, value))

    def _accept_shorter(self, cases: Cases, value: bytes, size: int) -> bool:
        def shorter(move: Move) -> Move:
            changes = (
                shortened(each, value, size) if isinstance(each, SubtreeEdit) else each for _, each in move.edits
            )
            return move._replace(edits=tuple(map(Edit, (token for token, _ in move.edits), changes)))

        changed = tuple(
            case._replace(connections=tuple(tuple(map(shorter, moves)) for moves in case.connections)) for case in cases
        )
        return changed != cases and self._accept(changed)

    def _accept(self, cases: Cases) -> bool:
        if cases == self.best:
            return True
        if hash(cases) in self._passing or not self._fails(cases):
            self._passing.add(hash(cases))
            return False
        self.best = cases
        return True

    def _accept_edits(self, address: _Address, edits: tuple[Edit, ...]) -> bool:
        return self._accept(self._with_move(address, self._move(address)._replace(edits=edits)))

    def _accept_connection(self, number: int, at: int, moves: Moves) -> bool:
        connections = self.best[number].connections
        return self._accept(self._with(number, (*connections[:at], moves, *connections[at + 1 :])))

    def _with(self, number: int, connections: tuple[Moves, ...]) -> Cases:
        return (*self.best[:number], self.best[number]._replace(connections=connections), *self.best[number + 1 :])

    def _with_move(self, address: _Address, move: Move) -> Cases:
        number, at, position = address
        connections = self.best[number].connections
        moves = (*connections[at][:position], move, *connections[at][position + 1 :])
        return self._with(number, (*connections[:at], moves, *connections[at + 1 :]))

    def _addresses(self) -> list[_Address]:
        return [
            (number, at, position)
            for number, case in enumerate(self.best)
            for at, moves in enumerate(case.connections)
            for position in range(len(moves))
        ]

    def _move(self, address: _Address) -> Move:
        return self.best[address[0]].connections[address[1]][address[2]]

    def _flat(self, address: _Address) -> FlatMessage:
        return self._flat_legs[self._move(address).session][self._move(address).leg]


def _shrink(current: Callable[[], Change], accept: Callable[[Change], bool], is_fixed: bool) -> None:
    match change := current():
        case Repeat(times):
            smallest(2, times, lambda fewer: accept(Repeat(fewer)))
        case Shift(delta):
            smallest(1, abs(delta), lambda less: accept(Shift(less if delta > 0 else -less)))
        case Splice(pattern, size, start, end) if not is_fixed and end in (None, start):
            smallest(0, size, lambda less: accept(Splice(pattern[:less], less, start, end)))
            change = current()
            if (
                isinstance(change, Splice)
                and len(change.pattern) > 1
                and change.size <= max(_SPELLED_OUT, len(pattern))
            ):
                spelled = tuple(Splice(change.pattern, change.size).apply(b"", None))
                fewest(spelled, lambda kept: accept(Splice(bytes(kept), len(kept), start, end)))


def _on_a_leaf(flat: FlatMessage, edit: Edit) -> Iterator[Edit]:
    """The same change to just one token of a group."""
    change, (first, last) = edit.change, flat.spans[edit.token]
    if not flat.tokens[edit.token].children or not isinstance(change, Splice):
        return
    leaves = flat.leaves[first:last]
    if change.start is not None and change.end is not None and change.start >= 0:
        for leaf in leaves:
            start, end = (bound - flat.offsets[first] for bound in flat.extent(leaf.id))
            if start <= change.start and change.end <= end and not leaf.rule:
                yield Edit(leaf.id, replace(change, start=change.start - start, end=change.end - start))
    if change.size:
        values = [leaf for leaf in reversed(leaves) if leaf.kind in (Kind.STRING, Kind.BLOB, Kind.NUMBER)]
        where = 0 if (change.start, change.end) == (0, None) else None
        yield from (Edit(leaf.id, Splice(change.pattern, change.size, where)) for leaf in values[:_LEAVES_TRIED])


def _as_filler(flat: FlatMessage, edit: Edit) -> Iterator[Edit]:
    """Plain letters of the same size, which show whether the size alone is to blame."""
    token, data = flat.tokens[edit.token], flat.data(edit.token)
    if (growth := edit.change.growth(len(data))) > 1 and not token.children:
        yield Edit(edit.token, Splice(FILLER, len(data) + growth))
    if isinstance(edit.change, Splice) and edit.change.size > 1:
        yield Edit(edit.token, replace(edit.change, pattern=FILLER))


def _spare_parts(flat: FlatMessage, move: Move) -> Iterator[int]:
    """The lines and binary elements of a leg that could be left out, as none of their tokens is edited or frozen."""
    edited = {edit.token for edit in move.edits}

    def parts(group: Token) -> Iterator[int]:
        groups = [child for child in group.children if child.children]
        for child in (child for child in groups if child.id not in move.omitted):
            is_part = len(groups) > 1 and (not child.is_text or flat.data(child.id).endswith(b"\n"))
            if is_part and not any(token.id in edited or token.frozen for token in walk([child])):
                yield child.id
            elif child.id not in edited:
                yield from parts(child)

    return iter(()) if WHOLE_LEG in edited else parts(flat.tokens[WHOLE_LEG])
