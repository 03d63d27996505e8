"""The answering machine: a script that gives each live request the recorded answer that fits it.

A case is cut into turns, each of which waits for one request, on whichever connection that comes. Any other request
gets its answer unchanged.
"""

from collections.abc import Callable, Iterator, Sequence
from ipaddress import IPv4Interface
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.extend.model import Model
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.player import GREETING, Exchange, Outcome, Step
from fuzzproto.replay.recording import Recording, Sender
from fuzzproto.replay.requests import Cue, Requests
from fuzzproto.session.case import Case, Delivery, Move, Moves

_MOST_EXTRA_REQUESTS = 16  # on one connection, beyond as many as were recorded


class Turn(NamedTuple):
    cue: Cue | None  # None for a greeting
    moves: Moves
    is_mutated: bool


class Machine:
    def __init__(self, recording: Recording, model: Model | None, own: IPv4Interface) -> None:
        self.recording, self.model, self.own = recording, model, own
        self.requests = Requests(recording, model)
        self.unasked: set[Cue] = set()  # recorded requests that this client does not make
        self._cues: dict[tuple[int, int], Cue] = {
            move[:2]: cue for cue, request in self.requests.by_cue.items() for move in request.answer[:1]
        }

    def clean_case(self, session: int) -> Case:
        moves = self.recording.clean[session]
        return Case((moves,), session, moves[0].leg if moves else 0, "clean")

    def turns(self, case: Case) -> list[Turn]:
        """An answer waits for its own request; or, if it is out of order, for what followed the one before it."""
        by_cue, moves = self.requests.by_cue, case.moves
        clean = self.recording.clean[case.session]
        in_order = set(pairwise([(case.session, GREETING), *(move[:2] for move in clean)]))
        parts: list[tuple[Cue | None, list[Move]]] = []
        before: Move = Move(case.session, GREETING)
        for move in moves:
            own = self._cues.get(move[:2]) if (before[:2], move[:2]) in in_order else None
            cue = own or (before[:2] if before[:2] in by_cue and before[:2] not in self.unasked else None)
            if not parts or (cue and before.delivery is Delivery.NORMAL):
                parts.append((cue, []))
            parts[-1][1].append(before := move)
        if before[:2] in by_cue and before[:2] not in self.unasked and before.delivery is Delivery.NORMAL:
            is_last = not by_cue[before[:2]].answer
            parts += [(before[:2], [])] * (is_last or not moves)
        return [Turn(cue, tuple(own), tuple(own) != self.usual(cue, case.session)) for cue, own in parts]

    def usual(self, cue: Cue | None, session: int) -> Moves:
        return self.requests.by_cue[cue].answer if cue else self.requests.greeting(session)


class Serving:
    """How far one case has come."""

    def __init__(self, machine: Machine, case: Case) -> None:
        self.case, self.pending = case, machine.turns(case)
        self.is_delivered, self.connections = False, 0
        self._deviation: Outcome | None = None

    @property
    def outcome(self) -> Outcome:
        """On the wire. A client need not ask for more than it usually does."""
        return self._deviation or (Outcome.CLOSED if self.pending else Outcome.SUCCEEDED)

    @property
    def is_over(self) -> bool:
        return not self.pending or self._deviation is not None

    def opens_with(self, cues: Sequence[Cue | None]) -> bool:
        return not self.pending or self.pending[0].cue in cues

    def take(self, cues: Sequence[Cue | None]) -> Turn | None:
        turn = next((turn for turn in self.pending if turn.cue in cues), None)
        if turn:
            self.pending.remove(turn)
            self.is_delivered = self.is_delivered or turn.is_mutated
            if turn.moves and turn.moves[-1].delivery is Delivery.UNFINISHED:
                self.deviate(Outcome.UNANSWERED)
        elif self.pending and self.is_delivered:
            self.deviate(Outcome.REJECTED)
        return turn

    def deviate(self, outcome: Outcome) -> None:
        self._deviation = self._deviation or outcome


class _AnyRequest:
    """Stands where the player expects a reply, and keeps what came."""

    example, timeout = b"", 0.0

    def __init__(self, requests: Requests) -> None:
        self._requests, self.data = requests, b""

    def end(self, data: bytes, packets: int) -> int | None:
        return self._requests.end(data, packets)

    def resembles(self, data: bytes, request: bytes = b"") -> bool:
        self.data = data[: self.end(data, 1)]
        return True


