"""The supervisor's two ways to start the target: a quick one, and one that works everywhere."""

import ctypes
import errno
import os
import signal
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NoReturn

PR_SET_PDEATHSIG, _PR_SET_PTRACER = 1, 0x59616D61
_RESET = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTERM, signal.SIGINT)
prctl = ctypes.CDLL(None).prctl
_Pairs = tuple[tuple[int, int], ...]


class Starter:
    def __init__(self, output: int, debugger_parent: int) -> None:
        self._debugger_parent = debugger_parent
        self._environment = dict(os.environ)
        # Some programs stop at the end of their input, so give them one that stays open and empty.
        silent, _ = os.pipe()
        self._standard = ((silent, 0), (output, 1), (output, 2))
        self.can_spawn = Path(f"/proc/self/task/{os.getpid()}/children").exists()

    def spawn(self, command: list[str], variables: dict[str, str], passed: _Pairs = ()) -> int:
        """Much quicker than forking Python. But it runs at once, so it may have children before it is traced."""
        actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in (*self._standard, *passed)]
        start = partial(
            os.posix_spawnp,
            command[0],
            command,
            self._environment | variables,
            file_actions=actions,
            setsigmask=(),
            setsigdef=_RESET,
        )
        try:
            return start(setsid=True)
        except NotImplementedError:  # in a Python that was built for an old C library, such as conda's
            return start(setpgroup=0)

    def fork(
        self, command: list[str], variables: dict[str, str], attach: Callable[[int], None], passed: _Pairs = ()
    ) -> int:
        """It waits until `attach` has returned. `passed` holds further descriptors, each with its number there."""
        (gate, opener), (error_reader, error_writer) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            os.close(opener)
            self._become(command, self._environment | variables, passed, gate, error_writer)
        attach(child)
        for descriptor in (gate, opener, error_writer):
            os.close(descriptor)
        number = os.read(error_reader, 8)
        os.close(error_reader)
        if number:
            raise OSError(int(number), os.strerror(int(number)))
        return child

    def _become(
        self, command: list[str], environment: dict[str, str], passed: _Pairs, gate: int, error_writer: int
    ) -> NoReturn:
        try:
            os.setsid()
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            prctl(_PR_SET_PTRACER, self._debugger_parent, 0, 0, 0)  # where Yama lets only ancestors attach
            for number in _RESET:
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.read(gate, 1)
            for pair in (*self._standard, *passed):
                os.dup2(*pair)
            os.execvpe(command[0], command, environment)
        except (OSError, ValueError) as error:
            os.write(error_writer, b"%d" % getattr(error, "errno", errno.EINVAL))
        finally:
            os._exit(127)
