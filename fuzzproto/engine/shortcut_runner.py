"""A runner that plays most cases only in part, and sorts them so that they can share a connection."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fuzzproto.engine.result import Result
from fuzzproto.engine.runner import CaseRunner
from fuzzproto.engine.time_shares import TimeShares, Way
from fuzzproto.execute.executor import Execution
from fuzzproto.execute.observation import Observation
from fuzzproto.replay.phases import Phases, SplitCase, split
from fuzzproto.session.case import Case

_LONGEST_ROW = 0.02  # seconds
_MOST_SIBLINGS = 32
_MOST_POSTPONED, _MOST_POSTPONED_UNPLANNED = 4096, 32  # further cases are skipped


class ShortcutRunner(CaseRunner):
    def __init__(self, *parts: Any, phases: Mapping[int, Phases], retry: Callable[[Sequence[Case]], None]) -> None:
        """`phases` is by session, and may fill up later. `retry` is given the cases that are to be played again."""
        super().__init__(*parts)
        self._phases, self._retry, self._shares = phases, retry, TimeShares()
        self._sorted: deque[SplitCase] = deque()
        self._postponed: deque[Case] = deque()  # they need a connection of their own, which takes long
        self._is_next_due = False  # the next sorted case has been postponed once, or a series waits for it

    @property
    def is_exhausted(self) -> bool:
        return not (self._sorted or self._postponed) and super().is_exhausted

    def run_next(self, most: int) -> Iterator[Sequence[Result]]:
        """Cases that were played in a row come in one list too. Only the last of those can have failed."""
        if not self._sorted and self._postponed and (self._shares.may_end_connection or super().is_exhausted):
            results = self._play_postponed(most)
        elif self._sorted or (self._sizer.size(self._failures.count) == 1 and self._sort_turn(most)):
            results = self._play_sorted(most)
        else:
            yield from super().run_next(most)
            return
        self._sizer.count(len(results))
        if results:
            yield results
        while self._skipped:
            yield [Result(self._skipped.pop(0))]

    def _play_sorted(self, most: int) -> list[Result]:
        """Several in a row. The work on their results is twice as fast when no system call comes between."""
        waiting, results, seconds = self._sorted, list[Result](), 0.0
        while waiting and len(results) < most and seconds < _LONGEST_ROW:
            parts = waiting.popleft()
            is_due, self._is_next_due = self._is_next_due, False
            if parts.ends_connection and not (is_due or self._shares.may_end_connection):
                self._postpone(parts.case)
            elif not self._is_skipped(parts.case):
                seen = self._play_short(parts, has_sibling=bool(waiting) and waiting[0].before == parts.before)
                results.append(Result(parts.case, seen, failure := self._oracles.judge(parts.case, seen)))
                seconds += seen.seconds
                if failure:
                    break
        return results

    def _is_skipped(self, case: Case) -> bool:
        if self._backoff.is_idle or not self._backoff.avoids(case):
            return False
        self._skipped.append(case)
        return True

    def _sort_turn(self, most: int) -> bool:
        """The first cases of a turn are left to be played whole, as long as that is due. Returns whether none is."""
        if not self._queue:
            self._queue += self._scheduler.take(min(self._shares.window, most), at_once=False)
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

    def _play_postponed(self, most: int) -> list[Result]:
        """The first, and those behind it that can follow it in a series."""
        postponed, waiting = self._postponed, self._sorted
        while postponed and len(waiting) < _MOST_SIBLINGS and (parts := self._split(postponed[0])):
            if waiting and parts.before != waiting[0].before:
                break
            postponed.popleft()
            waiting.append(parts)
        if waiting:
            self._is_next_due = True
            return self._play_sorted(most)
        if self._is_skipped(case := postponed.popleft()):
            return []
        observation = self._executor.run(case, self._options)
        self._shares.charge(Way.OWN_CONNECTION, observation.seconds, has_connected=True)
        return self._judged([(case, observation)])

    def _play(self, size: int, most: int) -> Sequence[Execution]:
        """A batch, or one whole case."""
        if not (cases := self._supply(size, most)):
            return []
        may_shorten, shares = self._scheduler.may_shorten, self._shares
        splits = list(map(self._split, cases)) if len(cases) > 1 and may_shorten and not shares.is_whole_due else []
        executions: Sequence[Execution]
        if any(splits):
            way = Way.TO_THE_END if shares.may_go_on else Way.TRANSACTION
            observations = self._executor.run_short_batch(cases, splits, way is Way.TO_THE_END)
            executions = list(zip(cases, observations, strict=True))
        else:
            way, executions = Way.WHOLE, self._executor.run_next(lambda: cases, self._options)
        _, observation = executions[0]
        if observation and may_shorten:
            shares.charge(way, observation.seconds * len(cases))
        return executions

    def _play_short(self, parts: SplitCase, has_sibling: bool) -> Observation:
        observation = self._executor.run_short(parts, has_sibling, parts.ends_connection or self._shares.may_go_on)
        if not (shortcut := observation.shortcut):
            return observation
        self._is_next_due = shortcut.awaits_sibling
        if parts.ends_connection:
            way = Way.OWN_CONNECTION
        else:
            way = Way.TO_THE_END if shortcut.has_gone_on else Way.TRANSACTION
        self._shares.charge(way, observation.seconds, has_connected=not shortcut.earlier)
        if shortcut.is_void:
            self._retry([parts.case._replace(planned=None)])
        elif shortcut.doubted:  # only the plan's; other stages soon make the like of their cases again
            self._retry([case._replace(planned=None) for case in shortcut.doubted if case.planned is not None])
        return observation

    def _postpone(self, case: Case) -> None:
        has_room = len(self._postponed) < (_MOST_POSTPONED_UNPLANNED if case.planned is None else _MOST_POSTPONED)
        (self._postponed if has_room else self._skipped).append(case)

    def _split(self, case: Case) -> SplitCase | None:
        phases = self._phases.get(case.session)
        return split(case, phases) if phases else None


def _state(parts: SplitCase) -> tuple[int, int, int]:
    """The sort is stable, so the children of one parent stay together."""
    return parts.case.session, len(parts.before), parts.recorded
