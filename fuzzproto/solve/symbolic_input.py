"""The leg that is solved for: which of its bytes may change, and how new values for them become edits."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fuzzproto.mutate.index import MessageFields
from fuzzproto.session.case import Move
from fuzzproto.session.edits import replace
from fuzzproto.session.model import Calculated, Checksum, Kind

_MOST_FREE_BYTES = 2048

Replacements = Mapping[int, bytes]  # for single bytes of the leg, by offset


class SymbolicInput(NamedTuple):
    data: bytes  # as it was sent
    values: dict[int, range]  # where the tokens lie that may change
    computed: set[int]  # bytes that rendering computes from the others, such as a checksum

    @property
    def free(self) -> list[int]:
        return [offset for offsets in self.values.values() for offset in offsets][:_MOST_FREE_BYTES]

    def edited(self, fields: MessageFields, move: Move, replacements: Replacements) -> Move:
        for token, offsets in self.values.items():
            if any(offset in offsets for offset in replacements):
                value = b"".join(replacements.get(offset, self.data[offset : offset + 1]) for offset in offsets)
                move = fields.changed(move, token, replace(value))
        return move


def symbolic_input_of(fields: MessageFields, move: Move, data: bytes, pieces: Sequence[bytes]) -> SymbolicInput:
    """`pieces` are the bytes of each leaf before plugins ran. What plugins changed or added counts as computed."""
    flat, values, computed, start = fields.flat, {}, set(range(len(data))), 0
    leaves, pieces = flat.leaves[: flat.sent], pieces[: flat.sent]
    added = len(data) - sum(map(len, pieces))
    edited = flat.in_order([edit for edit in move.changes if flat.tokens[edit.token].children])
    groups = {flat.spans[edit.token][0]: edit.token for edit in edited}  # their bytes stand in their first leaf
    last = max((at for at, leaf in enumerate(leaves) if leaf.kind is not Kind.DELIMITER), default=-1)
    for at, (leaf, piece) in enumerate(zip(leaves, pieces, strict=True)):
        token = flat.tokens[groups.get(at, leaf.id)]
        found = next(
            (offset for offset in (start, start + added) if offset >= 0 and data.startswith(piece, offset)), None
        )
        start += len(piece)
        if found is not None and not isinstance(token.rule, Checksum | Calculated):
            offsets = range(found, found + len(piece))
            computed.difference_update(offsets)
            if offsets and token.id in fields.sites and not token.rule and at <= last:
                values[token.id] = offsets
    return SymbolicInput(data, values, computed)
