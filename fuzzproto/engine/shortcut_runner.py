"""A runner that plays most cases only in part, and sorts them so that they can share a connection."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fuzzproto.engine.result import Result
from fuzzproto.engine.runner import CaseRunner
from fuzzproto.engine.time_shares import TimeShares, Way
from fuzzproto.execute.executor import Execution
from fuzzproto.execute.observation import Observation
from fuzzproto.replay.phases import Phases, SplitCase, split
from fuzzproto.session.case import Case

_WINDOW = 64  # cases that are sorted together
_MOST_POSTPONED, _MOST_POSTPONED_UNPLANNED = 4096, 32  # further cases are skipped


class ShortcutRunner(CaseRunner):
    def __init__(self, *parts: Any, phases: Mapping[int, Phases], retry: Callable[[Sequence[Case]], None]) -> None:
        """`phases` is by session, and may fill up later. `retry` is given the cases that are to be played again."""
        super().__init__(*parts)
        self._phases, self._retry, self._shares = phases, retry, TimeShares()
        self._sorted: deque[SplitCase] = deque()
        self._postponed: deque[Case] = deque()  # they need a connection of their own, which takes long

    @property
    def is_exhausted(self) -> bool:
        return not (self._sorted or self._postponed) and super().is_exhausted

    def _play(self, size: int, most: int) -> Sequence[Execution]:
        if not self._sorted and self._postponed and (self._shares.may_end_connection or super().is_exhausted):
            return self._play_postponed(self._postponed.popleft())
        if not self._sorted and size == 1 and self._sort_turn(most) and not self._sorted:
            return []
        if not self._sorted:
            return self._play_unsorted(self._supply(size, most))
        parts = self._sorted.popleft()
        if parts.ends_connection and not self._shares.may_end_connection:
            self._postpone(parts.case)
            return []
        return self._play_short(parts, has_sibling=bool(self._sorted) and self._sorted[0].before == parts.before)

    def _sort_turn(self, most: int) -> bool:
        """The first cases of a turn are left to be played whole, as long as that is due. Returns whether none is."""
        if not self._queue:
            self._queue += self._scheduler.take(min(_WINDOW, most), at_once=False)
        if not self._phases or not self._scheduler.may_shorten or self._shares.is_whole_due:
            return False
        cases, self._queue, splits = self._queue, deque(), []
        for case in cases:
            if parts := self._split(case):
                splits.append(parts)
            elif self._may_postpone(case):
                self._postpone(case)
            else:
                self._queue.append(case)
        self._sorted += sorted(splits, key=_state)
        return not self._queue

    def _may_postpone(self, case: Case) -> bool:
        phases = self._phases.get(case.session)
        return bool(phases and phases.starts) and not (case.is_required or self._shares.may_end_connection)

    def _play_postponed(self, case: Case) -> Sequence[Execution]:
        if parts := self._split(case):
            return self._play_short(parts, has_sibling=False)
        if self._backoff.avoids(case):
            self._skipped.append(case)
            return []
        observation = self._executor.run(case, self._options)
        self._shares.charge(Way.OWN_CONNECTION, observation.seconds)
        return [(case, observation)]

    def _play_unsorted(self, cases: Sequence[Case]) -> Sequence[Execution]:
        may_shorten, shares = self._scheduler.may_shorten, self._shares
        splits = list(map(self._split, cases)) if len(cases) > 1 and may_shorten and not shares.is_whole_due else []
        executions: Sequence[Execution]
        if any(splits):
            way = Way.TO_THE_END if shares.may_go_on else Way.TRANSACTION
            observations = self._executor.run_short_batch(cases, splits, way is Way.TO_THE_END)
            executions = list(zip(cases, observations, strict=True))
        else:
            way, executions = Way.WHOLE, self._executor.run_next(lambda: cases, self._options)
        for _, observation in executions[:1] if may_shorten else ():
            shares.charge(way, observation.seconds * len(cases) if observation else 0)
        return executions

    def _play_short(self, parts: SplitCase, has_sibling: bool) -> Sequence[Execution]:
        if not self._backoff.is_idle and self._backoff.avoids(parts.case):
            self._skipped.append(parts.case)
            return []
        goes_on = parts.ends_connection or self._shares.may_go_on
        observation = self._executor.run_short(parts, has_sibling, goes_on)
        if not (shortcut := observation.shortcut):
            return [(parts.case, observation)]
        if parts.ends_connection:
            self._shares.charge(Way.OWN_CONNECTION, observation.seconds)
        else:
            way = Way.TO_THE_END if shortcut.has_gone_on else Way.TRANSACTION
            self._shares.charge(way, observation.seconds, has_connected=not shortcut.earlier)
        if shortcut.doubted:  # only the plan's; other stages soon make the like of their cases again
            self._retry([case._replace(planned=None) for case in shortcut.doubted if case.planned is not None])
        if shortcut.is_void:
            self._play_again(parts, observation)
            return []
        return [(parts.case, observation)]

    def _postpone(self, case: Case) -> None:
        has_room = len(self._postponed) < (_MOST_POSTPONED_UNPLANNED if case.planned is None else _MOST_POSTPONED)
        (self._postponed if has_room else self._skipped).append(case)

    def _play_again(self, parts: SplitCase, observation: Observation) -> None:
        self._sorted.appendleft(parts)
        failure = self._oracles.judge(parts.case, observation)
        is_grave = failure and failure.kind.needs_restart
        self._failures.take_unnumbered(Result(parts.case, observation, failure if is_grave else None))

    def _split(self, case: Case) -> SplitCase | None:
        phases = self._phases.get(case.session)
        return split(case, phases) if phases else None


def _state(parts: SplitCase) -> tuple[int, int, int]:
    """The sort is stable, so the children of one parent stay together."""
    return parts.case.session, len(parts.before), parts.recorded
