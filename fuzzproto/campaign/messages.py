"""Joins an engine that knows only single messages to a guide, which knows cases."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from fuzzproto.evolve.corpus import Entry
from fuzzproto.evolve.sources.base import Source
from fuzzproto.extend.campaign import Engine
from fuzzproto.extend.registry import fault_of
from fuzzproto.mutate.index import MutationIndex, focus_of, offspring
from fuzzproto.session.case import Case, Focus, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace

_LONGEST = 1 << 16  # bytes of a message that an engine is given


def message_of(case: Case, mutation_index: MutationIndex) -> bytes:
    move = case.moves[focus_of(case).position]
    return mutation_index[move[:2]].flat.render(move.changes)


class Messages(Source):
    """A message is sent as it is, in the place of its parent, or else of the recorded leg that begins most like it."""

    def __init__(self, engine: Engine, name: str, mutation_index: MutationIndex, seed: int) -> None:
        super().__init__(share=1.0)
        self._engine, self._name, self._mutation_index = engine, name, mutation_index
        self._homes: dict[bytes | None, Case] = {}
        for message_site in mutation_index.seeds.message_sites:
            if any(site.token == WHOLE_LEG for site in message_site.sites):  # nothing in it is frozen
                case = message_site.case(name, message_site.with_moves(message_site.move))
                self._offer(case._replace(seed=seed, focus=Focus(message_site.position)))
        self._recorded = [message for message in self._homes if message]

    def admit(self, entry: Entry) -> None:
        if WHOLE_LEG in self._mutation_index[entry.case.moves[focus_of(entry.case).position][:2]].sites:
            self._offer(entry.case)

    def hand(self, most: int) -> list[Case]:
        return list(self._cases(most)) if self._recorded else []

    def _offer(self, case: Case) -> None:
        if 0 < len(message := message_of(case, self._mutation_index)) <= _LONGEST and message not in self._homes:
            self._homes[message] = case
            self._engine.take(message)

    def _cases(self, most: int) -> Iterator[Case]:
        for given in self._engine.give(most):
            match given:
                case (bytes() | bytearray() as message, bytes() | None as parent):
                    message = bytes(message)
                case _:
                    raise fault_of(type(self._engine).give, "it must give pairs: bytes, and their parent or None")
            home = self._homes.get(parent) or self._homes[self._most_like(message)]
            moves, at = home.moves, focus_of(home).position
            message_site = self._mutation_index[moves[at][:2]].message_site
            whole = Edit(
                WHOLE_LEG, replace(message[: message_site.size + self._mutation_index.seeds.room(message_site)])
            )
            changed = (*moves[:at], Move(*moves[at][:2], (whole,)), *moves[at + 1 :])
            yield offspring(home, changed, self._name, Focus(at, WHOLE_LEG))

    def _most_like(self, message: bytes) -> bytes:
        return max(self._recorded, key=lambda recorded: sum(takewhile(bool, map(eq, recorded, message))))
