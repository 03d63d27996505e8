"""Watches the clients that come by themselves, since nothing but its silence shows that one of those has failed."""

from collections.abc import Callable, Sequence

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.result import Result
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.clients.external import ExternalClientExecutor
from fuzzproto.execute.clients.watchdog import ClientState
from fuzzproto.execute.context import LONGEST_OUTAGE
from fuzzproto.oracles.failure import Failure
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.transcript import concatenated
from fuzzproto.triage.backoff import CrashBackoff
from fuzzproto.triage.triage import Triage

_LAST_TIMEOUTS = 15  # that a client has to be away, when the run ends


class QuietClientMonitor(Task):
    """A client that can be restarted gets the usual triage. Any other is an unconfirmed finding until it stays away."""

    def __init__(
        self,
        executor: ExternalClientExecutor,
        oracles: Oracles,
        failures: FailureHandler,
        triage: Triage,
        backoff: CrashBackoff,
        clock: RunClock,
        can_restart: bool,
        note: Callable[[str], None],
    ) -> None:
        self._executor, self._oracles, self._failures, self._triage = executor, oracles, failures, triage
        self._backoff, self._clock, self._can_restart, self._note = backoff, clock, can_restart, note
        self._missed: dict[ClientState, tuple[int, float]] = {}  # each one's finding, and when it was last seen

    def on_results(self, first_number: int, results: Sequence[Result]) -> None:
        for number, (case, observation, _) in enumerate(results, first_number):
            if observation and observation.client:
                self._executor.watchdog.served(observation.client, case._replace(number=number), observation.transcript)

    def tick(self) -> None:
        self._failures.check_target()
        for client in self._executor.watchdog.overdue(self._clock.now()):
            self._miss(client)
        self._uphold_those_away_for(lambda client: max(LONGEST_OUTAGE, 2 * client.patience))

    def finish(self) -> None:
        if silence := self._executor.watchdog.unusual_silence(self._clock.now()):
            self._note(f"no client came in the run's last {silence:.0f} s; check that yours is still alive")
        if self._missed:
            self._note("a client went quiet, and is given some more time to come back")
        while self._missed and not self._clock.out_of_time():
            self._executor.serve_clean()
            self._uphold_those_away_for(lambda client: _LAST_TIMEOUTS * self._executor.profile.timing.reply)
        self._uphold_those_away_for(lambda client: 0)

    def _miss(self, client: ClientState) -> None:
        is_excused, cases = client.is_excused(self._clock.now()), list(client.cases)
        client.is_missed = self._can_restart or not is_excused
        if self._can_restart and is_excused:
            self._executor.restart()
        elif self._can_restart:
            failure = self._failure_of(client)
            self._executor.restart(quiet_after=client.patience)
            self._backoff.failed(cases[-1], is_costly=True)
            self._failures.handle(failure, cases)
        elif not is_excused:
            transcript = concatenated(client.transcripts)
            number = self._triage.add_unconfirmed(self._failure_of(client), cases, transcript, self._clock.seconds)
            self._missed[client] = number, client.last_seen

    def _failure_of(self, client: ClientState) -> Failure:
        failure = self._oracles.judge(client.cases[-1], self._executor.quiet_observation())
        assert failure
        return failure

    def _uphold_those_away_for(self, longest: Callable[[ClientState], float]) -> None:
        for client, (number, last_seen) in list(self._missed.items()):
            if client.last_seen != last_seen:
                del self._missed[client]  # it came back, so the finding stays unconfirmed
            elif self._clock.now() - last_seen > longest(client):
                self._triage.uphold(number)
                del self._missed[client]
