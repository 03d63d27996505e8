"""The loop for a server, which gets several cases at once while it is calm."""

import time
from collections.abc import Sequence

from fuzzproto.engine.loop import Loop
from fuzzproto.engine.wear import Wear
from fuzzproto.execute.failure import Failure
from fuzzproto.execute.servers.crowds import largest_crowd
from fuzzproto.execute.servers.executor import ServerExecutor
from fuzzproto.process.affinity import CpuAffinity
from fuzzproto.session.case import Case, merged

_CALM_CASES, _FIRST_CALM_CASES = 2000, 500  # without a failure


class CrowdLoop(Loop):
    _executor: ServerExecutor

    def _set_up(self) -> None:
        self._calm_since = self._played - _CALM_CASES + _FIRST_CALM_CASES
        self._crowd = 1 if self._keeps_transcripts else 0  # its size; unknown until the first calm spell
        program = self._executor.harness.program
        self._placement = CpuAffinity(program, self._seat.place, self._seat.workers) if program else None
        self._wear = Wear(self._executor.memory, lambda: program.whole_usage().cpu) if program else None

    def _play_next(self) -> None:
        if self._wear and self._wear.is_worth_a_restart(self._played, self._executor.restart_seconds):
            self._check_history()
            self._start_afresh()
        elif self._crowd == 1 or self._played < self._calm_since + _CALM_CASES:
            super()._play_next()
        elif not self._crowd:
            self._check_history()
            self._crowd = largest_crowd(self._executor)
            if self._placement and self._crowd > 1:
                self._placement.start_over()
        else:
            crowd: list[Case] = []
            for case in self._guide.deal(min(self._crowd, self._most - self._played)):
                if len(case.connections) > 1 or self._steering.is_wary_of(case):
                    self._play_together(crowd)
                    self._play(case)
                    crowd = []
                else:
                    crowd.append(case)
            self._play_together(crowd)

    def _play_together(self, crowd: Sequence[Case]) -> None:
        if len(crowd) <= 1:
            for case in crowd:
                self._play(case)
            return
        began, first = time.time(), self._batches.next_case
        players, failure = self._executor.run_together(crowd)
        self._history.extend(enumerate(crowd, first))
        if not players:
            self._single_out(crowd, failure)
            return
        for case, player in zip(crowd, players, strict=True):
            self._batches.add(case, began, player.outcome)
        self._played += len(crowd)
        self._guide.saw(crowd, [player.exchanges for player in players])

    def _single_out(self, crowd: Sequence[Case], failure: Failure | None) -> None:
        """Plays a crowd again case by case. If none of them fails alone, it took the crowd or what came before."""
        suspects = [*self._history, (self._batches.next_case, merged(crowd))]
        self._calm_since = before = self._played
        self._start_afresh()
        for case in crowd:
            self._play(case)
        if not failure or self._calm_since != before:
            return
        if failure.provisional:  # harmless cases can add up to a stall, but only single ones would show that it is that
            self._crowd = 1
        elif not failure.excess:  # and to a spike
            self._history.clear()
            self._history.extend(suspects)
            self._handle(failure)

    def _handle(self, failure: Failure) -> None:
        self._calm_since = self._played + 1
        super()._handle(failure)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        if self._wear:
            self._wear.start_over(self._played)

    def _flush(self) -> float:
        rate = super()._flush()
        if self._placement:
            self._placement.tune(rate)
        return rate
