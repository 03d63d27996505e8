"""The user's command as a client: started for one case, and watched until it exits or has nothing left to do."""

import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from fuzzproto.process.launch_command import filled_in
from fuzzproto.process.supervisor_client import Probes, SupervisedProcess
from fuzzproto.transport.base import Transport

# The system calls that can wait for ever, each with the position of its timeout among its arguments, if it has one.
# Reading is not among them: a client may rightly ask for a password.
_WAITS: dict[int, int | None] = {
    "x86_64": {7: 2, 23: 4, 34: None, 61: None, 130: None, 202: 3, 232: 3, 247: None, 270: 4, 271: 2, 281: 3},
    "aarch64": {22: 3, 72: 4, 73: 2, 95: None, 98: 3, 133: None, 260: None},
}.get(platform.machine(), {})
_IN_MILLISECONDS = {7, 22, 232, 281}  # where -1 means for ever; the others take a null pointer for that


class ClientProcess(SupervisedProcess):
    def __init__(
        self, command: Sequence[str], trace: bool, interface: str | None, note: Callable[[str], None], probes: Probes
    ) -> None:
        super().__init__(trace, note, probes)
        self._command, self._interface = command, interface
        self.launches = 0

    def launch(self, transport: Transport, hold: bool) -> Transport:
        self.launches += 1
        command, variables = filled_in(self._command, transport, self._interface)
        if not self.probes.forks:  # a fork server's children all have its variables
            variables["FUZZPROTO_TRANSACTION"] = str(self.launches)
        self.start(command, variables, hold)
        return transport

    def waits_for_ever(self) -> bool:
        """Whether every thread waits with no timeout, unlike a client that will try again later."""
        return bool(self.tasks) and all(map(waits_for_ever, self.tasks))


def waits_for_ever(task: int) -> bool:
    with suppress(OSError, ValueError, KeyError):
        call, *arguments = Path(f"/proc/{task}/syscall").read_text().split()
        position = _WAITS[int(call)]
        timeout = 0 if position is None else int(arguments[position], 16)
        return timeout & 0xFFFFFFFF == 0xFFFFFFFF if int(call) in _IN_MILLISECONDS else timeout == 0
    return False
