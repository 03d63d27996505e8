"""A reply repeats a value, and goes on for as long as the message claimed that value to be."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import Exchange
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move, Moves
from fuzzproto.session.edits import Edit, Shift
from fuzzproto.session.model import Kind, Length, Token
from fuzzproto.session.render import FlatMessage
from fuzzproto.session.text import quoted

_SHORTEST_VALUE = 3
_EXCESSES = (100, 200, 1000, 4000, 16000, 60000, 24)  # by which the probes raise a length
_LEAST_FOREIGN = 8  # bytes
_FRAMING = 0.1  # by so much the reply's growth may differ from the claim's, for the headers of further records
_LATER_REPLIES = 4  # in which a value may come back
_PIECE = re.compile(rb".{2,8}", re.DOTALL)


class _EchoedLength(NamedTuple):
    """A length in a message, of a value that the reply to this or a later leg repeats."""

    token: Token
    value: bytes
    reply_leg: int
    usual_reply: bytes


class OverReads:
    def __init__(self, recording: Recording) -> None:
        self._lengths = {
            (*move.leg_id, length.token.id): length
            for moves in recording.clean
            for move in moves
            for length in _echoed_lengths(recording, move)
        }

    def probes(self, index: MutationIndex) -> Iterator[Sequence[Case]]:
        for excess in _EXCESSES:
            for (session, leg, token), length in self._lengths.items():
                if token in index[session, leg].sites and _excess(length.token, Edit(token, Shift(excess))) > 0:
                    yield [index.seeds.by_leg[session, leg].edited("disclosure", Edit(token, Shift(excess)))]

    def judge(self, case: Case, exchanges: Sequence[Exchange]) -> Failure | None:
        """Only if the length is the case's one change, since any other could explain a longer reply."""
        edits = [(move, edit) for move in case.moves for edit in move.edits] if self._lengths else []
        if len(edits) != 1:
            return None
        ((move, edit),) = edits
        length = self._lengths.get((move.session, move.leg, edit.token))
        if not length or (excess := _excess(length.token, edit)) < _LEAST_FOREIGN:
            return None
        return _over_read(length, excess, exchanges) if _is_in_order(case.moves) else None


def _is_in_order(moves: Moves) -> bool:
    """With a leg repeated or moved, the long reply may answer another message, or come before the length was sent."""
    legs = [move.leg_id for move in moves]
    return legs == sorted(set(legs)) and all(move.times == 1 for move in moves)


def _over_read(length: _EchoedLength, excess: int, exchanges: Sequence[Exchange]) -> Failure | None:
    reply = next((each.received for each in exchanges if each.leg == length.reply_leg), b"")
    growth = len(reply) - len(length.usual_reply)
    _, value, rest = reply.partition(length.value)
    if not value or abs(growth - excess) > _FRAMING * excess + 2:
        return None
    known = b"".join([length.usual_reply, *(each.sent for each in exchanges)])
    foreign = _foreign_pieces(rest[:excess].replace(value, b""), known)
    if sum(map(len, foreign)) < _LEAST_FOREIGN:
        return None
    shown = rest[rest.find(foreign[0]) :]
    evidence = (
        f"the length claims {excess:,} bytes more than were sent, and the reply has {growth:,} more than usual, "
        f"among them {quoted(shown[:48], 48)}"
    )
    sign = f"{re.escape(value.decode('latin-1'))}.{{{len(rest)}}}"
    what = "the reply grows with a claimed length"
    return Failure(FailureKind.DISCLOSURE, what, evidence=evidence, reply_sign=sign, needs_control=True)


def _foreign_pieces(surplus: bytes, known: bytes) -> list[bytes]:
    """Padding is one byte many times, and a server may also have read on into our next messages."""
    filler = bytes(byte for byte, _ in Counter(surplus).most_common(1))
    pieces = (piece for run in surplus.split(filler or None) for piece in _PIECE.findall(run))
    return [piece for piece in pieces if piece not in known]


def _excess(token: Token, edit: Edit) -> int:
    """In bytes. Zero unless the token still holds just a number."""
    assert token.codec
    changed = edit.change.apply(token.data, token.codec)
    claimed, true = token.codec.decode(changed), token.codec.decode(token.data)
    unit = max(1, token.rule.unit) if isinstance(token.rule, Length) else 1
    return (claimed[0] - true[0]) * unit if claimed and true and claimed[1] == len(changed) else 0


def _echoed_lengths(recording: Recording, move: Move) -> Iterator[_EchoedLength]:
    flat, replies = recording.flat_legs[move.session][move.leg], recording.replies[move.session]
    later = [leg for leg in replies if leg >= move.leg][:_LATER_REPLIES]
    for at, token in enumerate(flat.leaves):
        values = [value for value in _measured_by(flat, at) if len(value) >= _SHORTEST_VALUE]
        echoed = ((value, leg) for leg in later for value in values if value in replies[leg].example)
        if found := next(echoed, None):
            value, leg = found
            yield _EchoedLength(token, value, leg, replies[leg].example)


def _measured_by(flat: FlatMessage, at: int) -> list[bytes]:
    """All that the token counts, and the end of that. A length that the target never checks may be a plain number."""
    token = flat.leaves[at]
    if isinstance(token.rule, Length):
        (start, _), (_, end) = flat.spans[token.rule.first], flat.spans[token.rule.last]
        return [b"".join(flat.pieces[start:end]), flat.pieces[end - 1]]
    if token.kind is not Kind.NUMBER or not token.codec or not (decoded := token.codec.decode(token.data)):
        return []
    size, is_delimited = decoded[0], at + 1 < len(flat.leaves) and flat.leaves[at + 1].kind is Kind.DELIMITER
    start = flat.offsets[at + 2 if is_delimited else at + 1]
    return [flat.expanded[start : start + size]] if start + size <= len(flat.expanded) else []
