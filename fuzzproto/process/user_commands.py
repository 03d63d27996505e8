"""Runs the user's restart command and health check, for a target that we cannot watch ourselves."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import NamedTuple

from fuzzproto.errors import JobError

_OUTPUT_KEPT = 1 << 12
_HAS_GROUPS = hasattr(os, "killpg")  # of processes; Windows has none


class Finished(NamedTuple):
    problem: str  # empty if it exited with 0
    output: str


def run_command(command: Sequence[str], option: str, timeout: float) -> Finished:
    """Its output goes to a file, since a server that it leaves running would keep a pipe open."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            raise JobError(f"cannot run '{command[0]}': {error.strerror}; check {option}") from None
        try:
            with _killed_if_we_die(process.pid) if _HAS_GROUPS else nullcontext():
                status = process.wait(timeout)
            problem = f"exited with status {status}" if status else ""
        except subprocess.TimeoutExpired:
            problem = f"did not finish within {timeout:g} s"
        finally:
            if process.poll() is None:
                if _HAS_GROUPS:
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                process.wait()
        output.seek(0)
        return Finished(problem, output.read(_OUTPUT_KEPT).decode(errors="replace"))


@contextmanager
def _killed_if_we_die(group: int) -> Iterator[None]:
    """A shell waits on a pipe from us. Unlike a parent-death signal, this reaches the command's children too."""
    watcher = ["/bin/sh", "-c", f"read done || kill -9 -{group}"]
    with subprocess.Popen(watcher, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as shell:
        try:
            yield
        finally:
            with suppress(OSError):
                shell.communicate(b"\n")
