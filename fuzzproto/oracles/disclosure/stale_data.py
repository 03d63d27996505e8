"""A marker that was sent on one connection comes back on another, from a buffer that was not cleared.

Data that was stored mostly comes back with its start. What is left in a buffer has lost its start to the
next message. So a marker is a row of numbered cells, and counts only when it comes without the first.
"""

import re
from collections.abc import Iterator, Sequence
from string import ascii_lowercase

from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.mutate.sites import FieldSite, MessageSite
from fuzzproto.mutate.whole_values import probe, whole_values
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import Exchange
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move, clean_case
from fuzzproto.session.edits import WHOLE_LEG, Edit, Splice, replace, truncate
from fuzzproto.session.text import quoted

_LABEL = "disclosure"
_LETTERS = ascii_lowercase.encode()
_CELL = re.compile(rb"zq([a-z]{2})([a-z])j")  # with the id of the leg that carried it, and its own position
_FIRST_CELL = b"a"
_NO_LEG = b"zz"  # the id of a marker that was sent in the place of a whole message
_CELLS = (5, 40)  # a server may refuse the longer marker
_VALUES_OF_A_MESSAGE = 4  # the longest
_WORDS = (b"zqone", b"zqtwo")  # of one size, so that in a buffer the second leaves nothing of the first
_TAIL = 8  # bytes at the end of a value, by which it is known in a reply


def legs_that_share(index: MutationIndex, recording: Recording) -> Steps[set[tuple[int, int]]]:
    """Those whose reply shows an earlier value beside the new one. Such a history may be cut off at its start too."""
    sharing = set()
    for message in index.seeds.message_sites:
        session, leg = message.move.leg_id
        usual = recording.replies[session].get(leg)
        repeated = (site for site in _values(index, message) if usual and site.info.data[-_TAIL:] in usual.example)
        for case in (case for site in repeated for case in _with_both_words(message, site)):
            if not (observation := (yield case)) or _shows_both_words(observation):
                sharing.add((session, leg))
    return sharing


def _with_both_words(message: MessageSite, site: FieldSite) -> Iterator[Case]:
    """On one connection and on two, since a server may take only one connection, or one message on each."""
    first, second = (message.move._replace(edits=(Edit(site.token, replace(word)),)) for word in _WORDS)
    case = message.case(_LABEL, message.with_moves(first, second))._replace(is_required=True)
    yield case
    yield case._replace(connections=(message.with_moves(first), message.with_moves(second)))


def _shows_both_words(observation: Observation) -> bool:
    replies = (*(exchange.received for exchange in observation.exchanges), *observation.other_replies)
    return any(all(word in reply for word in _WORDS) for reply in replies)


def probes(index: MutationIndex) -> Iterator[Sequence[Case]]:
    """The marker, and then a connection whose messages are too short to overwrite all of it."""
    for message in index.seeds.message_sites:
        fields = index[message.move.leg_id]
        for site in _values(index, message):
            short = message.edited(_LABEL, Edit(site.token, truncate(1)))
            for cells in _CELLS:
                if marked := probe(_LABEL, message, site, replace(_marker(_id_of(*message.move.leg_id), cells))):
                    yield [*marked, short]
        if WHOLE_LEG in fields.sites:
            yield from _after_nonsense(message, fields.flat.recorded)


def _values(index: MutationIndex, message: MessageSite) -> list[FieldSite]:
    fields = index[message.move.leg_id]
    values = (site for site in whole_values(fields) if not site.info.codec and len(site.info.data) > 1)
    plain = [site for site in values if not fields.flat.tokens[site.token].rule]
    return sorted(plain, key=lambda site: -len(site.info.data))[:_VALUES_OF_A_MESSAGE]


def _after_nonsense(message: MessageSite, recorded: bytes) -> Iterator[Sequence[Case]]:
    """A marker that is no command stores nothing. The message then comes whole, or cut short."""
    ending = recorded[len(recorded.rstrip(b"\r\n")) :]
    nonsense = message.move._replace(edits=(Edit(WHOLE_LEG, replace(_marker(_NO_LEG, max(_CELLS)) + ending)),))
    marked = message.case(_LABEL, (nonsense,))
    yield [marked, clean_case(message.move.session, message.with_moves(message.move), "control")]
    if not ending:
        yield [marked, message.edited(_LABEL, Edit(WHOLE_LEG, truncate(len(recorded) // 2 + 1)))]


def judge(case: Case, exchange: Exchange) -> Failure | None:
    """Another message may rightly read a part of a stored value. So only the one that carried the marker counts."""
    ids = (_NO_LEG, _id_of(exchange.session, exchange.leg))
    cells = [cell for cell in _CELL.finditer(exchange.received) if cell[1] in ids]
    if not cells or any(cell[2] == _FIRST_CELL for cell in cells):
        return None
    if not all(_only_cuts(move) for moves in case.connections for move in moves):
        return None
    evidence = f"{quoted(exchange.received[cells[0].start() : cells[-1].end()])} was sent only on an earlier connection"
    what, sign = "a reply holds another client's bytes", cells[0][0].decode()
    return Failure(FailureKind.DISCLOSURE, what, self_evident=True, evidence=evidence, reply_sign=sign)


def _only_cuts(move: Move) -> bool:
    return all(isinstance(change, Splice) and not change.size and change.end is None for _, change in move.edits)


def _marker(leg_id: bytes, cells: int) -> bytes:
    positions = [*_FIRST_CELL, *(_LETTERS[1:] * cells)[: cells - 1]]
    return b"".join(b"zq%s%cj" % (leg_id, position) for position in positions)


def _id_of(session: int, leg: int) -> bytes:
    high, low = divmod(61 * session + leg, len(_LETTERS))
    return bytes([_LETTERS[high % (len(_LETTERS) - 1)], _LETTERS[low]])
