"""Checks guessed relations against the live target, since a wrong one would hide the bugs behind it.

A relation goes only if the target rejects a grown field with the repair, and accepts it both grown and shrunk without.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, islice, product

from fuzzproto.calibrate.result import Calibration
from fuzzproto.execute.profile import Profile
from fuzzproto.execute.servers.context import ServerContext
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.infer.revise import with_missed_length, with_tokens
from fuzzproto.oracles.failure import Failure, FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.replay.player import Outcome
from fuzzproto.replay.recording import Recording
from fuzzproto.session.case import Case, Move
from fuzzproto.session.describe import describe_rule
from fuzzproto.session.edits import WHOLE_LEG, Change, Edit, Repeat, Splice, insert
from fuzzproto.session.edits import replace as fixed_at
from fuzzproto.session.model import Count, Kind, Leg, Length, Token, underived
from fuzzproto.session.numbers import U8, Codec
from fuzzproto.session.render import FlatMessage

_SECONDS = 3.0
_MOST_TRIALS = 600
_MOST_GUESSES = 6  # for one field
_ONE_BYTE = (U8, Codec("varint"), Codec("ber"))  # they differ only from 128 on
_GROW, _SHRINK, _GROW_PAST_127 = insert(b"aaa", 1), Splice(b"", 0, 0, 1), Splice(b"a", 128, 1, 1)


class _BudgetSpent(Exception):
    pass


def validate_inference(
    context: ServerContext, calibration: Calibration, out_of_time: Callable[[], bool]
) -> Calibration:
    """Returns the calibration with revised sessions."""
    validator = _InferenceValidator(context, calibration.profile, out_of_time)
    reach = calibration.profile.reach
    with suppress(_BudgetSpent):
        for session, moves in enumerate(calibration.profile.recording.clean):
            validator.check_counters(session)
            for move in moves:
                is_answered = any(leg >= move.leg for leg in calibration.profile.recording.replies[session])
                if is_answered and move.leg_id not in reach.unreachable | reach.refused:
                    validator.check_leg(move)
    profile = validator.profile
    failures = [(case, failure) for case, failure in validator.failures if _still_fits(case, profile.recording)]
    return Calibration(profile, [*calibration.changes, *validator.changes], len(validator.confirmed), failures)


def _still_fits(case: Case, recording: Recording) -> bool:
    """A later revision may have removed a token that the case edits."""
    flat_legs = recording.flat_legs
    return all(edit.token in flat_legs[move.session][move.leg].tokens for move in case.moves for edit in move.edits)


class _InferenceValidator:
    def __init__(self, context: ServerContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        self._context, self._out_of_time = context, out_of_time
        self.profile = profile  # with the revisions so far
        self.changes: list[str] = []
        self.confirmed: set[tuple[int, int, int]] = set()  # session, leg and token
        self.failures: list[tuple[Case, Failure]] = []
        self._executor, self._oracles = (
            ServerExecutor(context, profile, out_of_time),
            Oracles(context.settings, profile),
        )
        self._deadline, self._trials = time.monotonic() + _SECONDS, 0
        self._codec_checks = 3

    @property
    def _recording(self) -> Recording:
        return self.profile.recording

    def check_leg(self, move: Move) -> None:
        tried: set[tuple[int, ...]] = set()
        for leaf in sorted(self._flat(move).leaves, key=lambda leaf: leaf.kind is not Kind.STRING):
            flat = self._flat(move)
            if (
                leaf.kind not in (Kind.STRING, Kind.BLOB)
                or len(leaf.data) < 2
                or leaf.id not in flat.tokens
                or _is_frozen(flat, leaf.id)
            ):
                continue
            covering = _covering(flat, leaf.id)
            position = (
                *(token.id for token in covering),
                -1 if flat.tokens[WHOLE_LEG].is_text else flat.parents[leaf.id].id,
            )
            if position not in tried and (covering or not flat.tokens[WHOLE_LEG].is_text):
                tried.add(position)
                self._check_field(move, leaf, covering)
        flat = self._flat(move)
        for echo in (flat.leaves[at] for at, _ in flat.echoes):
            if not _is_frozen(flat, echo.id) and not self._accepts(move, Edit(echo.id, fixed_at(echo.data))):
                self.confirmed.add((move.session, move.leg, echo.id))
        for item in flat.computed:
            if isinstance(item.rule, Count) and not _is_frozen(flat, item.rule.last):
                self._check_repairs(move, item.rule.last, Repeat(2), Repeat(0), [flat.leaves[item.at]])

    def check_counters(self, session: int) -> None:
        """A type that happens to rise looks the same. It shows when a repeated leg is accepted only unchanged."""
        moves = self._recording.clean[session]
        numbered = [move for move in moves if self._flat(move).counters]
        for move in [move for move in numbered if move.leg in self._recording.replies[session]][:4]:
            flat, so_far = self._flat(move), moves[: moves.index(move) + 1]
            counters = [flat.leaves[at] for at, _ in flat.counters if not flat.leaves[at].frozen]
            if not counters or self._play(move, (*so_far, move)):
                return
            unchanged = tuple(Edit(counter.id, fixed_at(counter.data)) for counter in counters)
            if self._play(move, (*so_far, move._replace(edits=unchanged))):
                for other in numbered:
                    self._change(other, _uncounted)
                self._note_change(move, f"token {counters[0].id} rises from leg to leg, but is not a counter")
                return

    def _check_field(self, move: Move, leaf: Token, covering: list[Token]) -> None:
        if self._check_repairs(move, leaf.id, _GROW, _SHRINK, covering):
            self._check_codecs(move, leaf)
        elif leaf.kind is Kind.STRING and not self._flat(move).tokens[WHOLE_LEG].is_text:
            original = self._leg(move)
            for leg in islice(with_missed_length(original, leaf.id), _MOST_GUESSES):
                if self._accepts_as(move, leg, leaf.id, _GROW):
                    self._note_change(move, f"token {leaf.id} has a length that inference had missed")
                    return

    def _check_repairs(self, move: Move, token: int, grow: Change, shrink: Change, derived: list[Token]) -> bool:
        """Returns whether the target now accepts the token grown."""
        if self._accepts(move, Edit(token, grow)):
            for repair in derived:
                key = (move.session, move.leg, repair.id)
                if key not in self.confirmed and not self._accepts(move, Edit(token, grow), pinned=[repair]):
                    self.confirmed.add(key)
            return True
        doubtful = [
            item
            for item in derived
            if item.kind is not Kind.CHECKSUM
            and not item.frozen
            and (move.session, move.leg, item.id) not in self.confirmed
        ]
        for wrong in islice(_subsets(doubtful), _MOST_GUESSES):
            if all(self._accepts(move, Edit(token, change), pinned=wrong) for change in (grow, shrink)):
                self._change(move, lambda leaf, wrong=wrong: underived(leaf) if leaf in wrong else leaf)  # type: ignore[misc]
                for item in wrong:
                    self._note_change(move, f"token {item.id} is not the {item.rule and describe_rule(item.rule)}")
                return True
        return False

    def _check_codecs(self, move: Move, leaf: Token) -> None:
        """What holds for this leg's outer and inner one-byte lengths is taken to hold in every leg."""
        flat = self._flat(move)
        short = [
            token
            for token in _covering(flat, leaf.id)
            if token.kind is Kind.LENGTH and token.codec in _ONE_BYTE and token.data < b"\x80"
        ]
        if not short or not self._codec_checks or leaf.kind is not Kind.STRING:
            return
        self._codec_checks -= 1
        if self._accepts(move, Edit(leaf.id, _GROW_PAST_127)):
            return
        roles = sorted({_is_outer(flat, token) for token in short})
        for codecs in product(_ONE_BYTE, repeat=len(roles)):
            chosen = dict(zip(roles, codecs, strict=True))
            if self._accepts_as(move, _recoded(self._leg(move), chosen), leaf.id, _GROW_PAST_127):
                for other in (other for moves in self._recording.clean for other in moves):
                    self._replace_leg(other, _recoded(self._leg(other), chosen))
                self._note_change(
                    move, f"one-byte lengths go on as {' and '.join(codec.name for codec in codecs)} past 127"
                )
                self._codec_checks = 0
                return

    def _accepts_as(self, move: Move, leg: Leg, token: int, change: Change) -> bool:
        """Keeps the revised leg if the target accepts the change in it, or does not survive it."""
        before = self.profile, self._executor
        self._spend()
        self._replace_leg(move, leg)
        if not (accepted := self._accepts(move, Edit(token, change), counted=True)):
            self.profile, self._executor = before
        return accepted

    def _accepts(self, move: Move, edit: Edit, pinned: Sequence[Token] = (), counted: bool = False) -> bool:
        """Plays up to the first reply after the leg."""
        edits = (edit, *(Edit(token.id, fixed_at(token.data)) for token in pinned))
        last = min(leg for leg in self._recording.replies[move.session] if leg >= move.leg)
        moves = (
            other._replace(edits=edits) if other == move else other
            for other in self._recording.clean[move.session]
            if other.leg <= last
        )
        return self._play(move, tuple(moves), counted)

    def _play(self, move: Move, moves: tuple[Move, ...], counted: bool = False) -> bool:
        if not counted:
            self._spend()
        case = Case((moves,), move.session, move.leg, "experiment")
        observation = self._executor.run(case)
        if failure := self._oracles.judge(case, observation):
            self.failures.append((case, failure))
            if failure.kind is FailureKind.HANG or not self._executor.sees_process:  # too slow to go on
                raise _BudgetSpent
            self._executor.recover()
        return observation.outcome is Outcome.SUCCEEDED or bool(failure)

    def _replace_leg(self, move: Move, leg: Leg) -> None:
        self.profile = replace(self.profile, recording=self._recording.with_leg(move.session, move.leg, leg))
        self._executor = ServerExecutor(self._context, self.profile, self._out_of_time)

    def _spend(self) -> None:
        self._trials += 1
        if self._trials > _MOST_TRIALS or time.monotonic() > self._deadline:
            raise _BudgetSpent

    def _leg(self, move: Move) -> Leg:
        return self._recording.sessions[move.session].legs[move.leg]

    def _flat(self, move: Move) -> FlatMessage:
        return self._recording.flat_legs[move.session][move.leg]

    def _change(self, move: Move, change: Callable[[Token], Token]) -> None:
        self._replace_leg(move, with_tokens(self._leg(move), change))

    def _note_change(self, move: Move, change: str) -> None:
        self.changes.append(f"{self._recording.name(move.session, move.leg)}: {change}")


