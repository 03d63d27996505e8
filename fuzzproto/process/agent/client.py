"""Stands in for a target that an agent runs."""

import socket
import ssl
from collections.abc import Callable
from typing import Any

from fuzzproto.errors import JobError
from fuzzproto.process.agent.mutual_tls import context_for
from fuzzproto.process.agent.rpc import VERSION, RpcChannel
from fuzzproto.process.target import ExitStatus, Frame, Stack, Usage
from fuzzproto.transport.base import Transport
from fuzzproto.transport.ip import IpTransport

_CONNECT_SECONDS = 10
_CALL_SECONDS = 150  # a launch may have to wait for its port


class RemoteTarget:
    def __init__(self, agent: IpTransport, secret: str, note: Callable[[str], None]) -> None:
        self._agent, self._secret, self._note = agent, secret, note

    def __enter__(self) -> "RemoteTarget":
        agent, context = self._agent, context_for(self._secret, is_agent=False)
        try:
            with socket.create_connection((agent.address, agent.port), _CONNECT_SECONDS) as plain:
                self._rpc = RpcChannel(context.wrap_socket(plain))
        except ssl.SSLCertVerificationError:
            raise JobError(f"the agent at {agent} has a different secret; give both ends the same one") from None
        except OSError as error:
            raise JobError(
                f"cannot reach an agent at {agent}: {error.strerror or error}; start 'fuzzproto agent' there"
            ) from None
        self._rpc.sock.settimeout(_CALL_SECONDS)
        self._call("hello", VERSION)
        return self

    def __exit__(self, *_: object) -> None:
        self._rpc.close()

    def launch(self, transport: Transport, hold: bool) -> Transport:
        return transport.with_port(int(self._call("launch", transport.datagrams, transport.port, hold)))

    def exit_status(self, wait: float = 0) -> ExitStatus | None:
        exit_status = self._call("death", wait)
        return ExitStatus(*exit_status) if exit_status else None

    def settle(self, timeout: float) -> bool:
        return bool(self._call("settle", timeout))

    def read_output(self) -> bytes:
        return bytes.fromhex(self._call("news"))

    def usage(self) -> Usage:
        return Usage(*self._call("usage"))

    def busy_site(self) -> str:
        return str(self._call("busy_site"))

    def stack(self) -> Stack:
        return tuple(Frame(*frame) for frame in self._call("stack"))

    def _call(self, *request: object) -> Any:
        try:
            self._rpc.send(request)
            while "note" in (answer := self._rpc.receive()):
                self._note(answer["note"])
        except OSError as error:
            raise JobError(f"lost the agent at {self._agent}: {error.strerror or error}; start it again") from None
        if "error" in answer:
            raise JobError(f"the agent at {self._agent} says: {answer['error']}")
        return answer["result"]
