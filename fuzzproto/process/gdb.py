"""Talks to gdb through its machine interface (GDB/MI), one command at a time."""

import os
import select
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pygdbmi.gdbmiparser import parse_response

_MOST_SECONDS = 30
_RUN_SECONDS = 0.01  # how long a resumed program runs before it is interrupted
_SETTINGS = (
    "set debuginfod enabled off",  # it would download symbols
    "set auto-load off",  # it would run scripts that come with the target
    "set confirm off",
    "set print frame-arguments none",
    "set print thread-events off",
    "handle SIGSTOP stop nopass",
)


class GdbLost(Exception):
    """gdb has exited, or has run out of time."""


class GdbSession:
    """pygdbmi parses the records. Its controller is not used, because that polls and so delays every answer."""

    def __init__(self, commands: IO[bytes], output: IO[bytes], deadline: float) -> None:
        self._commands, self._output, self._deadline = commands, output, deadline
        self._lines: deque[bytes] = deque()
        self._unfinished_line = b""
        self._number = 0  # of the last command; gdb repeats it in the result

    def ask(self, command: str) -> dict[str, Any] | None:
        """Returns the command's results, or None if gdb reports an error."""
        self._number += 1
        try:
            self._commands.write(f"{self._number}{command}\n".encode())
        except OSError as error:
            raise GdbLost from error
        record = self._wait_for(f"{self._number}^")
        return None if record["message"] == "error" else record["payload"] or {}

    def run_briefly(self, interrupt: Callable[[], object]) -> None:
        """Resumes the program, and calls `interrupt` at short intervals until it has stopped again."""
        if self.ask("-exec-continue") is not None:
            self._wait_for("*stopped", interrupt)

    def _wait_for(self, prefix: str, interrupt: Callable[[], object] | None = None) -> dict[str, Any]:
        """Returns the next record that starts with `prefix`. The notifications before it are dropped."""
        interrupt_at = time.monotonic() + _RUN_SECONDS
        while True:
            while self._lines:
                line = self._lines.popleft().decode(errors="replace")
                if line.startswith(prefix):
                    return parse_response(line)
            now = time.monotonic()
            if now > self._deadline:
                raise GdbLost
            if now >= interrupt_at:
                if interrupt:
                    interrupt()
                interrupt_at = now + _RUN_SECONDS
            self._read(interrupt_at - now)

    def _read(self, seconds: float) -> None:
        poller = select.poll()
        poller.register(self._output, select.POLLIN)
        if poller.poll(seconds * 1000):
            data = os.read(self._output.fileno(), 1 << 16)
            if not data:
                raise GdbLost
            *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
            self._lines.extend(lines)


def _root_of(task: int) -> list[str]:
    """To read the files of a task in another mount namespace, gdb would enter that, which takes privileges."""
    with suppress(OSError):
        if Path(f"/proc/{task}/ns/mnt").readlink() != Path("/proc/self/ns/mnt").readlink():
            return [f"set sysroot /proc/{task}/root"]
    return []


@contextmanager
def attached(program: str, task: int) -> Iterator[GdbSession]:
    """Starts the gdb at `program` on a task. On leaving, gdb detaches and exits."""
    settings = [word for setting in (*_SETTINGS, *_root_of(task)) for word in ("-iex", setting)]
    words = [program, "-nx", "-q", "--interpreter=mi2", *settings, "-p", str(task)]
    deadline = time.monotonic() + _MOST_SECONDS
    pipe = subprocess.PIPE
    with subprocess.Popen(words, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as gdb:
        assert gdb.stdin and gdb.stdout
        try:
            yield GdbSession(gdb.stdin, gdb.stdout, deadline)
        finally:
            with suppress(subprocess.TimeoutExpired):
                gdb.communicate(b"-gdb-exit\n", timeout=max(0, deadline - time.monotonic()))
            gdb.kill()
