"""Learns the phases of a session, by leaving some of its moves out and by repeating others."""

from collections.abc import Sequence

from fuzzproto.execute.observation import Observation, Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.replay.phases import Phases
from fuzzproto.replay.player import GREETING, Outcome
from fuzzproto.session.case import Moves, clean_case

_LONGEST_LOGOUT, _LONGEST_LOGIN = 3, 8  # moves
_MOST_STARTS, _MOST_CHECKS = 24, 3  # that are tried
_ENDINGS = (Outcome.CLOSED, Outcome.RESET)


class PhaseLearner:
    def __init__(self, profile: Profile, session: int) -> None:
        recording = profile.recording
        self._session, self._moves = session, recording.clean[session]
        self._answered = recording.replies[session].keys()
        self._served: set[int] = set()  # the legs that get their usual reply in the clean session
        self._is_silence_cheap = profile.idle_means_silence

    def learn(self) -> Steps[Phases | None]:
        """None if the clean session gives nothing to compare with."""
        moves = self._moves
        if not (clean := (yield from self._play(moves))):
            return None
        self._served = {each.leg for each in clean.exchanges if each.outcome is Outcome.SUCCEEDED}
        if not self._gets_reply(moves):
            return None
        for logout in range(len(moves), max(0, len(moves) - _LONGEST_LOGOUT - 1), -1):
            if starts := (yield from self._starts(logout)):
                login, independent = yield from self._independent(starts, logout)
                phases = Phases(moves, logout, starts, login, independent)
                return phases._replace(check=(yield from self._check(phases)))
        return Phases(moves, len(moves))

    def _starts(self, logout: int) -> Steps[tuple[int, ...]]:
        """The positions from which the moves before the logout can be played a second time."""
        played = self._moves[:logout]
        again = tuple(move for move in played if move.leg in self._served)[-1:]
        seen = (yield from self._play(played + again)) if again else None
        if not seen or len(seen.exchanges) <= self._replies_to(played) or seen.exchanges[-1].outcome in _ENDINGS:
            return ()
        starts = []
        for start in _spread(range(logout)):
            if (yield from self._serves(played, played[start:])):
                starts.append(start)
        return tuple(starts)

    def _check(self, phases: Phases) -> Steps[Moves]:
        """A short transaction that gets a reply. Best is one that needs the login, since it shows that too."""
        starts = (start for start in phases.starts if start <= phases.login or start in phases.independent)
        transactions = (self._moves[start : phases.transaction_end(start)] for start in starts)
        answered = sorted(filter(self._gets_reply, transactions), key=len)[:_MOST_CHECKS]
        for moves in answered if phases.login and len(answered) > 1 else ():
            if not (yield from self._serves((), moves)):
                return moves
        return answered[0] if answered else ()

    def _independent(self, starts: Sequence[int], logout: int) -> Steps[tuple[int, tuple[int, ...]]]:
        """The login is the least that the last transaction needs."""
        moves, last = self._moves, starts[-1]
        for login in range(min(last, _LONGEST_LOGIN + 1)):
            if (yield from self._serves(moves[:login], moves[last:logout])):
                break
        else:
            return last, (last,)
        independent = []
        for start in (start for start in starts if start >= login):
            if start in (login, last) or (yield from self._serves(moves[:login], moves[start:logout])):
                independent.append(start)
        return login, tuple(independent)

    def _serves(self, first: Moves, then: Moves) -> Steps[bool]:
        """Whether the second moves get their usual replies. Silence alone proves nothing."""
        if not self._gets_reply(then) or not (seen := (yield from self._play(first + then))):
            return False
        exchanges = seen.exchanges[self._replies_to(first) :]
        usual = [each.leg for each in exchanges if each.outcome is Outcome.SUCCEEDED and each.leg in self._served]
        return usual == [move.leg for move in then if move.leg in self._served]

    def _gets_reply(self, moves: Moves) -> bool:
        return any(move.leg in self._served for move in moves)

    def _replies_to(self, moves: Moves) -> int:
        """With the greeting."""
        return (GREETING in self._answered) + sum(move.leg in self._answered for move in moves)

    def _play(self, moves: Moves) -> Steps[Observation | None]:
        """Silence gets a second chance, since a target may sleep for a moment before it answers."""
        case = clean_case(self._session, moves, "control")._replace(is_required=True)
        seen = yield case
        is_silent = seen and seen.exchanges and any(each.outcome is Outcome.UNANSWERED for each in seen.exchanges)
        return (yield case) if is_silent and self._is_silence_cheap else seen


def _spread(positions: range) -> range:
    return positions[:: -(-len(positions) // _MOST_STARTS)]
