"""Serves whichever clients come, several at once, and judges each transaction when its evidence is in."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fuzzproto.execute.clients.stand import Stand
from fuzzproto.replay.answering import AnsweringScript, Serving
from fuzzproto.replay.beacons import TransactionId
from fuzzproto.replay.link import Timing
from fuzzproto.replay.player import Outcome, Tap
from fuzzproto.replay.requests import Cue
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.model import Side

USUAL_TIMEOUT = 2.0
_PAUSE = 0.02
_STALL = 5.0
_DOZE = 0.05


@dataclass(slots=True, eq=False)
class Transaction:
    address: Any
    output_from: int
    script: AnsweringScript = field(init=False)
    began: float = field(default_factory=time.time)
    transcript: Transcript = field(default_factory=lambda: Transcript(Side.SERVER))
    output_to: int | None = None  # where the next transaction's begins
    deadline: float = 0.0  # for its evidence, once it is over on the wire
    outcome: Outcome | None = None

    @property
    def id(self) -> TransactionId:
        return TransactionId(self.script.key, self.address[1] if isinstance(self.address, tuple) else 0)


# Says which case a transaction gets, given the recorded requests that fit its first; None for a clean one.
Dealer = Callable[[Transaction, Sequence[Cue | None]], Serving | None]


class Reception:
    def __init__(self, stand: Stand) -> None:
        self._stand, self._host = stand, stand.host
        self.timeout = stand.settings.timeout or USUAL_TIMEOUT
        # The next datagram from the same socket belongs to the next transaction, so there is nothing to linger for.
        self.timing = Timing(self.timeout, 0 if stand.endpoint.datagrams else _PAUSE, max(_STALL, self.timeout))
        self.open: list[Transaction] = []

    def attend(self, deal: Dealer) -> None:
        """Waits a moment for something to happen. A transaction that is over gets its outcome, and leaves `open`."""
        host = self._host
        due = min((visit.link.deadline for visit in host.visits), default=float("inf"))
        wait = 0 if host.listener.has_queued else max(0.001, min(_DOZE, due - time.monotonic()))
        host.turn(partial(self._welcome, deal), self.timing, wait)
        now = time.monotonic()
        host.silence([visit for visit in host.visits if visit.link.deadline <= now])
        playing = {visit.script for visit in host.visits}
        for transaction in self.open:
            if transaction.script not in playing:
                transaction.deadline = transaction.deadline or now + self.timeout
                transaction.outcome = self._judge(transaction, now)
        self.open = [transaction for transaction in self.open if not transaction.outcome]

    def _welcome(self, deal: Dealer, address: Any) -> tuple[AnsweringScript, Tap]:
        stand = self._stand
        transaction = Transaction(address, stand.journal.position())
        if self.open and not stand.evidence.pattern_has_id:
            self.open[-1].output_to = self.open[-1].output_to or transaction.output_from

        def choose(cues: Sequence[Cue | None]) -> Serving:
            stand.pace()
            session = cues[0][0] if cues[0] else 0
            return deal(transaction, cues) or Serving(stand.machine, stand.machine.clean_case(session))

        transaction.script = AnsweringScript(stand.machine, choose, stand.chain(0))
        self.open.append(transaction)
        return transaction.script, partial(transaction.transcript.add, transaction.transcript.open())

    def _judge(self, transaction: Transaction, now: float) -> Outcome | None:
        evidence, serving = self._stand.evidence, transaction.script.serving
        if serving is None or serving.outcome is not Outcome.SUCCEEDED or not evidence.is_wanted:
            return serving.outcome if serving else Outcome.CLOSED
        output = self._stand.journal.between(transaction.output_from, transaction.output_to)
        if evidence.lacking([transaction.id], output):
            return Outcome.UNPROVEN if now >= transaction.deadline else None
        return Outcome.UNPROVEN if evidence.check(transaction.id) else Outcome.SUCCEEDED
