"""Simpler forms of an edit, and the parts of a leg that a case may not need."""

from collections.abc import Iterator
from dataclasses import replace

from fuzzproto.mutate.reduce.growth import FILLER
from fuzzproto.session.case import Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, Splice, overwrite
from fuzzproto.session.model import Kind, Token, walk
from fuzzproto.session.render import FlatMessage

_LEAVES_TRIED = 6


def on_a_leaf(flat: FlatMessage, edit: Edit) -> Iterator[Edit]:
    """The same change to just one token of a group."""
    change, (first, last) = edit.change, flat.spans[edit.token]
    if not flat.tokens[edit.token].children or flat.tokens[edit.token].encoding or not isinstance(change, Splice):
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


def as_filler(flat: FlatMessage, edit: Edit) -> Iterator[Edit]:
    """Plain letters of the same size, which show whether the size alone is to blame."""
    token, data = flat.tokens[edit.token], flat.data(edit.token)
    if (growth := edit.change.growth(len(data))) > 1 and not token.children:
        yield Edit(edit.token, Splice(FILLER, len(data) + growth))
    if isinstance(edit.change, Splice) and edit.change.size > 1:
        yield Edit(edit.token, replace(edit.change, pattern=FILLER))


def is_overwrite(splice: Splice) -> bool:
    return splice.start is not None and splice.start >= 0 and splice.end == splice.start + splice.size


def first_bytes(written: Splice, size: int) -> Splice:
    """Of an overwrite."""
    return overwrite(written.apply(b"", None)[:size], written.start or 0)


def last_bytes(written: Splice, size: int) -> Splice:
    return overwrite(written.apply(b"", None)[-size:], (written.end or 0) - size)


def spare_parts(flat: FlatMessage, move: Move) -> Iterator[int]:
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