# Is told which recorded requests fit a connection's first one, and says which case to serve on it.
Chooser = Callable[[Sequence[Cue | None]], Serving]


class AnsweringScript:
    keeps_surplus = True

    def __init__(self, machine: Machine, choose: Chooser, chain: PluginPipeline | None = None) -> None:
        self._machine, self._choose = machine, choose
        self.chain, self.datagrams = chain, machine.recording.datagrams
        self._sender = Sender(machine.recording, chain)
        self._messages: list[bytes] = []
        self._steps = self._converse()
        self.serving: Serving | None = None
        self.exchanges: list[Exchange] = []  # each request, as the reply to what we sent before it
        self.fell_silent = False  # set by whoever plays it, before the wait ends

    @property
    def has_begun(self) -> bool:
        return bool(self._messages)

    @property
    def is_understood(self) -> bool:
        model = self._machine.model
        is_judge = model and type(model).recognises is not Model.recognises
        return any(map(model.recognises, self._messages[:1])) if model and is_judge else True

    @property
    def key(self) -> bytes | None:
        return self._machine.model.key(self._messages[0]) if self._machine.model and self._messages else None

    def next_step(self) -> Step | None:
        return next(self._steps, None)

    def heard(self, reply: object, data: bytes, packet_ends: Sequence[int]) -> None:
        pass

    def _converse(self) -> Iterator[Step]:
        requests = self._machine.requests
        is_planned = False  # whether the case is being played on this connection
        moves: Moves = ()
        if not requests.client_speaks_first:
            self.serving = self._begin([None])
            turn = self.serving.take([None])
            is_planned, moves = bool(turn), turn.moves if turn else requests.greeting(self.serving.case.session)
        for _ in range(len(requests.by_cue) + _MOST_EXTRA_REQUESTS):
            yield from self._send(moves)
            if moves and moves[-1].delivery is Delivery.UNFINISHED:
                return
            is_owed = not self.serving or (is_planned and bool(self.serving.pending))
            wait = _AnyRequest(requests)
            yield Step(moves[-1].leg if moves else GREETING, None, wait, pause=not is_owed)
            if wait.data:
                session, leg = moves[-1][:2] if moves else (0, GREETING)
                sent = self._messages[-1] if moves and self._messages else b""
                self.exchanges.append(Exchange(leg, sent, wait.data, 1, Outcome.SUCCEEDED, None, session))
                turn, moves = self._answer(wait.data)
                is_planned = is_planned or bool(turn)
            elif is_owed and self.serving and self.serving.pending and self.fell_silent:
                self.serving.deviate(Outcome.UNANSWERED)
                if not self.serving.is_delivered:
                    return
                moves = self.serving.pending.pop(0).moves  # the client may be waiting for more of the mutated leg
            else:
                return
            self.fell_silent = False

    def _begin(self, cues: Sequence[Cue | None]) -> Serving:
        serving = self._choose(cues)
        if self.chain and serving.case.seed is not None:
            self.chain.reseed(f"{serving.case.seed} {serving.connections}")
        serving.connections += 1
        return serving

    def _answer(self, request: bytes) -> tuple[Turn | None, Moves]:
        machine, kind = self._machine, ""
        self._messages.append(request)
        if machine.model:
            kind, self._sender.values = machine.model.answer(self._messages, machine.own)
        if not (cues := machine.requests.fitting(request, kind)):
            return None, ()
        serving = self.serving = self.serving or self._begin(cues)
        turn = serving.take(cues)
        answerable = (cue for cue in cues if machine.requests.by_cue[cue].answer)
        cue = (turn and turn.cue) or next(answerable, cues[0])
        recorded = machine.requests.by_cue[cue]
        self._sender.echoed.update(recorded.reply.echoed(request, [len(request)]))
        return turn, turn.moves if turn else recorded.answer

    def _send(self, moves: Moves) -> Iterator[Step]:
        for step in self._sender.steps(moves):
            if step.data is not None:
                self._messages.append(step.data)
                yield step._replace(reply=None)
