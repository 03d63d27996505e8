"""dtls://HOST:PORT, which is UDP with the DTLS layer on each conversation."""

import random
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice
from typing import TYPE_CHECKING, Self

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.extend.model import Model
from fuzzproto.extend.secrets import PSK, PSK_IDENTITY, optional_secret
from fuzzproto.session.model import Session, TlsDetails, recorded_tls
from fuzzproto.transport.base import Connector, Layer, Listener, PeerAddress, Stream
from fuzzproto.transport.certificates import self_signed
from fuzzproto.transport.ip import IpTransport, bind_source, ip_of
from fuzzproto.transport.sockets import DatagramListener, SocketStream, new_socket, start_connecting

if TYPE_CHECKING:
    from fuzzproto.transport.dtls_layer import DtlsContext

_LARGEST_RECORD = 1 << 14  # as in the layer, which is imported late
_LONGEST_KEY, _LONGEST_IDENTITY = 512, 255  # bytes, in OpenSSL
_SOURCE_PORTS = range(32768, 61000)
_PORTS_TRIED = 20


class _DtlsListener(DatagramListener):
    def __init__(self, sock: socket.socket, new_layer: Callable[[], Layer], is_hello: Callable[[bytes], bool]) -> None:
        # Anything else from an unknown sender is left over from an earlier session, as its goodbye is.
        super().__init__(sock, lambda data, sender: sender if sender in self._open or is_hello(data) else None)
        self._new_layer = new_layer

    def _next_arrival(self) -> tuple[Stream, PeerAddress] | None:
        if arrival := super()._next_arrival():
            stream, _ = arrival
            stream.layer = self._new_layer()
        return arrival


@dataclass(frozen=True)
class Dtls(IpTransport):
    recorded: TlsDetails = TlsDetails()  # noqa: RUF009

    scheme = "dtls"
    example = "dtls://device.lan:5684"
    is_encrypted = True
    largest_message = _LARGEST_RECORD

    @property
    def datagrams(self) -> bool:
        return True

    def for_sessions(self, sessions: Sequence[Session]) -> Self:
        return replace(self, recorded=recorded_tls(sessions))

    def handshake_remedy(self, listening: bool = False) -> str:
        if optional_secret(PSK):
            return f"check the pre-shared key in FUZZPROTO_{PSK} and FUZZPROTO_{PSK_IDENTITY}, and the scheme"
        return (
            f"if it wants a pre-shared key, set FUZZPROTO_{PSK} and FUZZPROTO_{PSK_IDENTITY}; "
            f"otherwise {super().handshake_remedy(listening)}"
        )

    def connector(self, settings: Settings) -> Connector:
        from fuzzproto.transport.dtls_layer import DtlsLayer  # pyOpenSSL takes a while to import

        context, source, peer = self._context(settings, is_server=False), self.source, self.peer
        first = random.randrange(len(_SOURCE_PORTS))
        ports = cycle(chain(_SOURCE_PORTS[first:], _SOURCE_PORTS[:first]))

        def connect() -> Stream:
            sock = new_socket(self.family, socket.SOCK_DGRAM, self)
            has_next_port = not self.is_exclusive and _bind_next(sock, source.host if source else "", ports)
            if source and not has_next_port:
                bind_source(sock, source)
            start_connecting(sock, peer, self, has_fixed_port=self.is_exclusive)
            stream = SocketStream(sock, datagrams=True)
            stream.layer = DtlsLayer(context)
            return stream

        return connect

    def listener(self, settings: Settings, model: Model | None) -> Listener:
        from fuzzproto.transport.dtls_layer import DtlsLayer, is_client_hello

        context = self._context(settings, is_server=True)
        return _DtlsListener(self.listening_socket(settings.interface), lambda: DtlsLayer(context), is_client_hello)

    def _context(self, settings: Settings, is_server: bool) -> "DtlsContext":
        """The user's word goes before the recording's."""
        from fuzzproto.transport.dtls_layer import DtlsContext, PreSharedKey

        key, identity = _psk()
        alpn = [name.strip() for name in (settings.alpn or self.recorded.alpn).split(",") if name.strip()]
        if any(len(name.encode(errors="replace")) > 255 or not name.isascii() for name in alpn):
            raise JobError(f"'{','.join(alpn)}' is not a valid protocol name for DTLS; check --alpn")
        context = DtlsContext(is_server, PreSharedKey(key, identity) if key else None, alpn, self._name(settings))
        if settings.cert:
            try:
                context.use_certificate(settings.cert, settings.key)
            except ValueError as error:
                raise JobError(
                    f"cannot load the certificate {settings.cert} ({error}); "
                    "give a PEM certificate, and its unencrypted key in the same file or with --key"
                ) from None
        elif is_server and not key:
            for pem in self_signed():
                with tempfile.NamedTemporaryFile(buffering=0) as file:
                    file.write(pem)
                    context.use_certificate(file.name)
        return context

    def _name(self, settings: Settings) -> str:
        """The server name to send. An address is none."""
        name = settings.sni or self.recorded.server_name or self.host
        with suppress(ValueError):
            ip_of(name)
            return ""
        with suppress(UnicodeError):
            if len(name.encode("idna")) <= 255 and "\0" not in name:
                return name
        raise JobError(f"'{name}' is not a valid DTLS server name; check --sni")


def _psk() -> tuple[bytes, bytes]:
    key, identity = optional_secret(PSK), optional_secret(PSK_IDENTITY)
    if identity and not key:
        raise JobError(f"FUZZPROTO_{PSK_IDENTITY} needs its pre-shared key; put that in FUZZPROTO_{PSK}")
    if len(key) > _LONGEST_KEY or len(identity) > _LONGEST_IDENTITY:
        raise JobError(
            f"FUZZPROTO_{PSK} can have {_LONGEST_KEY} bytes, and FUZZPROTO_{PSK_IDENTITY} {_LONGEST_IDENTITY}; "
            "check them"
        )
    return key, identity


def _bind_next(sock: socket.SocketType, host: str, ports: Iterator[int]) -> bool:
    """Takes the ports in turn. A random one would soon meet a session that the server still keeps for that port."""
    for port in islice(ports, _PORTS_TRIED):
        with suppress(OSError):
            sock.bind((host, port))
            return True
    return False
