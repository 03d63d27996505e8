"""Starts a command and watches all its processes. Standalone scripts embed this file too."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fuzzproto.report.bundle.runtime_verdict import CannotTry, KnownFailure

PTRACE_TRACEME, PTRACE_CONT, PTRACE_SETOPTIONS = 0, 7, 0x4200
FOLLOW_ALL = 0b11110 | 1 << 20  # forks, threads and execs; and kill them all if this script dies
OWN_TRACEES = 0x40000000 | 0x20000000  # __WALL and __WNOTHREAD
FAULT_NAMES = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSYS", "SIGTRAP")


def split_command(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The words before and after `--`."""
    at = words.index("--") if "--" in words else len(words)
    return list(words[:at]), list(words[at + 1 :])


def signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


class WatchedCommand:
    """It is traced, because only a tracer learns how a child died whose parent ignores SIGCHLD or says nothing."""

    def __init__(self, command: Sequence[str], known: KnownFailure, output: IO[bytes]) -> None:
        self.known, self.file = known, output
        self.is_traced = self.is_stopping = False
        self.tasks: set[int] = set()  # its processes and threads
        self.code: int | None = None  # its exit status or minus its signal, once it has ended
        self.child_signal = 0
        self.error: OSError | None = None
        self.started = threading.Event()
        self.watcher = threading.Thread(target=self.watch, args=[command], daemon=True)
        self.watcher.start()
        self.started.wait()
        if self.error:
            raise CannotTry(f"Cannot start {command[0]}: {self.error.strerror}")

    def watch(self, command: Sequence[str]) -> None:
        """Only the thread that started a process may trace it."""
        try:
            self.process = self.start(command)
        except OSError as error:
            self.error = error
            return
        finally:
            self.started.set()
        self.code = self.follow() if self.is_traced else self.process.wait()

    def start(self, command: Sequence[str]) -> "subprocess.Popen[bytes]":
        def ask_to_be_traced() -> None:
            if self.ptrace(PTRACE_TRACEME, 0, None, None):
                raise PermissionError

        # The leak checker cannot run under a tracer.
        variables = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0:" + os.environ.get("ASAN_OPTIONS", "")}
        # Some programs stop at the end of their input, so it stays open and empty, as it did in the run.
        options: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": self.file, "stderr": self.file, "env": variables}
        if sys.platform == "linux":
            self.ptrace = ctypes.CDLL(None).ptrace
            self.ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
            with suppress(subprocess.SubprocessError):  # some containers forbid ptrace
                process = subprocess.Popen(command, start_new_session=True, preexec_fn=ask_to_be_traced, **options)
                self.is_traced = True
                return process
        return subprocess.Popen(command, start_new_session=True, **options)

    def follow(self) -> int:
        """Lets each task go on until all have ended. Returns the exit code that stands for the whole command."""
        code = 0
        while True:
            try:
                task, status = os.waitpid(-1, OWN_TRACEES)
            except ChildProcessError:
                return self.code or code
            if os.WIFSTOPPED(status):
                self.resume(task, status)
                continue
            self.tasks.discard(task)
            code = os.waitstatus_to_exitcode(status)
            if task == self.process.pid:
                self.process.returncode = code
                self.code = code or None  # a daemon's first process exits with 0
            elif code < 0 and signal_name(-code) in (*FAULT_NAMES, self.known.what):
                self.child_signal = -code

    def resume(self, task: int, status: int) -> None:
        is_new, is_event = task not in self.tasks, bool(status >> 16)
        self.tasks.add(task)
        if self.is_stopping:
            os.kill(task, signal.SIGKILL)
        if is_new:  # its first stop is for the tracer alone
            self.ptrace(PTRACE_SETOPTIONS, task, None, FOLLOW_ALL)
        self.ptrace(PTRACE_CONT, task, None, 0 if is_new or is_event else os.WSTOPSIG(status))

    def output(self) -> str:
        return Path(self.file.name).read_text(errors="replace")

    def crash(self) -> str:
        """Says how it has crashed, or what error it has reported. Returns an empty string if neither."""
        if self.code and self.code < 0:
            return f"died of signal {-self.code} ({signal_name(-self.code)})"
        if number := self.child_signal:
            return f"has a child process or thread that died of signal {number} ({signal_name(number)})"
        signs = filter(None, [r"ERROR: (?!Leak)\w+Sanitizer: ", self.known.sign])
        return "reported a failure" if re.search("|".join(signs), self.output()) else ""

    def doubt(self) -> str:
        return self.known.doubt or ("" if self.is_traced else "without ptrace, a child process may crash unseen")

    def becomes_idle(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while any(map(is_running, self.tasks.copy())):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.005)
        return True

    def stop(self) -> None:
        self.is_stopping = True
        with suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            elif self.watcher.is_alive():
                os.killpg(self.process.pid, signal.SIGKILL)
        for task in self.tasks.copy():
            with suppress(OSError):
                os.kill(task, signal.SIGKILL)
        self.watcher.join(5)


def is_running(task: int) -> bool:
    try:
        return Path(f"/proc/{task}/stat").read_bytes().rpartition(b")")[2].split()[0] in (b"R", b"D", b"t")
    except (OSError, IndexError):
        return False


@contextmanager
def watched(command: Sequence[str], place: str, known: KnownFailure) -> Iterator[WatchedCommand]:
    """`place` is the port, the path of the serial line, or the interface."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "output").open("ab") as output:
        words = [re.sub(r"\{(port|pty|interface)\}", lambda _: place, word) for word in command]
        target = WatchedCommand(words, known, output)
        try:
            yield target
        finally:
            target.stop()
