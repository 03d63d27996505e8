"""Plays only the part of a case that matters, and many such parts on one connection. It does no I/O.

A mutated message that is turned down has seldom changed anything, so the next may follow at once. Such a *series* ends
with the recorded message and the rest of its transaction. Their replies show whether the state has held.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fuzzproto.replay.phases import Phases, SplitCase
from fuzzproto.replay.player import GREETING, Exchange, Outcome, Step
from fuzzproto.replay.recording import MoveRenderer, Recording
from fuzzproto.replay.refusals import is_denial
from fuzzproto.session.case import Case, Move, Moves

_MOST_MOVES = 512  # on one connection, so that a failure which needs them all is still quick to reduce
_FIRST_LIMIT, _LONGEST_SERIES, _RECOVERY = 4.0, 32.0, 0.02
_HEAD = 3  # bytes, by which a reply is known again
_SUCCEEDED, _REJECTED = Outcome.SUCCEEDED, Outcome.REJECTED  # quicker to look up


class Shortcut(NamedTuple):
    """What was really sent for a case."""

    sent: Moves
    earlier: Moves  # on the same connection
    first_exchange: int  # that belongs to the mutated moves
    is_void: bool = False  # the connection had stopped working, so the case has to be played again
    doubted: Sequence[Case] = ()  # earlier cases of the series, which may have met another state than they were to
    has_gone_on: bool = False  # past the end of its transaction
    awaits_sibling: bool = False  # the connection stays in the state that the mutated message met


class Experience:
    """What all connections have shown about the recorded legs."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._also_usual: set[tuple[int, int, bytes]] = set()
        self.limits: defaultdict[tuple[int, int], float] = defaultdict(lambda: _FIRST_LIMIT)  # of a series, by leg
        self._framing: dict[tuple[int, int], frozenset[int]] = {}

    def note_fresh(self, exchanges: Sequence[Exchange]) -> None:
        """Takes replies to unchanged moves on a new connection. Cases change the target's data, and so its replies."""
        for each in exchanges:
            if each.outcome is _REJECTED and not (each.verdict.is_denial if each.verdict else is_denial(each.received)):
                self._also_usual.add((each.session, each.leg, each.received[:_HEAD]))

    def is_usual(self, exchange: Exchange) -> bool:
        is_known = (exchange.session, exchange.leg, exchange.received[:_HEAD]) in self._also_usual
        return exchange.outcome is _SUCCEEDED or is_known

    def keeps_framing(self, move: Move, sent: bytes) -> bool:
        """Whether the target will take the message to end where it does, and keep no rest of it for the next."""
        flat = self._recording.flat_legs[move.session][move.leg]
        if flat.recorded.endswith(b"\n") and not flat.computed:
            return sent.endswith(b"\n")
        if (safe := self._framing.get(move[:2])) is None:
            safe = self._framing[move.leg_id] = frozenset(
                leaf.id for leaf in flat.leaves if not leaf.rule and flat.covering(leaf.id)
            )
        return len(sent) == len(flat.recorded) if not safe else all(edit.token in safe for edit in move.edits)


