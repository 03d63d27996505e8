"""Plays cases to clients that come by themselves. Each transaction gets the next case that fits its request."""

import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from fuzzproto.execute.clients.context import ClientContext
from fuzzproto.execute.clients.transactions import LiveTransaction, TransactionTracker
from fuzzproto.execute.clients.watchdog import ClientState, ClientWatchdog
from fuzzproto.execute.context import LONGEST_OUTAGE
from fuzzproto.execute.executor import PLAIN, CaseSupply, Execution, Executor, RunOptions, TargetLost
from fuzzproto.execute.observation import ExternalClient, Observation, Stall, StallKind, TargetState
from fuzzproto.execute.profile import Profile
from fuzzproto.replay.answering import CaseProgress
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.replay.requests import RequestKey
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

_MOST_SKIPPED = 1000  # cases, for one transaction
_SILENT_WAIT = 2.0  # seconds before the user is told that no client has come
_LOG_LAG = 2  # cases; transactions overlap, so a line in the log may be about an earlier one


class _Assignment(NamedTuple):
    case: Case
    transaction: LiveTransaction | None = None  # None if the case did not fit, and was skipped
    identity: Hashable = None
    client: ClientState | None = None


class ExternalClientExecutor(Executor):
    history_size = 16
    plays_on_demand = False
    sees_process = False

    def __init__(self, context: ClientContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        super().__init__(profile)
        self._context, self._out_of_time = context, out_of_time
        self._responder = context.responder(profile)
        self._tracker = TransactionTracker(context, self._responder, profile.timing)
        self._openings = {(session, leg) for session, leg in self._responder.requests.by_key if leg == GREETING}
        self._assigned: deque[_Assignment] = deque()
        self._quiet_after = profile.patience
        self._needs_restart = False
        self.watchdog = ClientWatchdog()

    def run(self, case: Case, options: RunOptions = PLAIN) -> Observation:
        return self.run_any([case])

    def run_any(self, cases: Sequence[Case], announce_after: float = _SILENT_WAIT) -> Observation:
        """Waits for a client whose request fits one of them."""
        self._finish_assigned()
        candidates = [CaseProgress(self._responder, case) for case in cases]
        served: list[LiveTransaction] = []
        started, has_told, self._needs_restart = time.monotonic(), False, True

        def assign(transaction: LiveTransaction, keys: Sequence[RequestKey | None]) -> CaseProgress | None:
            progress = None if served else next((each for each in candidates if each.opens_with(keys)), None)
            if progress:
                served.append(transaction)
                self.restart_seconds = max(self.restart_seconds, time.monotonic() - started)
            return progress

        while not (served and served[0].outcome):
            self._tracker.serve(assign)
            waited = time.monotonic() - started
            if not served and (waited > LONGEST_OUTAGE or self._out_of_time()):
                raise TargetLost
            if not served and waited > announce_after and not has_told:
                self._context.note(f"waiting for a client on {self._context.transport}")
                has_told = True
        return self._observation(served[0], None)._replace(target=TargetState(output=self._context.output.take()))

    def run_next(self, supply: CaseSupply, options: RunOptions = PLAIN) -> list[Execution]:
        self._tracker.serve(partial(self._assign_next, supply))
        return self._collect()

    @property
    def in_flight(self) -> int:
        return sum(assignment.transaction is not None for assignment in self._assigned)

    def drain(self) -> list[Execution]:
        self._finish_assigned()
        return self._collect()

    def serve_clean(self) -> None:
        """Gives the clients that come within a moment their answers unchanged."""
        self._tracker.serve(partial(self._assign_next, tuple))

    def observe(self, wait: float) -> Observation:
        if self._context.settings.log:
            time.sleep(wait)
        return Observation(Outcome.SUCCEEDED, target=TargetState(output=self._context.output.take(), lag=_LOG_LAG))

    def probe(self, options: RunOptions = PLAIN) -> Observation:
        """Waits for the client's next request, which stays in the queue for the next case."""
        if self._context.has_waiting_client(self._quiet_after) or self._tracker.open:
            return self.observe(0)
        return self.quiet_observation()

    def quiet_observation(self) -> Observation:
        state = TargetState(output=self._context.output.take(), stall=Stall(StallKind.QUIET_CLIENT))
        return Observation(Outcome.UNANSWERED, target=state)

    def recover(self, hold: bool = False) -> None:
        if self._needs_restart:
            self.restart()

    def restart(self, quiet_after: float | None = None) -> None:
        """`quiet_after` is how long `probe` is to wait from now on."""
        self._finish_assigned()
        started, self._needs_restart = time.monotonic(), False
        self._quiet_after = quiet_after or self._quiet_after
        self._context.drop_clients()
        self._context.run_restart_command()
        self._context.output.skip()
        self.restart_seconds = time.monotonic() - started

    def _assign_next(
        self, supply: CaseSupply, transaction: LiveTransaction, keys: Sequence[RequestKey | None]
    ) -> CaseProgress | None:
        request = transaction.writer.transcript[-1].data
        identity = self._context.transport.client_identity(transaction.peer, request, self._context.model)
        client = self.watchdog.came(identity, time.monotonic())
        if not any(key is None or key in self._openings for key in keys):
            return None
        for _ in range(_MOST_SKIPPED):
            for case in supply():
                progress = CaseProgress(self._responder, case)
                if progress.opens_with(keys):
                    self._assigned.append(_Assignment(case, transaction, identity, client))
                    client.open_cases += 1
                    return progress
                self._assigned.append(_Assignment(case))
        return None

    def _finish_assigned(self) -> None:
        transactions = [each.transaction for each in self._assigned if each.transaction]
        while not all(transaction.outcome for transaction in transactions) and not self._out_of_time():
            self._tracker.serve(lambda transaction, keys: None)
        for transaction in transactions:
            transaction.outcome = transaction.outcome or Outcome.UNANSWERED

    def _collect(self) -> list[Execution]:
        """What the log says goes with the last case. After an error report, that is the last of all that are open."""
        executions = self._take_finished()
        if not any(observation for _, observation in executions):
            return executions
        output = self._context.output.take()
        if output.has_report:
            self._finish_assigned()
            executions += self._take_finished()
        last = max(at for at, (_, observation) in enumerate(executions) if observation)
        case, observation = executions[last]
        assert observation
        executions[last] = (case, observation._replace(target=TargetState(output=output, lag=_LOG_LAG)))
        return executions

    def _take_finished(self) -> list[Execution]:
        """Transactions end in any order, and are returned in the order of their cases."""
        executions = []
        while self._assigned and not ((first := self._assigned[0].transaction) and not first.outcome):
            case, transaction, identity, client = self._assigned.popleft()
            executions.append((case, self._observation(transaction, identity) if transaction else None))
            if client:
                client.open_cases -= 1
        return executions

    def _observation(self, transaction: LiveTransaction, identity: Hashable) -> Observation:
        model, transcript = self._context.model, transaction.writer.transcript
        answers = [entry.data for entry in transcript if entry.sender is Side.SERVER]
        absence = model.absence(answers[-1]) if model and answers else 0.0
        return Observation(
            transaction.outcome or Outcome.CLOSED,
            transaction.script.exchanges,
            began=transaction.began,
            transcript=transcript,
            client=ExternalClient(_spelled(transaction.peer), identity, absence),
        )


def _spelled(peer: object) -> str:
    if not isinstance(peer, tuple):
        return ""
    host, port, *_ = peer
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
