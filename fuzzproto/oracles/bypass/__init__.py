"""A message that is refused without a login has been served, although no valid credential was sent.

Only cases of recorded messages count, with no change but to a credential. Any other change could name a second account,
or ask for something that is public.
"""

from collections.abc import Iterator, Sequence

from fuzzproto.config.settings import Settings
from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.base import Oracle
from fuzzproto.oracles.bypass.credentials import Invalid
from fuzzproto.oracles.bypass.learning import ProtectionLearner
from fuzzproto.oracles.bypass.probes import attempts
from fuzzproto.oracles.bypass.protection import Protection
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.replay.player import Exchange, Outcome
from fuzzproto.replay.refusals import first_line
from fuzzproto.session.case import Case, Move, Moves
from fuzzproto.session.model import Side
from fuzzproto.session.text import quoted

_MOST_SESSIONS = 8
_NO_LOGIN, _STALE = "served without a login", "served after the logout"
_WHAT = {
    Invalid.WRONG: _NO_LOGIN,
    Invalid.EMPTY: "served with an empty or shortened credential",  # one comparison often lets both through
    Invalid.SHORTENED: "served with an empty or shortened credential",
}


class BypassOracle(Oracle):
    name = "bypass"

    def __init__(self, settings: Settings, profile: Profile) -> None:
        super().__init__(settings, profile)
        self._protections: dict[int, Protection] = {}  # by session

    @staticmethod
    def applies(settings: Settings, profile: Profile) -> bool:
        return profile.recording.side is Side.CLIENT and profile.answers and profile.tells_clients_apart

    @property
    def is_ready(self) -> bool:
        return bool(self._protections)

    def learn(self, index: MutationIndex) -> Steps[None]:
        sessions = dict.fromkeys(message.move.session for message in index.seeds.message_sites)
        for session in list(sessions)[:_MOST_SESSIONS]:
            if protection := (yield from ProtectionLearner(self.profile, index, session).learn()):
                self._protections[session] = protection

    def probes(self, index: MutationIndex) -> Iterator[Sequence[Case]]:
        for session, protection in self._protections.items():
            for moves in dict.fromkeys(attempts(protection, self.profile.recording.clean[session])):
                yield [Case((moves,), session, min(protection.protected), "bypass", family="bypass")]

    def why_blind(self, case: Case) -> str:
        if protection := self._protection_for(case):
            legs = {move.leg for move in case.moves}
            for leg in legs & protection.protected.keys():
                if protection.logout in legs or _why_unentitled(protection, case.moves, leg, ()):
                    return ""
        return "the target no longer refuses these messages without a login"

    def judge(self, case: Case, observation: Observation) -> Failure | None:
        if not (protection := self._protection_for(case)):
            return None
        for at, exchange in enumerate(observation.exchanges):
            if (protected := protection.protected.get(exchange.leg)) and protected.served.matches(exchange):
                what = _why_unentitled(protection, case.moves, exchange.leg, observation.exchanges[:at])
                if what:
                    refusal = quoted(first_line(protected.refusal).strip(), 60) if protected.refusal else "no answer"
                    evidence = (
                        f"{self.profile.recording.name(case.session, exchange.leg)} gets {refusal} without a valid "
                        f"credential, but here it got its usual reply, {quoted(exchange.received.strip(), 60)}"
                    )
                    return Failure(FailureKind.BYPASS, what, self_evident=True, evidence=evidence)
        return None

    def _protection_for(self, case: Case) -> Protection | None:
        protection = self._protections.get(case.session)
        if not protection or len(case.connections) > 1:
            return None
        return protection if all(_is_recorded(protection, case.session, move) for move in case.moves) else None


def _is_recorded(protection: Protection, session: int, move: Move) -> bool:
    """Apart from a credential that has been made invalid."""
    is_whole = move == Move(session, move.leg, move.edits) and move.leg not in protection.other_logins
    return is_whole and (not move.edits or bool(_invalid(protection, move)))


def _invalid(protection: Protection, move: Move) -> Invalid | None:
    credential = protection.credential_in(move.leg)
    if not credential or len(move.edits) != 1 or move.edits[0].token != credential.site.token:
        return None
    return credential.spoiled_by(move.edits[0].change)


def _why_unentitled(protection: Protection, moves: Moves, leg: int, before: Sequence[Exchange]) -> str:
    """Empty if the case may have earned the reply to this leg."""
    sent = [_invalid(protection, move) for move in moves if protection.credential_in(move.leg)]
    if None not in sent:
        return _WHAT[next((each for each in sent if each and each is not Invalid.WRONG), Invalid.WRONG)]
    ticket = protection.tickets.get(leg)
    if ticket and all(_invalid(protection, move) is Invalid.SHORTENED for move in moves if move.leg == leg):
        return _WHAT[Invalid.SHORTENED]
    is_lasting = ticket and not ticket.is_issued  # such as a key from a configuration file
    return _STALE if not is_lasting and _has_logged_out(protection, leg, before) else ""


def _has_logged_out(protection: Protection, leg: int, exchanges: Sequence[Exchange]) -> bool:
    """Just before a leg that the recording has between the login and the logout."""
    if protection.logout is None or leg >= protection.logout or not exchanges:
        return False
    return exchanges[-1].leg == protection.logout and exchanges[-1].outcome is Outcome.SUCCEEDED