class Series:
    """For one connection."""

    def __init__(self, renderer: MoveRenderer, phases: Phases, experience: Experience, may_keep: bool) -> None:
        self._renderer, self._phases, self._experience = renderer, phases, experience
        self._may_keep = may_keep and bool(phases.starts)
        self._starts = phases.starts  # of the transactions that this connection can go on with
        self._carried: Moves = ()
        self._standing: Moves | None = None  # in the middle of a series, the moves that lead to its state
        self._unproven: list[Case] = []  # the series so far
        self._is_in_step = False
        # Of the current case.
        self._sent: Moves = ()
        self._first = self._control = 0  # indexes of exchanges
        self._is_void = self._has_gone_on = False
        self._doubted: Sequence[Case] = ()

    @property
    def is_reusable(self) -> bool:
        return self._is_in_step and (len(self._carried) < _MOST_MOVES or self._standing is not None)

    def lead_in(self, split: SplitCase) -> Moves | None:
        """The moves that take the connection to the state that the case needs. None if there are no such."""
        phases, before = self._phases, split.before
        if not self._carried:
            at = bisect_right(phases.independent, split.recorded)
            if not at or (start := phases.independent[at - 1]) == phases.login:
                return before
            self._starts = phases.independent
            return before[: phases.login] + before[start:]
        if split.phases is not phases:
            return None
        if self._standing is not None:
            return () if self._standing == before else None
        at = bisect_right(self._starts, split.recorded)
        return before[self._starts[at - 1] :] if at else None

    def steps(
        self, split: SplitCase, lead_in: Moves, exchanges: Sequence[Exchange], has_sibling: bool, goes_on: bool
    ) -> Iterator[Step]:
        """`exchanges` is the player's list, which grows meanwhile.

        `has_sibling` says that the next case has the same moves before its mutation. With `goes_on`, a mutation that
        is accepted is followed by all later legs, and otherwise only by those of its transaction.
        """
        renderer, experience, session = self._renderer, self._experience, split.case.session
        self._sent, self._first, self._control, self._is_void, self._doubted = lead_in, 0, 0, False, ()
        self._is_in_step, self._standing, self._has_gone_on = False, None, False
        if not self._carried:
            greeting = renderer.recording.replies[session].get(GREETING)
            if greeting or lead_in:
                yield from renderer.steps(lead_in, greeting, session)
                if split.recorded == len(split.before):
                    experience.note_fresh(exchanges)
                if greeting and renderer.pipeline and not renderer.pipeline.has_heard:
                    return
        elif lead_in:
            unchanged = len(lead_in) - (len(split.before) - split.recorded)
            self._is_void = True  # also if the connection ends meanwhile
            yield from renderer.steps(lead_in[:unchanged])
            if not all(map(experience.is_usual, exchanges)):
                return
            self._is_void = False
            yield from renderer.steps(lead_in[unchanged:])
        self._sent, self._first = lead_in + split.mutated, len(exchanges)
        yield from renderer.steps(split.mutated)
        if len(exchanges) == self._first or exchanges[-1].outcome is not _REJECTED:
            yield from self._after_acceptance(split, exchanges, goes_on)
        elif self._may_keep and len(split.mutated) == 1:
            yield from self._after_rejection(split, exchanges, has_sibling)
        else:
            self._unproven = []
        if self._may_keep and not self._is_in_step and self._is_logged_in(split):
            yield from self._check(self._phases.check, exchanges)
            self._is_in_step = bool(self._phases.check) and experience.is_usual(exchanges[-1])

    def conclude(self, exchanges: list[Exchange], may_be_stale: bool) -> tuple[Shortcut, Sequence[Exchange]]:
        """Takes the exchanges that only checked the state off the list, and returns them too.

        With `may_be_stale`, the target may have closed the connection before the case without our noticing.
        """
        is_unheard = may_be_stale and not any(each.received for each in exchanges)
        has_ended = any(each.outcome in (Outcome.CLOSED, Outcome.RESET) for each in exchanges) if is_unheard else False
        is_void = self._is_void or (has_ended and bool(self._carried))
        is_standing = self._standing is not None
        shortcut = Shortcut(
            self._sent, self._carried, self._first, is_void, self._doubted, self._has_gone_on, is_standing
        )
        self._carried += self._sent
        if not self._control:
            return shortcut, ()
        checks, exchanges[self._control :] = exchanges[self._control :], []
        return shortcut, checks

    def _is_logged_in(self, split: SplitCase) -> bool:
        """Whether the login went as recorded, and nothing of the logout was sent."""
        phases = self._phases
        return not split.ends_connection and not (self._sent and self._sent[-1] in phases.moves[phases.logout :])

    def _check(self, moves: Moves, exchanges: Sequence[Exchange]) -> Iterator[Step]:
        self._sent, self._control = self._sent + moves, self._control or len(exchanges)
        return self._renderer.steps(moves)

    def _after_rejection(self, split: SplitCase, exchanges: Sequence[Exchange], has_sibling: bool) -> Iterator[Step]:
        (move,), phases, experience = split.mutated, self._phases, self._experience
        position, limit = len(split.before), experience.limits[move.session, move.leg]
        self._unproven.append(split.case)
        is_whole = experience.keeps_framing(move, exchanges[-1].sent)
        if has_sibling and is_whole and len(self._unproven) + 1 <= limit:
            self._is_in_step, self._standing = True, split.before
            return
        series, self._unproven = self._unproven, []
        if position >= phases.logout or phases.moves[position][:2] != move[:2]:
            return
        if len(series) == 1 and split.ends_connection:
            experience.limits[move.leg_id] += _RECOVERY if limit < 2 else 0
            return
        if len(series) == 1 and limit < 2 and position not in self._starts:  # the next lead-in will be the check
            experience.limits[move.leg_id] += _RECOVERY
            self._is_in_step = True
            return
        if split.recorded == position and is_whole:  # until the reply shows otherwise
            self._doubted, experience.limits[move.leg_id] = series[1:], max(1.0, limit / 4)
        yield from self._check(phases.moves[position : phases.transaction_end(position)], exchanges)
        checks = exchanges[self._control :]
        if checks and experience.is_usual(checks[0]):
            self._doubted, experience.limits[move.leg_id] = (), min(_LONGEST_SERIES, 2 * limit)
        is_as_recorded = not split.ends_connection or split.recorded == position
        self._is_in_step = is_as_recorded and bool(checks) and experience.is_usual(checks[-1])

    def _after_acceptance(self, split: SplitCase, exchanges: Sequence[Exchange], goes_on: bool) -> Iterator[Step]:
        """Also after silence, since the target may be waiting for the rest of the message."""
        phases, rest, self._unproven = self._phases, split.after, []
        if split.inherited:
            self._sent += split.inherited
            yield from self._renderer.steps(split.inherited)
        is_answered = len(exchanges) > self._first and bool(exchanges[-1].received)
        following = phases.moves.index(rest[0]) if rest else len(split.case.moves)
        needed = max(phases.transaction_end(following - 1) - following, 0 if is_answered else 1)
        self._has_gone_on = goes_on and len(rest) > needed
        rest = rest if goes_on else rest[:needed]
        if rest:
            self._sent += rest
            yield from self._renderer.steps(rest)
        stop = following + len(rest)
        if self._may_keep and not split.ends_connection and (stop == phases.logout or stop in phases.starts):
            if len(exchanges) > self._first:
                self._is_in_step = self._experience.is_usual(exchanges[-1])
            else:
                self._is_in_step = all(self._experience.keeps_framing(move, b"") for move in split.mutated)
