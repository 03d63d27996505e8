"""Finds a session's login and tickets, by leaving messages out and spoiling values.

Many messages fail without an earlier one, as reading does without opening. So it takes a further sign that the earlier
one is a login: a word such as "password" in it or in the refusals, or else a name and a secret that are both checked.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from fuzzproto.execute.observation import Steps
from fuzzproto.execute.profile import Profile
from fuzzproto.mutate.index import MutationIndex
from fuzzproto.oracles.bypass.credentials import Credential, candidates
from fuzzproto.oracles.bypass.protection import ProtectedMessage, Protection, ServedReply
from fuzzproto.replay.player import GREETING, Exchange, Outcome
from fuzzproto.replay.refusals import first_line, is_denial
from fuzzproto.session.case import Case, Move, Moves
from fuzzproto.session.edits import Edit

_MOST_MOVES, _LOGIN_WITHIN = 40, 12
_MOST_VALUES = 4  # that are tried in one message, from its end
_LOGIN_MESSAGES = 3  # such as a name, a password and a code
_SHORTEST_KEY = 8
_ASKS_FOR_LOGIN = re.compile(
    rb"(?i)(?:log|sign)(?:ged|ned)?[ -]?[io]n|passw|auth(?!or\b)|credential|token|ticket|session"
)
_LOGS_IN = re.compile(rb"(?i)(?<![a-z])(?:log[-_]?[io]n|sign[-_]?in|auth(?:enticate)?)(?![a-z])")
_LOGS_OUT = re.compile(rb"(?i)(?<![a-z])(?:log|sign)[-_]?(?:out|off)(?![a-z])")
_SENTENCE = re.compile(rb"[A-Za-z]{2,} [A-Za-z]{2,}|[A-Z]{3}")
_KEY = re.compile(rb"(?![A-Za-z]+\Z)[^./]+", re.DOTALL)  # neither a word nor a path
_OPENING = 64  # bytes in which a message says what it is for

_Refusals = dict[int, bytes]  # by leg; empty for silence or the end of the connection


class _Prerequisite(NamedTuple):
    leg: int
    refusals: _Refusals  # of the later legs, when it is left out
    served: Sequence[Exchange]  # all the same


class ProtectionLearner:
    def __init__(self, profile: Profile, index: MutationIndex, session: int) -> None:
        self._profile, self._index, self._session = profile, index, session
        self._moves = profile.recording.clean[session][:_MOST_MOVES]
        self._legs = profile.recording.sessions[session].legs
        self._clean: dict[int, list[Exchange]] = {}  # of the legs that are served

    def learn(self) -> Steps[Protection | None]:
        runs = [(yield from self._play(self._moves)), (yield from self._play(self._moves))]
        self._clean = {
            leg: [run[leg] for run in runs]
            for leg in runs[0].keys() & runs[1].keys() - {GREETING}
            if all(_is_served(run[leg]) for run in runs) and (self._session, leg) not in self._profile.reach.refused
        }
        password, login = yield from self._find_password()
        refusals = (yield from self._refused_by_themselves(login)) if login else {}
        tickets = {}
        for leg in sorted(self._clean.keys() - {password and password.leg}):
            if found := (yield from self._find_ticket(leg, is_behind_login=bool(password and password.leg < leg))):
                tickets[leg], refusals[leg] = found
        protected = {leg: self._protected(leg, refusal) for leg, refusal in refusals.items()}
        # A reply that anyone can get could have come late, and be taken for that of the next message.
        public = login.served if login else ()
        protected = {leg: each for leg, each in protected.items() if not any(map(each.served.matches, public))}
        if not protected:
            return None
        logout = next((leg for leg in self._clean if _LOGS_OUT.search(self._legs[leg].data[:_OPENING])), None)
        return Protection(password, tickets, protected, self._other_logins(password), logout)

    def _find_password(self) -> Steps[tuple[Credential | None, _Prerequisite | None]]:
        """With the legs that are refused both without its message and when it is wrong."""
        prerequisites = []
        for move in self._moves[:_LOGIN_WITHIN]:
            if not self._legs[move.leg].action:
                run = yield from self._play(tuple(each for each in self._moves if each is not move))
                if refusals := self._refusals(run, after=move.leg):
                    served = [each for each in run.values() if each.leg > move.leg and each.leg not in refusals]
                    prerequisites.append(_Prerequisite(move.leg, refusals, served))
        steps = self._login_steps(prerequisites)
        values = [(each, step) for step in steps for each in self._candidates(step.leg)[-_MOST_VALUES:]]
        named = [(each, step) for each, step in values if each.is_named and not each.is_issued]
        has_words = bool(steps) and self._speaks_of_login(steps[0])
        checked: list[tuple[Credential, _Prerequisite]] = []
        for value, step in reversed(named[-1:] or values):
            refused = {} if value.is_issued else (yield from self._refused_with(value, value.wrong()))
            if both := {leg: refusal for leg, refusal in step.refusals.items() if leg in refused}:
                checked.append((value, step._replace(refusals=both)))
                if has_words or len(checked) > 1 or _looks_like_a_key(value.site.info.data):
                    password, login = checked[0]
                    return (yield from self._with_tail_checked(password, login.refusals)), login
        return None, None

    def _refused_by_themselves(self, login: _Prerequisite) -> Steps[_Refusals]:
        """A public message only looks refused if the target has hung up on an earlier one, or refused that twice."""
        before = tuple(move for move in self._moves if move.leg < login.leg)
        refusals = {}
        for move in (move for move in self._moves if move.leg in login.refusals):
            run = yield from self._play((*before, move), move.leg)
            if not (move.leg in run and _is_served(run[move.leg])):
                refusals[move.leg] = login.refusals[move.leg]
        return refusals

    def _login_steps(self, prerequisites: Sequence[_Prerequisite]) -> list[_Prerequisite]:
        """The first that may be part of a login, and those after it whose absence is met in the same way."""
        start = next((at for at, each in enumerate(prerequisites) if self._speaks_of_login(each)), None)
        if start is None and any(_SENTENCE.search(text) for each in prerequisites for text in each.refusals.values()):
            return []  # a target that explains its refusals would have mentioned the login
        if not prerequisites:
            return []
        first, *later = prerequisites[start or 0 :][:_LOGIN_MESSAGES]
        return [first, *takewhile(lambda each: each.refusals.items() <= first.refusals.items(), later)]

    def _speaks_of_login(self, step: _Prerequisite) -> bool:
        has_password = any(each.is_named and not each.is_issued for each in self._candidates(step.leg))
        return has_password or self._logs_in(step.leg) or any(map(_asks_for_login, step.refusals.values()))

    def _find_ticket(self, leg: int, is_behind_login: bool) -> Steps[tuple[Credential, bytes] | None]:
        """A value in the message itself, with the refusal that it gets when that is wrong."""
        for value in [each for each in self._candidates(leg) if each.is_issued or each.is_named][:_MOST_VALUES]:
            refusal = (yield from self._refused_with(value, value.wrong())).get(leg)
            if refusal is None:
                continue
            # The id of a thing is echoed and checked too, but its refusal says that there is no such thing.
            if _asks_for_login(refusal) or (is_behind_login and value.is_issued and not _SENTENCE.search(refusal)):
                ticket = yield from self._with_tail_checked(value, {leg: refusal})
                # A target may ignore a malformed ticket, and go by the login on the same connection.
                if ticket.may_be_shortened and leg not in (
                    yield from self._refused_with(value, value.wrong_and_short())
                ):
                    ticket = value
                return ticket, refusal
        return None

    def _with_tail_checked(self, credential: Credential, protected: _Refusals) -> Steps[Credential]:
        if not (edit := credential.wrong_tail()):
            return credential
        refused = yield from self._refused_with(credential, edit)
        return credential._replace(may_be_shortened=protected.keys() <= refused.keys())

    def _other_logins(self, password: Credential | None) -> set[int]:
        """Those that look like the login, or are answered like it, or have its password."""
        others = {move.leg for move in self._moves if not password or move.leg > password.leg}
        alike = {leg for leg in others if self._logs_in(leg)}
        if password:
            replies, secret = self._profile.recording.replies[self._session], password.site.info.data
            welcome = replies[password.leg].example if password.leg in replies else None
            has_own_welcome = sum(reply.example == welcome for reply in replies.values()) == 2
            alike |= {leg for leg in others if secret in self._legs[leg].data}
            alike |= {leg for leg in others & replies.keys() if has_own_welcome and replies[leg].example == welcome}
        return alike

    def _logs_in(self, leg: int) -> bool:
        return bool(_LOGS_IN.search(first_line(self._legs[leg].data)[:_OPENING]))

    def _candidates(self, leg: int) -> list[Credential]:
        return candidates(self._index[self._session, leg])

    def _protected(self, leg: int, refusal: bytes) -> ProtectedMessage:
        is_text = self._profile.recording.replies[self._session][leg].is_text
        return ProtectedMessage(ServedReply.learned(self._clean[leg], [refusal], is_text), refusal)

    def _refused_with(self, credential: Credential, edit: Edit) -> Steps[_Refusals]:
        moves = tuple(Move(*move.leg_id, (edit,)) if move.leg == credential.leg else move for move in self._moves)
        run = yield from self._play(moves, credential.leg)
        return self._refusals(run, after=credential.leg - 1)

    def _refusals(self, run: Mapping[int, Exchange], after: int) -> _Refusals:
        """None at all if the target has failed."""
        legs = (leg for leg in self._clean if run and leg > after and not (leg in run and _is_served(run[leg])))
        return {leg: _words_of(run[leg]) if leg in run else b"" for leg in legs}

    def _play(self, moves: Moves, leg: int | None = None) -> Steps[dict[int, Exchange]]:
        label = "control" if moves == self._moves else "bypass"
        observation = yield Case((moves,), self._session, leg or self._moves[0].leg, label, is_required=True)
        return {exchange.leg: exchange for exchange in observation.exchanges} if observation else {}


def _is_served(exchange: Exchange) -> bool:
    return exchange.outcome is Outcome.SUCCEEDED


def _words_of(exchange: Exchange) -> bytes:
    """A plugin knows best what a refusal says."""
    verdict = exchange.verdict
    return verdict.reason.encode() if verdict and verdict.word == "reject" else exchange.received


def _asks_for_login(refusal: bytes) -> bool:
    location = re.search(rb"\nlocation: .*", refusal[:1024], re.IGNORECASE)  # of a redirect
    return is_denial(refusal) or bool(_ASKS_FOR_LOGIN.search(first_line(refusal) + (location[0] if location else b"")))


def _looks_like_a_key(value: bytes) -> bool:
    return len(value) >= _SHORTEST_KEY and bool(_KEY.fullmatch(value))
