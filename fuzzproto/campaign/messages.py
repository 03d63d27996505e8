"""Joins an engine that knows only single messages to a guide, which knows cases."""

from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from fuzzproto.evolve.corpus import Entry
from fuzzproto.evolve.material import Material, focus_of, offspring
from fuzzproto.evolve.sources.base import Source
from fuzzproto.extend.campaign import Engine
from fuzzproto.extend.registry import fault_of
from fuzzproto.session.case import Case, Focus, Move
from fuzzproto.session.edits import WHOLE_LEG, Edit, replace

_LONGEST = 1 << 16  # bytes of a message that an engine is given


def message_of(case: Case, material: Material) -> bytes:
    move = case.connections[0][focus_of(case).position]
    return material[move[:2]].layout.render(move.changes)


class Messages(Source):
    """A message is sent as it is, in the place of its parent, or else of the recorded leg that begins most like it."""

    def __init__(self, engine: Engine, name: str, material: Material, seed: int) -> None:
        super().__init__(share=1.0)
        self._engine, self._name, self._material = engine, name, material
        self._homes: dict[bytes | None, Case] = {}
        for spot in material.seeds.spots:
            if any(site.token == WHOLE_LEG for site in spot.sites):  # nothing in it is frozen
                case = spot.case(name, spot.with_moves(spot.move))
                self._offer(case._replace(seed=seed, focus=Focus(spot.position)))
        self._recorded = [message for message in self._homes if message]

    def admit(self, entry: Entry) -> None:
        if WHOLE_LEG in self._material[entry.case.connections[0][focus_of(entry.case).position][:2]].sites:
            self._offer(entry.case)

    def hand(self, most: int) -> list[Case]:
        return list(self._cases(most)) if self._recorded else []

    def _offer(self, case: Case) -> None:
        if 0 < len(message := message_of(case, self._material)) <= _LONGEST and message not in self._homes:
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
            moves, at = home.connections[0], focus_of(home).position
            spot = self._material[moves[at][:2]].spot
            whole = Edit(WHOLE_LEG, replace(message[: spot.size + self._material.seeds.room(spot)]))
            changed = (*moves[:at], Move(*moves[at][:2], (whole,)), *moves[at + 1 :])
            yield offspring(home, changed, self._name, Focus(at, WHOLE_LEG))

    def _most_like(self, message: bytes) -> bytes:
        return max(self._recorded, key=lambda recorded: sum(takewhile(bool, map(eq, recorded, message))))