def _covering(flat: FlatMessage, token: int) -> list[Token]:
    """Innermost first."""
    at = flat.spans[token][0]
    return [
        flat.leaves[item.at]
        for item in flat.computed
        if item.start <= at < item.end and not isinstance(item.rule, Count)
    ]


def _uncounted(token: Token) -> Token:
    return underived(token) if token.kind is Kind.COUNTER and not token.frozen else token


def _is_frozen(flat: FlatMessage, token: int) -> bool:
    return flat.tokens[token].frozen or (token in flat.parents and _is_frozen(flat, flat.parents[token].id))


def _subsets(tokens: Sequence[Token]) -> Iterator[tuple[Token, ...]]:
    return (subset for size in range(1, len(tokens) + 1) for subset in combinations(tokens, size))


def _is_outer(flat: FlatMessage, token: Token) -> bool:
    return token.id == next(leaf.id for leaf in flat.leaves if isinstance(leaf.rule, Length))


def _recoded(leg: Leg, codecs: dict[bool, Codec]) -> Leg:
    flat = FlatMessage(leg)

    def change(token: Token) -> Token:
        fits = token.kind is Kind.LENGTH and token.codec in _ONE_BYTE and token.data < b"\x80" and not token.frozen
        return replace(token, codec=codecs.get(_is_outer(flat, token), token.codec)) if fits else token

    return with_tokens(leg, change)
