"""Notices when a client that used to come regularly has gone quiet."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from statistics import median

from fuzzproto.execute.observation import ExternalClient
from fuzzproto.replay.transcript import Transcript
from fuzzproto.session.case import Case

LEAST_QUIET = 5.0  # seconds
_REMEMBERED = 16  # transactions
_LEAST_TRANSACTIONS = 3
_SLACK = 10  # times its longest recent gap
_MOST_CLIENTS = 1000


@dataclass(slots=True, eq=False)
class ClientState:
    last_seen: float
    cases: deque[Case] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    transcripts: deque[Transcript] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    gaps: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    allowed_absences: deque[float] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    open_cases: int = 0
    is_missed: bool = False
    longest_absence: float = 0.0  # from which it came back

    @property
    def patience(self) -> float:
        return max(LEAST_QUIET, _SLACK * max(self.gaps, default=0), 2 * self.longest_absence)

    def is_excused(self, now: float) -> bool:
        """It was told to stay away for longer than usual, as by a mutated lease time, and that has not run out."""
        allowed = self.allowed_absences[-1]
        return allowed > median(self.allowed_absences) and now - self.last_seen < allowed


class ClientWatchdog:
    def __init__(self) -> None:
        self._clients: dict[Hashable, ClientState] = {}  # the least recent first

    def came(self, identity: Hashable, now: float) -> ClientState:
        client = self._clients[identity] = (
            self._clients.pop(identity) if identity in self._clients else ClientState(now)
        )
        if client.is_missed:
            client.longest_absence = max(client.longest_absence, now - client.last_seen)
        else:
            client.gaps.append(now - client.last_seen)
        client.last_seen, client.is_missed = now, False
        if len(self._clients) > _MOST_CLIENTS:
            del self._clients[next(iter(self._clients))]
        return client

    def served(self, external: ExternalClient, case: Case, transcript: Transcript) -> None:
        if client := self._clients.get(external.identity):
            client.cases.append(case)
            client.transcripts.append(transcript)
            client.allowed_absences.append(external.allowed_absence)

    def unusual_silence(self, now: float) -> float:
        """How long no client has come, if that is long for the last one, and yet too short to count as a failure."""
        last = next(reversed(self._clients.values()), None)
        if not last or last.is_missed or not last.cases or last.is_excused(now):
            return 0.0
        silence = now - last.last_seen
        return silence if silence > max(LEAST_QUIET, 2 * max(last.gaps, default=0)) else 0.0

    def overdue(self, now: float) -> list[ClientState]:
        return [
            client
            for client in self._clients.values()
            if not client.is_missed
            and not client.open_cases
            and len(client.cases) >= _LEAST_TRANSACTIONS
            and now - client.last_seen > client.patience
        ]
