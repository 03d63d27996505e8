"""The answering machine: a script that gives each live request the recorded answer that fits it.

A case is cut into answers, each of which waits for one request, on whichever connection that comes. Any other request
gets its answer unchanged.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from ipaddress import IPv4Interface
from itertools import pairwise
from typing import NamedTuple

from fuzzproto.extend.model import Model
from fuzzproto.extend.pipeline import PluginPipeline
from fuzzproto.replay.player import GREETING, Exchange, Outcome, Step
from fuzzproto.replay.recording import MoveRenderer, Recording, RenderListener, plugin_seed
from fuzzproto.replay.reply import Reply
from fuzzproto.replay.requests import RecordedRequests, RequestKey
from fuzzproto.session.case import Case, Delivery, Move, Moves, clean_case

_MOST_EXTRA_REQUESTS = 16  # on one connection, beyond as many as were recorded


class PlannedAnswer(NamedTuple):
    """A part of a case, which waits for one request."""

    key: RequestKey | None  # None for a greeting
    moves: Moves
    is_mutated: bool


class Responder:
    def __init__(
        self, recording: Recording, model: Model | None, own: IPv4Interface, unasked: Set[RequestKey] = frozenset()
    ) -> None:
        """`unasked` are the recorded requests that this client does not make."""
        self.recording, self.model, self.own = recording, model, own
        self.requests = RecordedRequests(recording, model)
        self._asked = self.requests.by_key.keys() - unasked
        self._answered_by = {
            request.answer[0].leg_id: key for key, request in self.requests.by_key.items() if request.answer
        }

    def clean_case(self, session: int) -> Case:
        return clean_case(session, self.recording.clean[session])

    def planned_answers(self, case: Case) -> list[PlannedAnswer]:
        """An answer waits for its own request; or, if it is out of order, for what followed the one before it."""
        clean = self.recording.clean[case.session]
        in_order = set(pairwise([(case.session, GREETING), *(move.leg_id for move in clean)]))
        parts: list[tuple[RequestKey | None, list[Move]]] = []
        before = Move(case.session, GREETING)
        for move in case.moves:
            key = self._answered_by.get(move.leg_id) if (before.leg_id, move.leg_id) in in_order else None
            key = key or (before.leg_id if before.leg_id in self._asked else None)
            if not parts or (key and before.delivery is Delivery.NORMAL):
                parts.append((key, []))
            _, moves = parts[-1]
            moves.append(move)
            before = move
        has_last_request = before.leg_id in self._asked and before.delivery is Delivery.NORMAL
        if has_last_request and not (case.moves and self.requests.by_key[before.leg_id].answer):
            parts.append((before.leg_id, []))
        return [PlannedAnswer(key, tuple(own), tuple(own) != self.usual(key, case.session)) for key, own in parts]

    def usual(self, key: RequestKey | None, session: int) -> Moves:
        return self.requests.by_key[key].answer if key else self.requests.greeting(session)


class CaseProgress:
    """How far one case has come."""

    def __init__(self, responder: Responder, case: Case) -> None:
        self.case, self.pending = case, responder.planned_answers(case)
        self.is_delivered, self.connections = False, 0
        self._deviation: Outcome | None = None

    @property
    def outcome(self) -> Outcome:
        """On the wire. A client need not ask for more than it usually does."""
        return self._deviation or (Outcome.CLOSED if self.pending else Outcome.SUCCEEDED)

    @property
    def is_over(self) -> bool:
        return not self.pending or self._deviation is not None

    @property
    def is_before_mutation(self) -> bool:
        return not self.is_delivered and any(answer.is_mutated for answer in self.pending)

    def opens_with(self, keys: Sequence[RequestKey | None]) -> bool:
        return not self.pending or self.pending[0].key in keys

    def take(self, keys: Sequence[RequestKey | None]) -> PlannedAnswer | None:
        answer = next((answer for answer in self.pending if answer.key in keys), None)
        if answer:
            self.pending.remove(answer)
            self.is_delivered = self.is_delivered or answer.is_mutated
            if answer.moves and answer.moves[-1].delivery is Delivery.UNFINISHED:
                self.deviate(Outcome.UNANSWERED)
        elif self.pending and self.is_delivered:
            self.deviate(Outcome.REJECTED)
        return answer

    def deviate(self, outcome: Outcome) -> None:
        self._deviation = self._deviation or outcome


class _AnyRequest:
    """Stands where the player expects a reply, and keeps what came."""

    example, timeout, is_delayed, channel, messages = b"", 0.0, False, 0, ()

    def __init__(self, requests: RecordedRequests, is_delimited: bool) -> None:
        """If it `is_delimited`, a plugin says where a request ends."""
        self._requests, self._is_delimited, self.data = requests, is_delimited, b""

    def end(self, data: bytes, packets: int) -> int | None:
        return self._requests.end(data, packets)

    def resembles(self, data: bytes, request: bytes = b"") -> bool:
        self.data = data if self._is_delimited else data[: self.end(data, 1)]
        return True


class _Upload:
    """Stands where the client sends on a further channel. It lasts until the client closes that."""

    example, timeout, is_delayed, messages = b"", 0.0, False, ()

    def __init__(self, recorded: Reply) -> None:
        self.channel, self._packets, self.data = recorded.channel, recorded.packets, b""

    def end(self, data: bytes, packets: int) -> int | None:
        return len(data) if 0 < self._packets <= packets else None

    def resembles(self, data: bytes, request: bytes = b"") -> bool:
        self.data = data
        return True


# Is told which recorded requests fit a connection's first one, and says which case to serve on it.
CaseChooser = Callable[[Sequence[RequestKey | None]], CaseProgress]


class AnsweringScript:
    keeps_surplus = True

    def __init__(
        self,
        responder: Responder,
        choose: CaseChooser,
        pipeline: PluginPipeline | None = None,
        on_render: RenderListener | None = None,
    ) -> None:
        self._responder, self._choose = responder, choose
        self.pipeline, self.datagrams = pipeline, responder.recording.datagrams
        self.renderer = MoveRenderer(responder.recording, pipeline, on_render)
        self._messages: list[bytes] = []
        self._steps = self._converse()
        self.progress: CaseProgress | None = None
        self.exchanges: list[Exchange] = []  # each request, as the reply to what we sent before it
        self._has_fallen_silent = False

    @property
    def has_begun(self) -> bool:
        return bool(self._messages)

    @property
    def is_understood(self) -> bool:
        model = self._responder.model
        is_judge = model and type(model).recognises is not Model.recognises
        return any(map(model.recognises, self._messages[:1])) if model and is_judge else True

    @property
    def transaction_key(self) -> bytes | None:
        return self._responder.model.key(self._messages[0]) if self._responder.model and self._messages else None

    def note_silence(self) -> None:
        self._has_fallen_silent = True

    def next_step(self) -> Step | None:
        return next(self._steps, None)

    def heard(self, reply: object, data: bytes, packet_ends: Sequence[int]) -> None:
        pass

    def _converse(self) -> Iterator[Step]:
        requests = self._responder.requests
        is_planned = False  # whether the case is being played on this connection
        moves: Moves = ()
        if not requests.client_speaks_first:
            self.progress = self._begin([None])
            answer = self.progress.take([None])
            is_planned, moves = bool(answer), answer.moves if answer else requests.greeting(self.progress.case.session)
        for _ in range(len(requests.by_key) + _MOST_EXTRA_REQUESTS):
            yield from self._send(moves)
            if moves and moves[-1].delivery is Delivery.UNFINISHED:
                return
            if moves and (recorded := requests.by_key.get(moves[-1].leg_id)) and recorded.reply.channel:
                upload, key = _Upload(recorded.reply), moves[-1].leg_id
                yield Step(moves[-1].leg, None, upload, session=moves[-1].session)
                _, moves = self._answer_as([key], upload.data)
                self._has_fallen_silent = False
                continue
            is_owed = not self.progress or (is_planned and bool(self.progress.pending))
            wait = _AnyRequest(requests, bool(self.pipeline and self.pipeline.delimiter))
            yield Step(moves[-1].leg if moves else GREETING, None, wait, pause=not is_owed)
            if wait.data:
                session, leg = moves[-1].leg_id if moves else (0, GREETING)
                sent = self._messages[-1] if moves and self._messages else b""
                self.exchanges.append(Exchange(leg, sent, wait.data, 1, Outcome.SUCCEEDED, None, session))
                answer, moves = self._answer(wait.data)
                is_planned = is_planned or bool(answer)
            elif is_owed and self.progress and self.progress.pending and self._has_fallen_silent:
                self.progress.deviate(Outcome.UNANSWERED)
                if not self.progress.is_delivered:
                    return
                moves = self.progress.pending.pop(0).moves  # the client may be waiting for more of the mutated leg
            else:
                return
            self._has_fallen_silent = False

    def _begin(self, keys: Sequence[RequestKey | None]) -> CaseProgress:
        progress = self._choose(keys)
        if self.pipeline and (seed := plugin_seed(progress.case.seed, progress.connections)):
            self.pipeline.reseed(seed)
        progress.connections += 1
        return progress

    def _answer(self, request: bytes) -> tuple[PlannedAnswer | None, Moves]:
        responder, kind = self._responder, ""
        self._messages.append(request)
        if responder.model:
            kind, self.renderer.values = responder.model.answer(self._messages, responder.own)
        if not (keys := responder.requests.fitting(request, kind)):
            return None, ()
        return self._answer_as(keys, request)

    def _answer_as(self, keys: Sequence[RequestKey], request: bytes) -> tuple[PlannedAnswer | None, Moves]:
        responder = self._responder
        progress = self.progress = self.progress or self._begin(keys)
        answer = progress.take(keys)
        answerable = (key for key in keys if responder.requests.by_key[key].answer)
        key = (answer and answer.key) or next(answerable, keys[0])
        recorded = responder.requests.by_key[key]
        self.renderer.learn(recorded.reply, request, [len(request)])
        return answer, answer.moves if answer else recorded.answer

    def _send(self, moves: Moves) -> Iterator[Step]:
        for step in self.renderer.steps(moves):
            if step.data is not None:
                self._messages.append(step.data)
                yield step._replace(reply=None)
