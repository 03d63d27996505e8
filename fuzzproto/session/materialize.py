"""Applies edits to a leg's tokens for good, so that a finding can be written as a session file or a script.

The result is a flat list, apart from encoded groups, that renders to the same bytes.
A derived token stays derived wherever it still can be.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby
from typing import NamedTuple

from fuzzproto.session.checksums import checksum_named
from fuzzproto.session.derived import Computed
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit, Repeat, Shift, Splice
from fuzzproto.session.model import Address, Calculated, Checksum, Echo, Kind, Length, Padding, Port, Token
from fuzzproto.session.numbers import Codec
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import as_text

_MOST_PIECES = 4000  # beyond this, the copies of a group are plain bytes


class _Piece(NamedTuple):
    """A leaf of the result."""

    token: Token
    origin: int  # the index of the recorded leaf that it comes from
    copy: tuple[int, ...] = ()  # which copy it is of each repeated group around it, innermost first


def materialize(
    flat: FlatMessage, edits: Sequence[Edit], counter_offset: int = 0, for_plugins: bool = False
) -> tuple[Token, ...]:
    """Returns the edited leg's leaves, each with its index as its id. `for_plugins` keeps the named groups too."""
    ordered = flat.in_order(edits)
    cells = [[_Piece(leaf, at)] for at, leaf in enumerate(flat.leaves)]  # what each recorded leaf has become
    untouched = set(range(len(cells)))

    def refresh(done: int, leaves: range) -> None:
        """Gives the leaves that no edit has touched their rendered values after the first `done` edits."""
        values = flat.resolve(ordered[:done], None, counter_offset)
        for at in untouched.intersection(leaves):
            cells[at] = [_Piece(replace(flat.leaves[at], data=values[at]), at)]
        untouched.difference_update(leaves)

    for done, (token, change) in enumerate(ordered):
        start, end = flat.spans[token]
        refresh(done, range(start, end))
        edited = [piece for cell in cells[start:end] for piece in cell] or [_Piece(literal(b""), start)]
        cells[start:end] = [_changed(edited, change, flat.tokens[token].codec), *([] for _ in range(start + 1, end))]
    refresh(len(ordered), range(len(cells)))
    pieces: list[_Piece] = []
    layers: dict[int, range] = {}  # of the pieces, by the recorded leaf that holds them
    for holder, start, end in flat.layers.values():
        origin = flat.spans[holder][0] if start else WHOLE_LEG
        if not start or any(piece.token.encoding for piece in pieces if piece.origin == origin):
            own = [piece for cell in cells[start:end] for piece in cell if _is_kept(piece.token)]
            layers[origin] = range(len(pieces), len(pieces) + max(1, len(own)))
            pieces += own or [_Piece(literal(b""), start)]
    computed = {item.at: item for item in flat.computed}
    new_leaves = [replace(_related(piece, pieces, computed), id=at) for at, piece in enumerate(pieces)]
    for at in reversed(range(len(pieces))):
        if new_leaves[at].encoding:
            new_leaves[at] = replace(
                new_leaves[at], children=tuple(new_leaves[each] for each in layers[pieces[at].origin])
            )
    sent = len(layers[WHOLE_LEG])
    if for_plugins:
        return _regrouped(flat, new_leaves[:sent], pieces, {edit.token for edit in edits})
    return tuple(new_leaves[:sent])


def _is_kept(token: Token) -> bool:
    return bool(token.data) or isinstance(token.rule, Padding)


def _regrouped(flat: FlatMessage, new_leaves: list[Token], pieces: list[_Piece], edited: set[int]) -> tuple[Token, ...]:
    ids = count(len(pieces))

    def dropped(tokens: Sequence[Token]) -> Iterator[Token]:
        """A plugin still sees a named group that has become empty, and wraps it unless an edit around it undid that."""
        for token in (each for each in tokens if each.children and not each.encoding):
            inner = tuple(dropped(token.children))
            if token.name:
                children = inner or (replace(literal(b""), id=next(ids)),)
                is_wrapped = token.wrapped and not is_inside_edit(token)
                yield Token(next(ids), Kind.GROUP, children=children, name=token.name, wrapped=is_wrapped)
            else:
                yield from inner

    def is_inside_edit(token: Token) -> bool:
        parent = flat.parents.get(token.id)
        return parent is not None and (parent.id in edited or is_inside_edit(parent))

    def inside(token: Token, indexes: list[int]) -> list[Token]:
        """The tokens for a run of pieces that came from this token."""
        ends = [flat.spans[child.id][1] for child in token.children if not token.encoding]
        runs = groupby(indexes, key=lambda at: bisect_right(ends, pieces[at].origin))
        own = [] if ends else [new_leaves[at] for at in indexes]
        passed = 0
        for child, run in runs if ends else ():
            own += [*dropped(token.children[passed:child]), *inside(token.children[child], list(run))]
            passed = max(passed, child + 1)
        own += dropped(token.children[passed:]) if ends else ()
        is_named = token.name and not (len(own) == 1 and own[0].name == token.name and not token.wrapped)
        if not is_named or isinstance(
            token.rule, Calculated
        ):  # a computed token that an edit has changed loses its name
            return own
        return [Token(next(ids), Kind.GROUP, children=tuple(own), name=token.name, wrapped=token.wrapped)]

    return tuple(inside(flat.tokens[WHOLE_LEG], list(range(len(new_leaves)))))


