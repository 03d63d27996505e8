"""The user's command as a server: started on a port, and ready once it listens."""

import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fuzzproto.errors import JobError
from fuzzproto.process.ports import free_port, is_free, is_listening, listening_elsewhere
from fuzzproto.process.supervised import Probes, SupervisedProcess, filled_in
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint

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
        self._port: int | None = None
        self._has_run = self._needs_free_port = False
        self._comes_to_rest = True

    def launch(self, endpoint: Endpoint, hold: bool) -> int | None:
        self.stop()
        wanted = endpoint
        if endpoint.scheme != "unix" and endpoint.port is None:
            self._port = free_port(endpoint, self._port)
            endpoint = replace(endpoint, port=self._port)
        elif endpoint.is_local and is_listening(endpoint):
            raise JobError(f"something already listens on {endpoint}; stop it, choose another port, or add --isolate")
        elif endpoint.scheme == "unix" and self._has_run and Path(endpoint.host).is_socket():
            Path(endpoint.host).unlink()  # the dead target's own
        elif self._needs_free_port:
            _wait_for_port(endpoint)
        try:
            self._start(endpoint, hold)
        except JobError:
            # A server without SO_REUSEADDR cannot bind while its old connections linger.
            is_restart = self._has_run and not self._needs_free_port
            if not is_restart or endpoint.scheme == "unix" or not endpoint.is_local or is_free(endpoint):
                raise
            self._needs_free_port = True
            self._note(
                f"the target must wait up to a minute to bind {endpoint} again; "
                f"--isolate or {PORT_PLACEHOLDER} avoids that"
            )
            return self.launch(wanted, hold)
        self._has_run = True
        return endpoint.port

    def _start(self, endpoint: Endpoint, hold: bool) -> None:
        self.start(*filled_in(self._command, endpoint.port, self._interface), hold)
        started = time.monotonic()
        while not self._is_ready(endpoint):
            waited = time.monotonic() - started
            if exit_status := self.exit_status(wait=min(0.05, waited / 4)):
                problem = f"ended with {exit_status} before it listened on {endpoint}; check its command"
            elif waited > _PATIENT_START and (elsewhere := listening_elsewhere(endpoint)):
                raise JobError(f"the target listens on {elsewhere}, not on {endpoint}; name that with --target")
            elif waited > _START_UP_SECONDS:
                problem = (
                    f"did not listen on {endpoint} within {_START_UP_SECONDS} s; "
                    "check that the URL has its transport, address and port"
                )
            else:
                continue
            raise JobError(f"the target {problem}{last_words(self.news().decode(errors='replace'))}")
        # It may listen before it has loaded its settings. One that never rests is not waited for again.
        self._comes_to_rest = self._comes_to_rest and self.settle(_LOADING_SECONDS)

    def _is_ready(self, endpoint: Endpoint) -> bool:
        self.settle(0.02)  # a server that has come to rest is usually waiting for us
        if endpoint.is_local or self._interface:
            return is_listening(endpoint, str(self.supervisor)) and not self.exit_status()
        if endpoint.datagrams:
            return True
        with socket.socket(endpoint.family) as sock:
            sock.settimeout(0.2)
            return not sock.connect_ex((endpoint.address, endpoint.port))


def _wait_for_port(endpoint: Endpoint) -> None:
    deadline = time.monotonic() + _TIME_WAIT_SECONDS
    while not is_free(endpoint) and time.monotonic() < deadline:
        time.sleep(0.1)


def last_words(output: str) -> str:
    lines = output.splitlines()[-_LINES_SHOWN:]
    return "".join([". It wrote:", *(f"\n  | {line[:300]}" for line in lines)]) if lines else ""
