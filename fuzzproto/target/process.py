"""The target as the worker sees it, by way of the keeper."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fuzzproto.errors import JobError

_OUTPUT_SHOWN = 1 << 14
_OUTPUT_KEPT = 1 << 22
_SPIN = 0.001
# The leak checker cannot run under a tracer, and an abort shows a sanitizer's report in a forked child too.
_SANITIZER_DEFAULTS = "detect_leaks=0:abort_on_error=1"


class Death(NamedTuple):
    code: int  # the exit status, or minus the signal
    site: str

    def __str__(self) -> str:
        if self.code >= 0:
            return f"exit status {self.code}"
        name = signal.Signals(-self.code).name if -self.code in set(signal.Signals) else f"signal {-self.code}"
        return f"{name} at {self.site}" if self.site else name


class Process:
    """Use it as a context manager, and `launch` it as often as needed."""

    def __init__(self, trace: bool = True) -> None:
        self.traced = trace
        self.is_concurrent = False  # it has been seen with more than one thread or process
        self._death: Death | None = None
        self._running = False
        self._states: dict[int, int] = {}  # each task's open /proc stat file
        self._waiting_in: int | None = None  # the first task's open /proc wchan file
        self._unread = b""
        self._program = self._unstartable = ""

    def __enter__(self) -> "Process":
        if sys.platform != "linux":
            raise JobError("starting the target needs Linux; start it yourself, and give its URL with --target")
        self._output = tempfile.TemporaryFile("a+b", buffering=0)
        arguments = map(str, (os.getpid(), self._output.fileno(), int(self.traced)))
        self._events, events_end = os.pipe()
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "fuzzproto.target.keeper", *arguments],
            stdin=subprocess.PIPE,
            stdout=events_end,
            pass_fds=[self._output.fileno()],
            start_new_session=True,  # so that it outlives a signal to our whole group, and cleans up
        )
        os.close(events_end)
        self._poller = select.poll()
        self._poller.register(self._events, select.POLLIN)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(JobError):
            self.stop()
        self._keeper.communicate()
        os.close(self._events)
        self._output.close()

    @property
    def tasks(self) -> list[int]:
        return list(self._states)

    def launch(self, command: Sequence[str], variables: dict[str, str]) -> None:
        self.stop()
        self._output.truncate(0)
        self._death, self._running, self._program = None, True, command[0]
        options = ":".join(filter(None, (_SANITIZER_DEFAULTS, os.environ.get("ASAN_OPTIONS"))))
        assert self._keeper.stdin
        self._keeper.stdin.write(
            json.dumps([command, {**os.environ, **variables, "ASAN_OPTIONS": options}]).encode() + b"\n"
        )
        self._keeper.stdin.flush()
        while self._running and not self._states:
            self._listen(1)

    def stop(self) -> None:
        while self._running:
            self._keeper.terminate()
            self._listen(0.1)

    def death(self, wait: float = 0) -> Death | None:
        """How the target has died, if it has or does within the wait."""
        deadline = time.monotonic() + wait
        while not self._death and self._listen(max(0.0, deadline - time.monotonic())) and time.monotonic() < deadline:
            pass
        return self._death

    def silent(self) -> bool:
        """Idle, and not merely pausing: a lone thread in sleep() will answer when it wakes."""
        if not self.idle():
            return False
        if self._death or len(self._states) > 1 or self._waiting_in is None:
            return True
        try:
            return b"nanosleep" not in os.pread(self._waiting_in, 64, 0)
        except OSError:
            return True

    def idle(self) -> bool:
        """True when every thread sleeps, or the target is dead: no reply is being worked on."""
        for stat in self._states.values():
            try:
                line = os.pread(stat, 64, 0)
            except OSError:
                line = b")  "
            state = line[line.rfind(b")") + 2]
            if state == 82:  # R
                return False
            if state != 83:  # S
                return self.death() is not None
        return not self._listen(0) or self._death is not None

    def settle(self, timeout: float) -> bool:
        """Waits until the target is idle, so that a failure is blamed on the case that caused it."""
        started = now = time.monotonic()
        os.sched_yield()
        while not self.idle():
            if self._death:
                break
            if now - started > timeout:
                return False
            if now - started < _SPIN:
                os.sched_yield()
            else:
                self._listen(_SPIN)
            now = time.monotonic()
        return True

    def output(self) -> str:
        """The end of what the target has written."""
        size = os.fstat(self._output.fileno()).st_size
        return os.pread(self._output.fileno(), _OUTPUT_SHOWN, max(0, size - _OUTPUT_SHOWN)).decode(errors="replace")

    def trim_output(self) -> None:
        if os.fstat(self._output.fileno()).st_size > _OUTPUT_KEPT:
            self._output.truncate(0)

    def _listen(self, timeout: float) -> bool:
        if not self._poller.poll(timeout * 1000):
            return False
        data = os.read(self._events, 1 << 16)
        if not data:
            self._running = False
            raise JobError("the process that watches the target was killed; run the job again")
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            self._handle(*json.loads(line))
        if problem := self._unstartable:
            self._unstartable = ""
            no_shell = " (it runs without a shell: give each word by itself, and variables with env)" * any(
                char in self._program for char in " ="
            )
            raise JobError(f"cannot run '{self._program}': {problem}; check the command after --{no_shell}")
        return True

    def _handle(self, event: str, *details: Any) -> None:
        match event:
            case "task":
                self.is_concurrent = self.is_concurrent or bool(self._states)
                with suppress(OSError):
                    self._states[details[0]] = os.open("/proc/{0}/task/{0}/stat".format(*details), os.O_RDONLY)
                    if self._waiting_in is None:
                        self._waiting_in = os.open(f"/proc/{details[0]}/wchan", os.O_RDONLY)
            case "gone" if details[0] in self._states:
                os.close(self._states.pop(details[0]))
            case "death":
                self._death = self._death or Death(*details)
            case "untraced":
                self.traced = False
            case "unstartable":
                self._unstartable = details[0]
            case "ended":
                self._running = False
                if self._waiting_in is not None:
                    os.close(self._waiting_in)
                    self._waiting_in = None
                while self._states:
                    os.close(self._states.popitem()[1])
