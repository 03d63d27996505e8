"""Collects the results of the loop, so that they can be sent on a few times a second."""

import time
from collections import Counter
from collections.abc import Sequence

from fuzzproto.engine.result import Result
from fuzzproto.oracles.registry import final_outcome
from fuzzproto.replay.player import Outcome
from fuzzproto.session.case import Case
from fuzzproto.session.edits import WHOLE_LEG
from fuzzproto.stages.discovery_buffer import DiscoveryReport
from fuzzproto.store.case_codec import pack_cases
from fuzzproto.store.records import CaseTranscript, FeedbackStats, StatsKey, StatsUpdate

_NOT_REACHED = (Outcome.UNREACHED, Outcome.REFUSED)


def _field_of(case: Case) -> tuple[int, int, int, str]:
    """The field that was changed last, with the heuristic."""
    moves, focus = case.connections[0], case.focus
    if focus is None:
        for move in moves:
            if move.edits:
                return move.session, move.leg, move.edits[-1].token, case.heuristic
    elif focus.token is not None and focus.position < len(moves):
        return moves[focus.position].session, moves[focus.position].leg, focus.token, case.heuristic
    return case.session, case.leg, WHOLE_LEG, case.heuristic


class StatsBuffer:
    def __init__(self, first: int = 0, planned: int = 0) -> None:
        """`first` is the number of the next case, and `planned` the plan's next case."""
        self.next_case, self._planned = first, planned
        self.played = 0  # by this worker, without those that were skipped
        self._clear()

    def add(self, results: Sequence[Result]) -> None:
        for case, observation, failure in results:
            outcome = None
            if observation:
                outcome = final_outcome(observation, failure) if failure else observation.outcome
                self._keys.append((case.session, case.leg, case.heuristic, outcome))
                if outcome not in _NOT_REACHED:
                    self._fields.append(_field_of(case))
                self.played += 1
                if case.rules:
                    self._rules.update(case.rules)
                if observation.transcript:
                    client = observation.client.address if observation.client else ""
                    self._transcripts[self.next_case] = CaseTranscript(client, observation.transcript)
            if case.planned is not None:
                self._from_plan += 1
                if case.planned >= self._planned:
                    self._planned = case.planned + 1
            self._cases.append(case)
            self._outcomes.append(outcome)
            self._times.append(observation.began if observation else time.time())
            self.next_case += 1

    def take(self, seconds: float, discoveries: DiscoveryReport, feedback: FeedbackStats) -> StatsUpdate:
        """All since the last call."""
        update = StatsUpdate(
            first=self.next_case - len(self._outcomes),
            seconds=seconds,
            outcomes=self._outcomes,
            times=self._times,
            packed_cases=pack_cases(self._cases),
            tallies=Counter({StatsKey(*key): cases for key, cases in Counter(self._keys).items()}),
            transcripts=self._transcripts,
            rules=self._rules,
            planned=self._planned,
            from_plan=self._from_plan,
            discoveries=discoveries,
            feedback=feedback,
            fields=Counter(self._fields),
        )
        self._clear()
        return update

    def _clear(self) -> None:
        self._from_plan = 0
        self._cases: list[Case] = []
        self._keys: list[tuple[int, int, str, Outcome]] = []  # plain tuples are quicker to make
        self._fields: list[tuple[int, int, int, str]] = []
        self._outcomes: list[Outcome | None] = []
        self._rules: Counter[str] = Counter()
        self._times: list[float] = []
        self._transcripts: dict[int, CaseTranscript] = {}
