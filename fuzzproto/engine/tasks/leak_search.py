"""Notices that the target holds more than ever before, and bisects the cases of that stretch for one that leaks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from fuzzproto.engine.clock import RunClock
from fuzzproto.engine.failures import FailureHandler
from fuzzproto.engine.result import Result
from fuzzproto.engine.tasks.base import Task
from fuzzproto.execute.executor import Executor
from fuzzproto.execute.observation import TargetState
from fuzzproto.oracles.failure import FailureKind
from fuzzproto.oracles.registry import Oracles
from fuzzproto.process.footprint import Resource
from fuzzproto.session.case import Case
from fuzzproto.triage.growth import GrowthMeter
from fuzzproto.triage.replayer import Replayer, ReplayOptions
from fuzzproto.triage.triage import Triage

_LEAST_STRETCH, _READING_SHARE = 0.1, 0.005  # seconds between two readings, and their share of the time
_NOTICED = {Resource.TASKS: 1, Resource.DESCRIPTORS: 1, Resource.MEMORY: 1 << 16}  # since the last search
_MOST_SUSPECTS = {Resource.TASKS: 4, Resource.DESCRIPTORS: 4, Resource.MEMORY: 1}  # open connections make noise
_LEAST_PLAYED = 16  # cases for a reading of memory, which grows by whole pages
# Searches may take so many seconds for each resource, and this share of the run.
_CREDIT, _SHARE = {Resource.TASKS: 0.5, Resource.DESCRIPTORS: 1.0, Resource.MEMORY: 0.0}, 0.015
_CASES_FOR_MEMORY = 200  # any fresh heap grows, so a search for memory has to earn the time for these first
# A search is given up after so many seconds without progress, and this share of the run so far.
_SEARCH_SECONDS, _SEARCH_SHARE = 2.0, 0.05
# For the last test of its result. Memory gets less, since most of what grows there is no leak.
_TEST_SECONDS = {Resource.TASKS: 20.0, Resource.DESCRIPTORS: 20.0, Resource.MEMORY: 10.0}

_Stretch = list[tuple[int, Case]]  # the cases between two readings, with their numbers


@dataclass(slots=True)
class _Watch:
    """Of one resource."""

    at_rest: int = 0  # with no connection open, when the watch began
    peak: int = 0
    grown: int = 0  # since the last search
    suspects: list[tuple[int, _Stretch]] = field(default_factory=list)  # those that grew most, each with its growth
    spent: float = 0.0  # seconds of searching


class LeakSearch(Task):
    def __init__(
        self,
        executor: Executor,
        oracles: Oracles,
        failures: FailureHandler,
        triage: Triage,
        clock: RunClock,
        note: Callable[[str], None],
    ) -> None:
        self._executor, self._oracles, self._failures = executor, oracles, failures
        self._triage, self._clock, self._note = triage, clock, note
        self._meter = GrowthMeter(executor, self._survives, self._out_of_time)
        self._watches = {resource: _Watch() for resource in Resource}  # those with no finding yet
        self._deadline, self._restarts, self._next_reading = math.inf, 0, 0.0
        self._case_seconds = 0.0  # of one that is played whole
        self._start_over()

    def on_results(self, first_number: int, results: Sequence[Result]) -> None:
        if self._restarts != self._failures.restarts:
            self._start_over()
            return
        if (last := results[-1].observation) and not last.shortcut:
            self._case_seconds += (last.seconds - self._case_seconds) / 8
        self._stretch += [(number, case) for number, (case, seen, _) in enumerate(results, first_number) if seen]
        if self._clock.now() >= self._next_reading:
            self._read()

    def tick(self) -> None:
        for resource, watch in list(self._watches.items()):
            started = self._clock.now()
            ahead = _CASES_FOR_MEMORY * self._case_seconds if resource is Resource.MEMORY else 0
            has_time = watch.spent + ahead <= _CREDIT[resource] + _SHARE * (started - self._clock.started)
            if not (watch.suspects and watch.grown >= _NOTICED[resource] and has_time):
                continue
            stretches = [[case._replace(number=number) for number, case in each] for _, each in watch.suspects]
            watch.grown, watch.suspects = 0, []
            self._executor.disconnect()  # what an open connection holds is no leak
            watch.peak = self._executor.footprint().amount(resource)
            if watch.peak - watch.at_rest >= _NOTICED[resource]:
                self._restarts = self._failures.restarts
                self._renew_deadline()
                if self._search(resource, stretches):
                    del self._watches[resource]
                self._start_over()
            watch.spent += self._clock.now() - started

    def _start_over(self) -> None:
        self._executor.disconnect()
        footprint = self._executor.footprint()
        for resource, watch in self._watches.items():
            watch.at_rest = watch.peak = footprint.amount(resource)
        self._restarts, self._stretch = self._failures.restarts, _Stretch()

    def _read(self) -> None:
        started, footprint = self._clock.now(), self._executor.footprint()
        for resource, watch in self._watches.items():
            growth = max(0, footprint.amount(resource) - watch.peak)
            if growth:
                suspects = [(growth, self._stretch), *watch.suspects]
                watch.suspects = sorted(suspects, key=itemgetter(0), reverse=True)[: _MOST_SUSPECTS[resource]]
            watch.peak, watch.grown = watch.peak + growth, watch.grown + growth
        self._stretch = []
        self._next_reading = started + max(_LEAST_STRETCH, (self._clock.now() - started) / _READING_SHARE)

    def _search(self, resource: Resource, stretches: Sequence[list[Case]]) -> bool:
        """On the target as it is, whose caches are full by now. Only the last test takes a fresh one."""
        case = next(filter(None, (self._bisect(resource, cases) for cases in stretches)), None)
        if not case or not (growth := self._meter.measure([case], thorough=False)):
            return False
        if growth.resource is Resource.MEMORY and resource is not Resource.MEMORY:  # that search has its own budget
            return False
        observation = self._executor.run(case)._replace(target=TargetState(growth=growth))
        failure = self._oracles.judge(case, observation)
        if not failure or failure.kind is not FailureKind.LEAK or self._triage.recognises(failure, case):
            return False
        self._failures.check_target()
        started, self._deadline = self._clock.now(), self._in(_TEST_SECONDS[growth.resource])
        replayer = Replayer(self._executor, self._oracles, self._out_of_time)
        if reproducer := replayer.reproduce([case], ReplayOptions(FailureKind.LEAK)):
            self._triage.admit(reproducer, self._clock.seconds)
        elif self._out_of_time() and resource is not Resource.MEMORY:
            self._note(
                f"the target's {resource} grow with each repeat of a case; a longer run can tell if that is a leak"
            )
        # Other searches would only find this case again. A growth names the first resource that grows.
        if not reproducer:
            for other in self._watches.keys() & growth.resource.and_later - {resource}:
                self._watches[other].spent += self._clock.now() - started
        self._failures.restart()
        return bool(reproducer)

    def _bisect(self, resource: Resource, cases: list[Case]) -> Case | None:
        """What grows only the first time, such as a buffer or a pool, drops out when the stretch is played again."""
        if not self._growth(resource, cases):
            return None
        while len(cases) > 1:
            first, second = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            growth = self._growth(resource, first)
            rival = self._growth(resource, second) if resource is Resource.MEMORY or not growth else 0
            if not (growth or rival):
                return None
            cases = first if growth >= rival else second
        return cases[0]

    def _growth(self, resource: Resource, cases: Sequence[Case]) -> int:
        repeats = math.ceil(_LEAST_PLAYED / len(cases)) if resource is Resource.MEMORY and cases else 1
        growth = max(0, self._meter.change(resource, cases, repeats) or 0)
        if growth and resource is not Resource.MEMORY:  # memory grows by chance too often to count as progress
            self._renew_deadline()
        return growth

    def _survives(self, case: Case) -> bool:
        if self._restarts == self._failures.restarts:
            observation = self._executor.run(case)
            failure = self._oracles.judge(case, observation)
            self._failures.take_unnumbered(
                Result(case, observation, failure if failure and failure.kind.needs_restart else None)
            )
        return self._restarts == self._failures.restarts

    def _renew_deadline(self) -> None:
        self._deadline = min(self._in(_SEARCH_SECONDS), self._clock.deadline)

    def _in(self, seconds: float) -> float:
        now = self._clock.now()
        return now + seconds + _SEARCH_SHARE * (now - self._clock.started)

    def _out_of_time(self) -> bool:
        return self._clock.now() > self._deadline or self._clock.out_of_time()
