"""Measures the memory and processor time that a case costs the target, and waits for one that stays busy.

It counts processor time and not the clock's, so that load on the machine raises no alarm.
"""

import time
from collections.abc import Callable

from fuzzproto.execute.context import TargetContext
from fuzzproto.execute.observation import Stall, StallKind
from fuzzproto.execute.profile import Profile
from fuzzproto.process.supervisor_client import SupervisedProcess
from fuzzproto.process.target import Usage
from fuzzproto.process.usage import resident_memory
from fuzzproto.session.case import Case

_QUICK_CASE = 0.005  # too short for a spike, so no reading is taken
_READ_EVERY = 0.1
_RUNAWAY = 10  # times the memory limit
_SLOWEST_SHARE = 0.1  # of a core; a task that gets less for so long is stuck in the kernel


class ResourceMonitor:
    def __init__(self, context: TargetContext, profile: Profile, out_of_time: Callable[[], bool]) -> None:
        assert context.process
        self._process, self._output = context.process, context.output
        self._profile, self._out_of_time = profile, out_of_time
        self._limit = profile.usage_limit(context.settings)
        self.reset()

    def reset(self) -> None:
        """For a new process."""
        self._used, self._next_reading = Usage(), 0.0
        self.growth = 0  # bytes, over all cases

    @property
    def is_leaking(self) -> bool:
        """`growth` also adds up what children have used and given back, so it is checked against what is held."""
        most = _RUNAWAY * self._limit.memory
        if self.growth > most and isinstance(self._process, SupervisedProcess):
            self.growth = min(self.growth, resident_memory(self._process.tasks))
        return self.growth > most

    def wait_until_idle(self, case: Case, short_timeout: bool) -> Stall | None:
        """For a target that is still at work after the case."""
        profile, limit = self._profile, self._limit
        patience = max(profile.patience, 3 * limit.cpu) + profile.allowance(case)
        deadline = time.monotonic() + patience / _SLOWEST_SHARE
        while not self._process.settle(_READ_EVERY / 2) and not self._out_of_time():
            self._output.read()  # or a loop that logs would fill the memory
            used = self._add_reading()
            if used.memory > _RUNAWAY * limit.memory:
                return Stall(StallKind.RUNAWAY_MEMORY)
            is_early = short_timeout and used.cpu >= profile.timing.stall and used.memory < limit.memory / 8
            if is_early or used.cpu >= patience or time.monotonic() > deadline:
                return Stall(StallKind.ENDLESS_LOOP, self._process.busy_site(), is_provisional=is_early)
        return None

    def read(self, case_started: float = 0.0) -> Usage | None:
        """What the target has used since the last reading, if one is worth taking."""
        now = time.monotonic()
        if now - case_started < _QUICK_CASE and now < self._next_reading:
            return None
        used = self._add_reading()
        self._used, self._next_reading = Usage(), now + _READ_EVERY
        if used.memory <= self._limit.memory:
            self.growth += used.memory
        return used

    def _add_reading(self) -> Usage:
        self._used = self._used.plus(self._process.usage())
        return self._used
