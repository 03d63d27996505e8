"""A reply holds bytes that were never meant for this client. Each module here sees one way in which that happens."""

from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.disclosure import format_string, stale_data
from fuzzproto.oracles.disclosure.over_read import OverReads
from fuzzproto.oracles.failure import Failure
from fuzzproto.session.case import Case
from fuzzproto.session.model import Side

_MARKER_START = b"zq"  # of both kinds


class DisclosureOracle(Oracle):
    name = "disclosure"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._over_reads = OverReads(profile.recording)
        self._sharing: set[tuple[int, int]] = set()

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return profile.recording.side is Side.CLIENT and profile.answers

    def learn(self, index: MutationIndex) -> Steps[None]:
        if self.profile.tells_clients_apart:
            self._sharing = yield from stale_data.legs_that_share(index, self.profile.recording)

    def probes(self, index: MutationIndex) -> Iterable[Sequence[Case]]:
        stale = stale_data.probes(index) if self.profile.tells_clients_apart else ()
        in_turn = chain.from_iterable(zip_longest(format_string.probes(index), stale))
        return filter(None, chain(self._over_reads.probes(index), in_turn))

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        for exchange in observation.exchanges:
            if _MARKER_START not in exchange.received:
                continue
            if failure := format_string.judge(exchange):
                return failure
            if (exchange.session, exchange.leg) not in self._sharing and (failure := stale_data.judge(case, exchange)):
                return failure
        return self._over_reads.judge(case, observation.exchanges)
