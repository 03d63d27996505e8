"""Serves whichever clients come, several at once, and gives each transaction its outcome when its evidence is in."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.replay.answering import AnsweringScript, CaseProgress, Responder
from fuzzproto.replay.beacons import TransactionId
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.requests import RequestKey
from fuzzproto.replay.transcript import TranscriptWriter
from fuzzproto.session.model import Side
from fuzzproto.transport.base import PeerAddress
from fuzzproto.transport.player_connection import Timing

_LONGEST_WAIT = 0.05


@dataclass(slots=True, eq=False)
class LiveTransaction:
    peer: PeerAddress
    output_from: int
    script: AnsweringScript = field(init=False)
    began: float = field(default_factory=time.time)
    writer: TranscriptWriter = field(default_factory=lambda: TranscriptWriter(Side.SERVER))
    output_to: int | None = None  # where the next transaction's begins
    deadline: float = 0.0  # for its evidence, once it is over on the wire
    outcome: Outcome | None = None

    @property
    def id(self) -> TransactionId:
        return TransactionId(self.script.transaction_key, self.peer[1] if isinstance(self.peer, tuple) else 0)


# Says which case a transaction gets, given the recorded requests that fit its first; None for a clean one.
AssignCase = Callable[[LiveTransaction, Sequence[RequestKey | None]], CaseProgress | None]


class TransactionTracker:
    def __init__(self, context: ClientContext, responder: Responder, timing: Timing) -> None:
        self._context, self._responder, self._timing = context, responder, timing
        self.open: list[LiveTransaction] = []

    def serve(self, assign: AssignCase) -> None:
        """Waits a moment for something to happen. A transaction that is over gets its outcome, and leaves `open`."""
        context = self._context
        due = min((connection.deadline for connection in context.connections), default=float("inf"))
        context.answer(
            partial(self._welcome, assign), self._timing, max(0.001, min(_LONGEST_WAIT, due - time.monotonic()))
        )
        now = time.monotonic()
        context.silence([connection for connection in context.connections if connection.deadline <= now])
        playing = {connection.player.script for connection in context.connections}
        for transaction in self.open:
            if transaction.script not in playing:
                transaction.deadline = transaction.deadline or now + self._timing.reply
                transaction.outcome = self._outcome(transaction, now)
        self.open = [transaction for transaction in self.open if not transaction.outcome]

    def _welcome(self, assign: AssignCase, peer: PeerAddress) -> tuple[AnsweringScript, TranscriptWriter]:
        context, responder = self._context, self._responder
        transaction = LiveTransaction(peer, context.output.position())
        if self.open and not context.evidence.pattern_has_id:
            self.open[-1].output_to = self.open[-1].output_to or transaction.output_from

        def choose(keys: Sequence[RequestKey | None]) -> CaseProgress:
            context.pace()
            session, _ = keys[0] or (0, None)
            return assign(transaction, keys) or CaseProgress(responder, responder.clean_case(session))

        transaction.script = AnsweringScript(responder, choose, context.new_pipeline(0))
        self.open.append(transaction)
        return transaction.script, transaction.writer

    def _outcome(self, transaction: LiveTransaction, now: float) -> Outcome | None:
        """None while its evidence may still come."""
        evidence, progress = self._context.evidence, transaction.script.progress
        if progress is None or progress.outcome is not Outcome.SUCCEEDED or not evidence.is_wanted:
            return progress.outcome if progress else Outcome.CLOSED
        output = self._context.output.between(transaction.output_from, transaction.output_to)
        if evidence.lacking([transaction.id], output):
            return Outcome.UNPROVEN if now >= transaction.deadline else None
        return Outcome.UNPROVEN if evidence.check(transaction.id) else Outcome.SUCCEEDED
