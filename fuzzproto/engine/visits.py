"""The loop for clients that come by themselves: each transaction gets the next case that fits its request."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from fuzzproto.engine.loop import Loop
from fuzzproto.execute.clients.reception import Transaction
from fuzzproto.execute.clients.regulars import QUIET, Regular, Regulars
from fuzzproto.execute.clients.visitors import VisitorExecutor
from fuzzproto.execute.rig import LONGEST_OUTAGE
from fuzzproto.replay.answering import Serving
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.requests import Cue
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

_MOST_SKIPPED = 1000  # for one transaction
_LAST_TIMEOUTS = 15  # that a client has to be away, when the run ends


class VisitLoop(Loop):
    _executor: VisitorExecutor

    def _set_up(self) -> None:
        self._stand, self._reception = self._executor.harness, self._executor.reception
        self._dealt: deque[tuple[Case, Transaction | None]] = deque()  # in order; None for a skipped one
        self._in_play = 0
        self._regulars = Regulars()
        self._whose: dict[Transaction, Regular] = {}
        self._missed: dict[Regular, tuple[int, float]] = {}  # each one's unconfirmed finding, and its last visit
        self._openings = {cue for cue in self._stand.machine.requests.by_cue if cue[1] < 0}

    def _play_next(self) -> None:
        self._reception.attend(self._deal)
        self._record()
        if self._history and (failure := self._executor.aftermath(0)):
            self._finish_open()
            self._handle(failure._replace(lag=2))
        now = time.monotonic()
        for regular in [each for each in self._regulars.overdue(now) if each not in self._whose.values()]:
            self._miss(regular, now)
        self._give_up_on(lambda regular: now - regular.last > max(LONGEST_OUTAGE, 2 * regular.patience))

    def _deal(self, transaction: Transaction, cues: Sequence[Cue | None]) -> Serving | None:
        regular = self._regulars.came(self._identity(transaction), time.monotonic())
        if self._played + self._in_play >= self._most or not any(not cue or cue in self._openings for cue in cues):
            return None
        for case in (case for _ in range(_MOST_SKIPPED) for case in self._guide.deal(1)):
            serving = Serving(self._stand.machine, case)
            fits = serving.opens_with(cues) and not self._steering.avoids(case)
            self._dealt.append((case, transaction if fits else None))
            if fits:
                self._in_play += 1
                self._whose[transaction] = regular
                return serving
        return None

    def _identity(self, transaction: Transaction) -> object:
        model, address = self._stand.machine.model, transaction.address
        if model and self._stand.settings.clients:
            return model.hardware_address(transaction.transcript.packets[-1].data)
        return address[0] if isinstance(address, tuple) and not (model and model.client_port) else None

    def _record(self) -> None:
        """Transactions end in any order, and are stored in the order of their cases."""
        while self._dealt and (self._dealt[0][1] is None or self._dealt[0][1].outcome):
            (case, transaction), number = self._dealt.popleft(), self._batches.next_case
            if transaction is None:
                self._batches.add(case, time.time(), None)
                continue
            transcript, regular = transaction.transcript, self._whose.pop(transaction)
            self._history.append((number, case))
            regular.history.append((case._replace(number=number), transcript))
            regular.leaves.append(self._leave(transcript))
            self._batches.add(case, transaction.began, transaction.outcome, transcript, _spelled(transaction.address))
            self._played, self._in_play = self._played + 1, self._in_play - 1
            self._guide.saw([case], [transaction.script.exchanges])

    def _is_exhausted(self) -> bool:
        return super()._is_exhausted() and not self._dealt

    def _leave(self, transcript: Transcript) -> float:
        model, sent = (
            self._stand.machine.model,
            [each.data for each in transcript.packets if each.sender is Side.SERVER],
        )
        return model.absence(sent[-1]) if model and sent else 0.0

    def _miss(self, regular: Regular, now: float) -> None:
        """A client that can be restarted gets the usual triage. Any other is only missed, until it is given up on."""
        can_restart, is_excused = self._stand.settings.watch.restart, regular.is_excused(now)
        regular.is_missed = bool(can_restart) or not is_excused
        cases = [case for case, _ in regular.history]
        if can_restart:
            self._finish_open()
            self._executor.restart()
            if not is_excused:
                self._executor.quiet_after = regular.patience
                self._steering.failed(cases[-1], is_costly=True)
                self._history.clear()
                self._history.extend((case.number, case) for case in cases)
                self._handle(QUIET)
        elif not is_excused:
            whole = Transcript(Side.SERVER)
            for _, transcript in regular.history:
                whole.append(transcript)
            self._flush()
            failure = QUIET._replace(output=self._stand.journal.tail())
            self._missed[regular] = (
                self._triage.suspect(failure, cases, whole.packets, self._clock.seconds),
                regular.last,
            )

    def _give_up_on(self, is_gone: Callable[[Regular], bool]) -> None:
        for regular, (number, last) in list(self._missed.items()):
            if regular.last != last:
                del self._missed[regular]  # it came back, so the finding stays unconfirmed
            elif is_gone(regular):
                self._triage.uphold(number)
                del self._missed[regular]

    def _finish_open(self) -> None:
        while self._in_play and not self._clock.out_of_time():
            self._reception.attend(lambda transaction, cues: None)
            self._record()
        for _, transaction in self._dealt:
            if transaction and not transaction.outcome:
                transaction.outcome = Outcome.UNANSWERED
        self._record()

    def _check_history(self) -> None:
        self._finish_open()

    def _wind_down(self) -> None:
        self._finish_open()
        self._clock.stop()
        if self._missed:
            self._channel.note("a client has gone quiet; waiting to see whether it comes back")
        while self._missed and not self._clock.out_of_time() and not self._channel.stopping:
            self._reception.attend(self._greet)
            now, longest = time.monotonic(), _LAST_TIMEOUTS * self._reception.timeout
            self._give_up_on(lambda regular: now - regular.last > longest)  # noqa: B023
        self._give_up_on(lambda regular: True)

    def _greet(self, transaction: Transaction, cues: Sequence[Cue | None]) -> None:
        self._regulars.came(self._identity(transaction), time.monotonic())


def _spelled(address: Any) -> str:
    if not isinstance(address, tuple):
        return ""
    return f"[{address[0]}]:{address[1]}" if ":" in address[0] else f"{address[0]}:{address[1]}"