def literal(data: bytes) -> Token:
    return Token(0, Kind.BLOB if as_text(data) is None or b"\0" in data else Kind.STRING, data)


def _changed(pieces: list[_Piece], change: Change, codec: Codec | None) -> list[_Piece]:
    first, data = pieces[0], b"".join(piece.token.data for piece in pieces)
    match change:
        case Splice(pattern, size, start, end):
            whole, rest = divmod(size, len(pattern) or 1)
            head = _slice(pieces, 0, len(data[:start]))
            tail = [] if end is None else _slice(pieces, len(data[:end]), len(data))
            near = head[-1] if head else first
            return [*head, *(near._replace(token=literal(new)) for new in (pattern * whole, pattern[:rest])), *tail]
        case Repeat(times) if any(piece.token.rule for piece in pieces) and times * len(pieces) <= _MOST_PIECES:
            pieces = [each._replace(token=literal(each.token.data)) if each.token.encoding else each for each in pieces]
            return [piece._replace(copy=(*piece.copy, copy)) for copy in range(times) for piece in pieces]
        case Shift(delta) if len(pieces) == 1 and first.token.rule and codec and first.token.kind is not Kind.PORT:
            rule = first.token.rule
            rule = replace(rule, plus=rule.plus + delta) if isinstance(rule, Echo) else rule
            if not isinstance(rule, Echo):
                return [first._replace(token=replace(first.token, data=change.apply(data, codec)))]
            if abs(rule.plus) <= 2**32:
                return [first._replace(token=replace(first.token, data=change.apply(data, codec), rule=rule))]
    return [first._replace(token=literal(change.apply(data, codec)))]


def _slice(pieces: list[_Piece], start: int, end: int) -> list[_Piece]:
    kept, at = [], 0
    for piece in pieces:
        data = piece.token.data
        if part := data[max(0, start - at) : max(0, end - at)]:
            kept.append(piece if part == data else piece._replace(token=literal(part)))
        at += len(data)
    return kept


def _related(piece: _Piece, pieces: list[_Piece], computed: dict[int, Computed]) -> Token:
    """Makes a length or checksum cover the pieces that came from its old range.

    If computing it over them would not give its present value, it becomes a plain token.
    """
    token, rule = piece.token, piece.token.rule
    if rule is None or isinstance(rule, Echo | Calculated | Port | Address):
        return replace(token, typed="")
    item, depth = computed.get(piece.origin), len(piece.copy)
    covered = [
        at
        for at, other in enumerate(pieces)
        if item and item.start <= other.origin < item.end and (not depth or other.copy[-depth:] == piece.copy)
    ]
    if covered and isinstance(rule, Padding):
        others = [other.token.data for other in pieces[covered[0] : covered[-1] + 1] if other is not piece]
        if rule.value(others) == token.data:
            return replace(token, rule=replace(rule, first=covered[0], last=covered[-1]))
    if covered and token.codec and (decoded := token.codec.decode(token.data)):
        first, last, codec = covered[0], covered[-1], token.codec
        span = [
            codec.encode(0) if other is piece and isinstance(rule, Checksum) else other.token.data
            for other in pieces[first : last + 1]
        ]
        if (
            isinstance(rule, Checksum)
            and codec.encode(checksum_named(rule.algorithm).compute(b"".join(span))) == token.data
        ):
            return replace(token, rule=replace(rule, first=first, last=last))
        if isinstance(rule, Length) and codec.encode(decoded[0]) == token.data:
            plus = rule.plus + decoded[0] - rule.value(span)
            if abs(plus) <= 2**32:
                return replace(token, rule=Length(first, last, plus, rule.unit))
    return replace(literal(token.data), name=token.name)
