"""Judges the memory and processor time that a case costs the target.

It counts processor time and not the clock's, so that load on the machine raises no alarm.
"""

import time
from collections.abc import Callable

from fuzzproto.execute.calibration import Calibration
from fuzzproto.execute.failure import Failure, FailureKind
from fuzzproto.execute.rig import Rig
from fuzzproto.process.target import Usage
from fuzzproto.session.case import Case

_QUICK_CASE = 0.005  # too short for a spike, so no reading is taken
_READ_EVERY = 0.1
_RUNAWAY = 10  # times the memory limit
_SLOWEST_SHARE = 0.1  # of a core; a task that gets less for so long is stuck in the kernel


class Strain:
    def __init__(self, harness: Rig, known: Calibration, out_of_time: Callable[[], bool]) -> None:
        self._harness, self._known, self._out_of_time = harness, known, out_of_time
        watch = harness.settings.watch
        self._memory_limit = max(watch.memory_limit, 2 * known.usual.memory)
        self._cpu_limit = max(watch.cpu_limit, 4 * known.usual.cpu)
        self._has_leaked = False
        self.reset()

    def reset(self) -> None:
        self._used, self._grown, self._next_reading = Usage(), 0, 0.0

    def wait_out(self, case: Case, brief: bool) -> Failure | None:
        """For a target that is still at work after the case. Returns nothing if it comes to rest."""
        process, known = self._harness.process, self._known
        assert process
        patience = max(known.patience, 3 * self._cpu_limit) + known.allowance(case)
        deadline = time.monotonic() + patience / _SLOWEST_SHARE
        while not process.settle(_READ_EVERY / 2) and not self._out_of_time():
            self._harness.journal.position()  # or a loop that logs would fill the memory
            used = self._read()
            if used.memory > _RUNAWAY * self._memory_limit:
                return self._memory_spike(used)
            early = brief and used.cpu >= known.timing.stall and used.memory < self._memory_limit / 8
            if early or used.cpu >= patience or time.monotonic() > deadline:
                return Failure(FailureKind.HANG, "endless loop", process.busy_site(), provisional=early)
        return None

    def spike(self, case: Case, started: float) -> Failure | None:
        now = time.monotonic()
        if now - started < _QUICK_CASE and now < self._next_reading:
            return None
        used = self._read()
        self._used, self._next_reading = Usage(), now + _READ_EVERY
        if used.memory > self._memory_limit:
            return self._memory_spike(used)
        if used.cpu > self._cpu_limit and self._known.settles:
            excess = used.cpu / (self._cpu_limit + self._known.allowance(case))
            if excess > 1:
                return Failure(FailureKind.CPU, "CPU spike", excess=excess, measured=f"{used.cpu:.1f} s")
        self._grown += used.memory
        if self._grown > _RUNAWAY * self._memory_limit:
            self._relieve()
        return None

    def _read(self) -> Usage:
        assert self._harness.process
        self._used = self._used.plus(self._harness.process.usage())
        return self._used

    def _memory_spike(self, used: Usage) -> Failure:
        excess = used.memory / self._memory_limit
        return Failure(FailureKind.MEMORY, "memory spike", excess=excess, measured=f"{used.memory >> 20:,} MiB")

    def _relieve(self) -> None:
        """A slow leak has no case to blame, but must not take the machine down."""
        harness = self._harness
        if harness.process and not harness.process.exit_status():
            if not self._has_leaked:
                harness.note(
                    f"the target has grown by {self._grown >> 20:,} MiB and may leak; it is restarted each time"
                )
            self._has_leaked = True
            harness.launch(keep_output=True)
            self.reset()
