"""The user's command as a server: started on a transport, and ready once it listens."""

import time
from collections.abc import Callable, Sequence

from fuzzproto.config.settings import PORT_PLACEHOLDER
from fuzzproto.errors import JobError
from fuzzproto.process.launch_command import filled_in
from fuzzproto.process.supervisor_client import Probes, SupervisedProcess
from fuzzproto.transport.base import Transport

_LOADING_SECONDS = 2.0
_START_UP_SECONDS = 30
_PATIENT_START = 5  # after this, a server that listens in another way is taken to be ready
_TIME_WAIT_SECONDS = 70
_LINES_SHOWN = 8


class ServerProcess(SupervisedProcess):
    def __init__(
        self,
        command: Sequence[str],
        trace: bool,
        note: Callable[[str], None],
        interface: str | None = None,
        probes: Probes | None = None,
    ) -> None:
        """With an `interface`, it is in a network namespace that we have left."""
        super().__init__(trace, note, probes)
        self._command, self._interface = command, interface
        self._last: Transport | None = None  # of its last launch
        self._needs_free_port = False
        self._comes_to_rest = True

    def launch(self, transport: Transport, hold: bool) -> Transport:
        self.stop()
        launched = transport.for_launch(self._last)
        if not transport.needs_port and launched.is_taken():
            raise JobError(f"something already listens on {launched}; stop it, choose another port, or add --isolate")
        if self._needs_free_port:
            _wait_until_bindable(launched)
        try:
            self._start(launched, hold)
        except JobError:
            # A server without SO_REUSEADDR cannot bind while its old connections linger.
            if not self._last or self._needs_free_port or launched.can_be_bound():
                raise
            self._needs_free_port = True
            self._note(
                f"the target must wait up to a minute to bind {launched} again; "
                f"--isolate or {PORT_PLACEHOLDER} avoids that"
            )
            return self.launch(transport, hold)
        self._last = launched
        return launched

    def _start(self, transport: Transport, hold: bool) -> None:
        command, variables = filled_in(self._command, transport, self._interface)
        self.start(command, variables, hold, transport.standard_io)
        started = time.monotonic()
        while not self._is_ready(transport):
            waited = time.monotonic() - started
            if status := self.exit_status(wait=min(0.05, waited / 4)):
                problem = f"ended with {status} before it listened on {transport}; check its command"
            elif waited > _PATIENT_START and (elsewhere := transport.listening_elsewhere()):
                if self._is_ready(transport):  # it has begun to listen just now
                    break
                raise JobError(f"the target listens on {elsewhere}, not on {transport}; name that with --target")
            elif waited > _START_UP_SECONDS and transport.terminal:
                problem = f"did not open {transport.terminal} within {_START_UP_SECONDS} s; check its command"
            elif waited > _START_UP_SECONDS and transport.veth and not transport.port:
                problem = f"opened no packet socket or raw socket within {_START_UP_SECONDS} s; check its command"
            elif waited > _START_UP_SECONDS:
                problem = (
                    f"did not listen on {transport} within {_START_UP_SECONDS} s; "
                    "check that the URL has its transport, address and port"
                )
            else:
                continue
            raise JobError(f"the target {problem}{last_words(self.read_output().decode(errors='replace'))}")
        # It may listen before it has loaded its settings. One that never rests is not waited for again.
        self._comes_to_rest = self._comes_to_rest and self.settle(_LOADING_SECONDS)
        self.watch_port(transport)

    def _is_ready(self, transport: Transport) -> bool:
        self.settle(0.02)  # a server that has come to rest is usually waiting for us
        return transport.is_ready(self.supervisor) and not (transport.is_local and self.exit_status())


def _wait_until_bindable(transport: Transport) -> None:
    deadline = time.monotonic() + _TIME_WAIT_SECONDS
    while not transport.can_be_bound() and time.monotonic() < deadline:
        time.sleep(0.1)


def last_words(output: str) -> str:
    lines = output.splitlines()[-_LINES_SHOWN:]
    return "".join([". It wrote:", *(f"\n  | {line[:300]}" for line in lines)]) if lines else ""
