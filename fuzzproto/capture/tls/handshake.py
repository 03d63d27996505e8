"""What the messages of a handshake say about the keys and the connection."""

from contextlib import suppress
from dataclasses import dataclass

from fuzzproto.capture.tls.problems import unsupported

CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, APPLICATION_DATA = 20, 21, 22, 23
CLIENT_HELLO, SERVER_HELLO, NEW_SESSION_TICKET, END_OF_EARLY_DATA, ENCRYPTED_EXTENSIONS = 1, 2, 4, 5, 8
FINISHED, KEY_UPDATE = 20, 24
TLS_1_0, TLS_1_1, TLS_1_2, TLS_1_3 = 0x0301, 0x0302, 0x0303, 0x0304

_SERVER_NAME, _ALPN, _ENCRYPT_THEN_MAC, _TICKET, _EARLY_DATA, _VERSIONS, _CONNECTION_ID = 0, 16, 22, 35, 42, 43, 54
_DTLS_AS_TLS = {0xFEFF: TLS_1_1, 0xFEFD: TLS_1_2}  # they derive keys and protect records alike
_REFUSED_VERSIONS = {0x0300: "SSL 3.0", 0xFEFC: "DTLS 1.3"}


class _Cursor:
    """Reads the fields of a message in order. Past its end they are empty."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, length_size: int) -> bytes:
        return self.take(self.number(length_size))

    def extensions(self) -> dict[int, bytes]:
        inner, found = _Cursor(self.vector(2)), {}
        while kind := inner.take(2):
            found[int.from_bytes(kind)] = inner.vector(2)
        return found


@dataclass(slots=True)
class Handshake:
    is_dtls: bool = False
    client_random: bytes = b""
    server_random: bytes = b""  # empty until the server's hello
    version: int = 0
    suite: int = 0
    is_encrypt_then_mac: bool = False
    server_name: str = ""
    alpn: str = ""
    offered_protocols: tuple[str, ...] = ()  # the client's, for ALPN
    offers_early_data: bool = False
    accepts_early_data: bool | None = None  # None until the server has said
    session_id: bytes = b""  # the client's; a server that resumes the session repeats it
    resumed_session: bytes = b""  # its ticket or id
    issued_sessions: tuple[bytes, ...] = ()  # the id and the ticket with which this one can be resumed

    def read(self, kind: int, body: bytes) -> None:
        message = _Cursor(body)
        if kind == CLIENT_HELLO:
            self._read_client_hello(message)
        elif kind == SERVER_HELLO:
            self._read_server_hello(message)
        elif kind == ENCRYPTED_EXTENSIONS:
            extensions = message.extensions()
            self.alpn, self.accepts_early_data = _first_name(extensions.get(_ALPN, b""), 3), _EARLY_DATA in extensions
        elif kind == NEW_SESSION_TICKET and self.version < TLS_1_3:
            message.take(4)
            self.issued_sessions = (*self.issued_sessions[:1], message.vector(2))

    def _read_client_hello(self, message: _Cursor) -> None:
        message.take(2)
        client_random, session_id = message.take(32), message.vector(1)
        if client_random == self.client_random:
            return  # repeated with a cookie or another key share, or retransmitted
        if self.is_dtls:
            message.vector(1)  # the cookie
        message.vector(2)  # cipher suites
        message.vector(1)  # compression methods
        extensions = message.extensions()
        self.client_random, self.server_random, self.issued_sessions = client_random, b"", ()
        self.server_name = _first_name(extensions.get(_SERVER_NAME, b""), 5)
        protocols = _Cursor(extensions.get(_ALPN, b"")[2:])
        self.offered_protocols = tuple(
            name.decode() for name in iter(lambda: protocols.vector(1), b"") if name.isascii()
        )
        self.offers_early_data = _EARLY_DATA in extensions
        self.session_id, self.resumed_session = session_id, extensions.get(_TICKET) or session_id

    def _read_server_hello(self, message: _Cursor) -> None:
        version, self.server_random, session_id = message.number(2), message.take(32), message.vector(1)
        self.suite, compression, extensions = message.number(2), message.number(1), message.extensions()
        version = int.from_bytes(extensions.get(_VERSIONS, b"")[:2]) or version
        self.version = _DTLS_AS_TLS.get(version, version)
        if not TLS_1_0 <= self.version <= TLS_1_3:
            raise unsupported(_REFUSED_VERSIONS.get(version, f"the TLS version 0x{version:04x}"))
        if compression:
            raise unsupported("TLS compression")
        if _CONNECTION_ID in extensions:
            raise unsupported("DTLS with connection ids")
        self.is_encrypt_then_mac = _ENCRYPT_THEN_MAC in extensions
        self.alpn = _first_name(extensions.get(_ALPN, b""), 3) or self.alpn  # a renegotiation leaves it out
        self.issued_sessions = (session_id,)
        if session_id != self.session_id:
            self.resumed_session = b""


def client_hello_of(message: bytes) -> Handshake:
    """`message` begins with its type and length."""
    handshake = Handshake()
    handshake.read(CLIENT_HELLO, message[4:])
    return handshake


def _first_name(extension: bytes, start: int) -> str:
    """The first entry of a list of names. It begins at `start`, right after the low byte of its length."""
    with suppress(IndexError, UnicodeDecodeError):
        return extension[start : start + extension[start - 1]].decode("ascii")
    return ""
