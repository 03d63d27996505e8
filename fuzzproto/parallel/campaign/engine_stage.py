"""The stage for an engine that knows only single messages, and not cases."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from fuzzproto.extend.campaign import Engine
from fuzzproto.extend.registry import fault_of
from fuzzproto.mutate.index import MutationIndex, child_of, focus_of
from fuzzproto.session.case import Case, Focus, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace
from fuzzproto.stages.base import Stage
from fuzzproto.stages.corpus import CorpusEntry

_LONGEST = 1 << 16  # bytes of a message that an engine is given


def message_of(case: Case, index: MutationIndex) -> bytes:
    move = case.moves[focus_of(case).position]
    return index[move.leg_id].flat.render(move.changes)


class EngineStage(Stage):
    """A message is sent as it is, in the place of its parent, or else of the recorded leg that begins most like it."""

    keeps_share = True

    def __init__(self, engine: Engine, name: str, index: MutationIndex, seed: int) -> None:
        self._engine, self._name, self._index = engine, name, index
        self._parents: dict[bytes | None, Case] = {}
        for message_site in index.seeds.message_sites:
            if any(site.token == WHOLE_LEG for site in message_site.sites):  # nothing in it is frozen
                case = message_site.case(name, message_site.with_moves(message_site.move))
                self._offer(case._replace(seed=seed, focus=Focus(message_site.position)))
        self._recorded = [message for message in self._parents if message]

    def on_new_entry(self, entry: CorpusEntry) -> None:
        if WHOLE_LEG in self._index[entry.case.moves[focus_of(entry.case).position].leg_id].sites:
            self._offer(entry.case)

    def next_cases(self, most: int) -> list[Case]:
        return list(self._cases(most)) if self._recorded else []

    def _offer(self, case: Case) -> None:
        if 0 < len(message := message_of(case, self._index)) <= _LONGEST and message not in self._parents:
            self._parents[message] = case
            self._engine.take(message)

    def _cases(self, most: int) -> Iterator[Case]:
        for given in self._engine.give(most):
            match given:
                case (bytes() | bytearray() as message, bytes() | None as parent):
                    message = bytes(message)
                case _:
                    raise fault_of(type(self._engine).give, "it must give pairs: bytes, and their parent or None")
            known = self._parents.get(parent) or self._parents[self._most_like(message)]
            moves, at = known.moves, focus_of(known).position
            message_site = self._index[moves[at].leg_id].message_site
            whole = Edit(WHOLE_LEG, replace(message[: message_site.size + self._index.seeds.room(message_site)]))
            changed = (*moves[:at], Move(moves[at].session, moves[at].leg, (whole,)), *moves[at + 1 :])
            yield child_of(known, changed, self._name, Focus(at, WHOLE_LEG))

    def _most_like(self, message: bytes) -> bytes:
        return max(self._recorded, key=lambda recorded: sum(takewhile(bool, map(eq, recorded, message))))
