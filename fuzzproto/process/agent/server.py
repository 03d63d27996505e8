"""Runs one fixed command for one fuzzer at a time. All that a fuzzer can choose is the port."""

import socket
import ssl
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NoReturn

from fuzzproto.errors import JobError, internal_error
from fuzzproto.process.agent.mutual_tls import context_for
from fuzzproto.process.agent.rpc import VERSION, RpcChannel
from fuzzproto.process.server import ServerProcess
from fuzzproto.transport.ip import ANY_ADDRESS, IpTransport
from fuzzproto.transport.tcp import Tcp
from fuzzproto.transport.udp import Udp

_HANDSHAKE_SECONDS = 5
_MOST_CONNECTIONS = 32
_TURN_SECONDS = 3  # for the last fuzzer's target to be cleared away
_KEEP_ALIVE = ((socket.TCP_KEEPIDLE, 30), (socket.TCP_KEEPINTVL, 10), (socket.TCP_KEEPCNT, 3))


class Agent:
    def __init__(self, command: Sequence[str], trace: bool, secret: str, tell: Callable[[str], None]) -> None:
        self._command, self._trace, self._tell = command, trace, tell
        self._context = context_for(secret, is_agent=True)
        self._turn = threading.Lock()
        self._room = threading.BoundedSemaphore(_MOST_CONNECTIONS)

    def serve(self, listen: IpTransport) -> NoReturn:
        try:
            listener = socket.create_server((listen.address, listen.port), family=listen.family)
        except OSError as error:
            raise JobError(f"cannot listen on {listen}: {error.strerror}; choose another --listen") from None
        self._tell(f"Waiting for a fuzzer on {listen}. Ctrl-C stops the agent and its target.")
        with listener:
            while True:
                self._room.acquire()
                threading.Thread(target=self._receive, args=listener.accept(), daemon=True).start()

    def _receive(self, plain: socket.socket, peer: tuple[str, int]) -> None:
        """In a thread, so that a stranger who says nothing keeps nobody out."""
        try:
            plain.settimeout(_HANDSHAKE_SECONDS)
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in _KEEP_ALIVE:
                plain.setsockopt(socket.IPPROTO_TCP, option, value)
            with plain, closing(RpcChannel(self._context.wrap_socket(plain, server_side=True))) as rpc:
                hello = rpc.receive()
                rpc.sock.settimeout(None)
                self._admit(rpc, hello, peer[0])
        except (ssl.SSLError, TimeoutError):
            self._tell(f"Refused {peer[0]}: it does not have the secret.")
        except (OSError, ValueError):
            self._tell(f"{peer[0]} has left.")
        finally:
            self._room.release()

    def _admit(self, rpc: RpcChannel, hello: object, name: str) -> None:
        if hello != ["hello", VERSION]:
            rpc.send({"error": "it is of another release; install the same fuzzproto at both ends"})
        elif not self._turn.acquire(timeout=_TURN_SECONDS):
            rpc.send({"error": "another fuzzer is using it; wait, or start a second agent"})
        else:
            try:
                self._tell(f"Serving {name}.")
                with ServerProcess(self._command, self._trace, lambda text: rpc.send({"note": text})) as process:
                    rpc.send({"result": None})
                    while True:
                        rpc.send(_answer(process, rpc.receive()))
            finally:
                self._turn.release()


def _answer(process: ServerProcess, request: Any) -> dict[str, object]:
    try:
        return {"result": _perform(process, request)}
    except JobError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": internal_error(error)}


def _perform(process: ServerProcess, request: Any) -> object:
    match request:
        case ["launch", bool(datagrams), int() | None as port, bool(hold)]:
            kind = Udp if datagrams else Tcp
            return process.launch(kind(ANY_ADDRESS, port, ANY_ADDRESS), hold).port
        case ["death", int() | float() as wait]:
            return process.exit_status(wait)
        case ["settle", int() | float() as timeout]:
            return process.settle(timeout)
        case ["news"]:
            return process.read_output().hex()
        case ["usage"]:
            return process.usage()
        case ["busy_site"]:
            return process.busy_site()
        case ["stack"]:
            return process.stack()
    raise JobError("it does not know this request")
