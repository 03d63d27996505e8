"""A case is data: which legs to send on each connection, with which edits, and how to deliver them."""

import hashlib
import json
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from fuzzproto.session.dump import dump_sessions
from fuzzproto.session.edits import Change, Edit, Repeat, Shift, Splice, replace
from fuzzproto.session.load import load_sessions
from fuzzproto.session.model import Leg, Session, Side, TransportType
from fuzzproto.session.subtree import SubtreeEdit

SOLVER = "solver"  # stands where the name of a heuristic would


class Delivery(StrEnum):
    NORMAL = "normal"  # send, then wait for the reply that the recording has
    MERGED = "merged"  # hold back, and send in one packet with the next move
    UNREAD = "unread"  # send, and go on without waiting
    UNFINISHED = "unfinished"  # send the part before the first cut, and nothing more on this connection


class Move(NamedTuple):
    """Sends one recorded leg. `cuts` are the offsets at which a new packet starts, after a pause."""

    session: int
    leg: int
    edits: tuple[Edit, ...] = ()
    delivery: Delivery = Delivery.NORMAL
    cuts: tuple[int, ...] = ()
    times: int = 1
    omitted: tuple[int, ...] = ()  # tokens that reduction has found to be beside the point

    @property
    def leg_id(self) -> tuple[int, int]:
        return self.session, self.leg

    @property
    def changes(self) -> tuple[Edit, ...]:
        return (*self.edits, *(Edit(token, Repeat(0)) for token in self.omitted)) if self.omitted else self.edits


Moves = tuple[Move, ...]


class Fallible(StrEnum):
    ALLOCATION = "allocation"
    OPEN = "open"
    WRITE = "write"


class Fault(NamedTuple):
    """A call that is made to fail in the target. `ordinal` counts those of its kind during the case, from 1."""

    call: Fallible
    ordinal: int


class Focus(NamedTuple):
    """Where a case was last changed: a move of its first connection, and maybe a token and a byte of that."""

    position: int
    token: int | None = None
    offset: int | None = None


class Case(NamedTuple):
    """Its connections are open at the same time. `session` and `leg` say where it was mutated."""

    connections: tuple[Moves, ...]
    session: int
    leg: int
    heuristic: str  # a label for reports, on which nothing else depends
    number: int = -1  # its number in the run, once it is a suspect
    seed: int | None = None  # for plugins; without one, their values are new each time
    rules: tuple[str, ...] = ()  # of the grammar, that made it
    planned: int | None = None  # its number in the plan, from which it can be made again
    fault: Fault | None = None
    focus: Focus | None = None
    parent: int | None = None  # the key of the kept case that it was made from
    family: str = ""  # the cases of one mutator share credit for discoveries, and are skipped together after failures
    is_required: bool = False  # it is never skipped, since the user or the solver has asked for this very case
    logs_calls: bool = False  # its observation is to list the target's calls

    @property
    def moves(self) -> Moves:
        """Those of its main connection. Any others only keep the target busy meanwhile."""
        return self.connections[0]

    def with_moves(self, moves: Moves) -> "Case":
        return self._replace(connections=(moves, *self.connections[1:]))


def clean_moves(sessions: Sequence[Session], side: Side) -> list[Moves]:
    """For each session, the moves that play it as it was recorded."""
    return [tuple(Move(number, leg) for leg in session.sent_by(side)) for number, session in enumerate(sessions)]


def clean_case(session: int, moves: Moves, heuristic: str = "clean") -> Case:
    return Case((moves,), session, moves[0].leg if moves else 0, heuristic)


def merged(batch: Sequence[Case]) -> Case:
    """One case that does what several did at the same time."""
    connections = tuple(moves for case in batch for moves in case.connections)
    return batch[0]._replace(connections=connections, heuristic="many-connections")


def case_key(case: Case) -> int:
    """The same on every machine, for cases that send the same."""
    spelled = json.dumps([[_move_to_json(move) for move in moves] for moves in case.connections])
    return int.from_bytes(hashlib.sha256(spelled.encode()).digest()[:8]) >> 11  # so JSON's readers keep it exact


def case_to_json(case: Case) -> dict[str, Any]:
    """Sessions and legs count from 1 here, as everywhere that users look."""
    return {
        "number": case.number + 1,
        "session": case.session + 1,
        "leg": case.leg + 1,
        "heuristic": case.heuristic,
        "seed": case.seed,
        "connections": [[_move_to_json(move) for move in moves] for moves in case.connections],
    } | ({"fault": {"call": case.fault.call, "ordinal": case.fault.ordinal}} if case.fault else {})


def case_from_json(stored: dict[str, Any]) -> Case:
    connections = tuple(tuple(map(_move_from_json, moves)) for moves in stored["connections"])
    session, leg = stored["session"] - 1, stored["leg"] - 1
    fault = Fault(Fallible(stored["fault"]["call"]), stored["fault"]["ordinal"]) if "fault" in stored else None
    return Case(connections, session, leg, stored["heuristic"], stored["number"] - 1, stored["seed"], fault=fault)


def _move_to_json(move: Move) -> dict[str, Any]:
    return {
        "session": move.session + 1,
        "leg": move.leg + 1,
        "edits": _edits_to_json(move.edits),
        "delivery": move.delivery.value,
        "cuts": list(move.cuts),
        "times": move.times,
        "omitted": list(move.omitted),
    }


def _move_from_json(stored: dict[str, Any]) -> Move:
    edits = _edits_from_json(stored["edits"])
    delivery, cuts, omitted = Delivery(stored["delivery"]), tuple(stored["cuts"]), tuple(stored["omitted"])
    return Move(stored["session"] - 1, stored["leg"] - 1, edits, delivery, cuts, stored["times"], omitted)


def _edits_to_json(edits: Sequence[Edit]) -> list[dict[str, Any]]:
    return [{"token": token, **_change_to_json(change)} for token, change in edits]


def _edits_from_json(stored: Sequence[dict[str, Any]]) -> tuple[Edit, ...]:
    return tuple(Edit(edit["token"], _change_from_json(edit)) for edit in stored)


def _change_to_json(change: Change) -> dict[str, Any]:
    match change:
        case SubtreeEdit(tree=tree, mutations=mutations, trims=trims):
            derivation = dump_sessions([Session(TransportType.TCP, (Leg(Side.CLIENT, (tree,)),))])
            inner = {"derivation": derivation, "mutations": _edits_to_json(mutations), "trims": _edits_to_json(trims)}
            return _change_to_json(replace(change.pattern)) | inner
        case Splice(pattern, size, start, end):
            return {"splice": pattern.hex(), "size": size, "start": start, "end": end}
        case Repeat(times):
            return {"repeat": times}
        case Shift(delta):
            return {"shift": delta}


def _change_from_json(stored: dict[str, Any]) -> Change:
    if "derivation" in stored:
        (tree,) = load_sessions(stored["derivation"].encode(), "a stored derivation")[0].legs[0].tokens
        return SubtreeEdit.of(tree, _edits_from_json(stored["mutations"]), _edits_from_json(stored["trims"]))
    if "splice" in stored:
        return Splice(bytes.fromhex(stored["splice"]), stored["size"], stored["start"], stored["end"])
    return Repeat(stored["repeat"]) if "repeat" in stored else Shift(stored["shift"])
