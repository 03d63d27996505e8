"""Expresses the edits of one reading of a leg as edits of another, so that a run's sessions need not change."""

from collections.abc import Sequence

from fuzzproto.session.edits import Edit, replace
from fuzzproto.session.model import Span
from fuzzproto.session.render import FlatMessage


def translated(edits: Sequence[Edit], source: FlatMessage, target: FlatMessage) -> tuple[Edit, ...]:
    """Echoes stay live, and so do the relations that both readings have."""
    if source.tokens == target.tokens:
        return tuple(edits)
    pieces = source.resolve(edits)
    # What an empty leaf has become has no place in the other reading's plain forms.
    has_filled_leaf = any(new and not old for new, old in zip(pieces, source.pieces, strict=True))
    has_same_layers = source.expanded == target.expanded and not has_filled_leaf
    values = [[bytes([byte]) for byte in leaf.data] or [b""] for leaf in target.leaves]
    edited = {at for edit in edits for at in range(*source.spans[edit.token])}
    kept = _relations(source, edited) & _relations(target, set()) if has_same_layers else set()
    kept_starts = {start for start, *_ in kept}
    for at, piece in enumerate(pieces[: None if has_same_layers else source.sent]):
        start, end = source.offsets[at : at + 2]
        is_derived_there = at not in edited and has_same_layers and (start in kept_starts or source.leaves[at].encoding)
        if piece == source.pieces[at] or (is_derived_there and start < end):
            continue
        for offset in range(start, end) or [max(0, start - 1)]:
            leaf = target.leaf_at(offset)
            own = piece[offset - start : None if offset == end - 1 else offset - start + 1]
            index = offset - target.offsets[leaf]
            values[leaf][index] = own if start < end else values[leaf][index] + piece
    return tuple(
        Edit(leaf.id, replace(data))
        for at, leaf in enumerate(target.leaves)
        if (data := b"".join(values[at])) != leaf.data
        or (isinstance(leaf.rule, Span) and target.offsets[at] not in kept_starts)
    )


def _relations(flat: FlatMessage, edited: set[int]) -> set[tuple[object, ...]]:
    return {
        (
            flat.offsets[item.at],
            flat.offsets[item.start],
            flat.offsets[item.end],
            type(item.rule),
            item.codec,
            getattr(item.rule, "unit", 1),
        )
        for item in flat.computed
        if item.at not in edited and isinstance(item.rule, Span)
    }
