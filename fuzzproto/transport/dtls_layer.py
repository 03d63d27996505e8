"""DTLS in memory, for both roles. Standalone scripts embed this file, so it imports nothing of fuzzproto's."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from OpenSSL import SSL

LARGEST_RECORD = 1 << 14
_DTLS_1_2 = 0xFEFD
_RECORD_HEADER = 13
_HANDSHAKE_MTU = 1200  # fits any link that carries IPv6
_HELLO_RANDOM = slice(27, 59)
_DEFAULT_IDENTITY = b"Client_identity"  # as in OpenSSL's own tools
_KEY_SUITES, _CERTIFICATE_SUITES = "kPSK:PSK", "aECDSA:aRSA"  # the cheapest handshakes come first


class PreSharedKey(NamedTuple):
    key: bytes
    identity: bytes  # a server takes any if this is empty


def is_client_hello(datagram: bytes) -> bool:
    """Whether it begins with a handshake record of epoch 0, which holds the start of a ClientHello."""
    return datagram[:2] == b"\x16\xfe" and datagram[3:5] + datagram[13:14] + datagram[19:22] == b"\0\0\1\0\0\0"


class DtlsContext:
    """What the connections of one job share. It accepts any certificate and cipher, since the peer is under test."""

    def __init__(self, is_server: bool, psk: PreSharedKey | None, alpn: Sequence[str], server_name: str = "") -> None:
        self.is_server, self.server_name = is_server, server_name
        self.session: SSL.Session | None = None  # the last one, which a client offers to resume
        self.openssl = context = SSL.Context(SSL.DTLS_METHOD)
        context.set_max_proto_version(_DTLS_1_2)
        context.set_options(SSL.OP_NO_QUERY_MTU | SSL.OP_LEGACY_SERVER_CONNECT)
        self._suites = [_KEY_SUITES] if psk else [_CERTIFICATE_SUITES]
        self._offer_suites()
        protocols = [name.encode() for name in alpn]
        if is_server:
            context.set_cookie_generate_callback(lambda connection: connection.get_app_data())
            context.set_cookie_verify_callback(lambda connection, cookie: cookie == connection.get_app_data())
            context.set_alpn_select_callback(
                lambda _, offered: next((name for name in protocols if name in offered), SSL.NO_OVERLAPPING_PROTOCOLS)
            )
        elif protocols:
            context.set_alpn_protos(protocols)
        if psk:
            self._use_psk(psk)

    def use_certificate(self, certificate: str, key: str | None = None) -> None:
        """Raises ValueError."""
        try:
            self.openssl.set_passwd_cb(lambda *_: b"")  # or OpenSSL would ask at the terminal
            self.openssl.use_certificate_chain_file(certificate)
            self.openssl.use_privatekey_file(key or certificate)
        except SSL.Error as error:
            raise ValueError(_reason(error)) from None
        self._suites.append(_CERTIFICATE_SUITES)
        self._offer_suites()

    def _offer_suites(self) -> None:
        self.openssl.set_cipher_list(":".join([*self._suites, "!eNULL", "@SECLEVEL=0"]).encode())

    def _use_psk(self, psk: PreSharedKey) -> None:
        """pyOpenSSL has no public call for this."""
        from OpenSSL._util import ffi, lib

        def give_key(out: Any, room: int) -> int:
            ffi.memmove(out, psk.key, min(room, len(psk.key)))
            return len(psk.key) if len(psk.key) <= room else 0

        def as_server(_: Any, identity: Any, out: Any, room: int) -> int:
            return give_key(out, room) if psk.identity in (b"", ffi.string(identity)) else 0

        def as_client(_: Any, hint: Any, identity: Any, identity_room: int, out: Any, room: int) -> int:
            name = (psk.identity or _DEFAULT_IDENTITY) + b"\0"
            ffi.memmove(identity, name, min(identity_room, len(name)))
            return give_key(out, room) if len(name) <= identity_room else 0

        key_arguments = "unsigned char *, unsigned int"
        if self.is_server:
            self._callback = ffi.callback(f"unsigned int (*)(SSL *, char *, {key_arguments})", as_server)
            lib.SSL_CTX_set_psk_server_callback(self.openssl._context, self._callback)
        else:
            signature = f"unsigned int (*)(SSL *, char *, char *, unsigned int, {key_arguments})"
            self._callback = ffi.callback(signature, as_client)
            lib.SSL_CTX_set_psk_client_callback(self.openssl._context, self._callback)


class DtlsLayer:
    def __init__(self, context: DtlsContext) -> None:
        self._context, self._dtls = context, SSL.Connection(context.openssl)
        self._records: deque[bytes] = deque()
        self._awaits_cookie = context.is_server
        self._client_random, self._failure = b"", ""
        self._has_heard = self._has_closed = False
        self.established = False
        self._dtls.set_ciphertext_mtu(_HANDSHAKE_MTU)
        if context.is_server:
            self._dtls.set_app_data(os.urandom(16))  # the cookie; each peer address has a layer of its own
            self._dtls.set_accept_state()
            return
        self._dtls.set_connect_state()
        if context.server_name:
            self._dtls.set_tlsext_host_name(context.server_name.encode("idna"))
        if context.session:
            self._dtls.set_session(context.session)

    @property
    def ended(self) -> bool:
        return self._has_closed and not self._records

    @property
    def error(self) -> str:
        """DTLS drops what it cannot decrypt, so a wrong key often shows only as a handshake that stops at its end."""
        if self._failure or self.established or not self._has_heard:
            return self._failure
        if self._dtls.get_cipher_name() or self._dtls.master_key():
            return "the DTLS handshake stopped after the key exchange"
        return "the DTLS handshake did not finish"

    def decode(self, data: bytes) -> bytes:
        """Returns one record. If the datagram holds more, further calls without data return those."""
        if data or not (self.established or self._has_heard):
            self._take(data)
        return self._records.popleft() if self._records else b""

    def encode(self, data: bytes = b"") -> list[bytes]:
        """What does not fit into one record is dropped, as UDP drops what does not fit into a datagram."""
        if data and len(data) <= LARGEST_RECORD and not self._has_closed:
            with suppress(SSL.Error):  # the peer may have agreed on smaller records
                self._dtls.send(data)
        try:
            return list(_datagrams(self._dtls.bio_read(1 << 17)))
        except SSL.WantReadError:
            return []

    def timer(self) -> float | None:
        return None if self._has_closed else self._dtls.DTLSv1_get_timeout()

    def retransmit(self) -> list[bytes]:
        try:
            self._dtls.DTLSv1_handle_timeout()
        except SSL.Error as error:
            self._has_closed, self._failure = True, _reason(error)
        return self.encode()

    def close(self) -> list[bytes]:
        """Without a goodbye, a server would keep the session, and ignore the next client from the same port."""
        if not self.established:
            self._context.session = None
            return []
        with suppress(SSL.Error):
            self._dtls.shutdown()
        if not self._context.is_server:
            self._context.session = self._dtls.get_session()
        return self.encode()

    def _take(self, datagram: bytes) -> None:
        if self._context.is_server and is_client_hello(datagram):
            if self.established and datagram[_HELLO_RANDOM] != self._client_random:
                self._has_closed = True  # the client has started over from the same port
                return
            self._client_random = datagram[_HELLO_RANDOM]
        try:
            if datagram:
                self._has_heard = True
                self._dtls.bio_write(datagram)
            if self._awaits_cookie:
                self._dtls.DTLSv1_listen()
                self._awaits_cookie = False
            if not self.established:
                self._dtls.do_handshake()
                self.established = True
            while True:
                self._records.append(self._dtls.recv(LARGEST_RECORD))
        except SSL.WantReadError:
            pass
        except SSL.ZeroReturnError:
            self._has_closed = True
        except SSL.Error as error:
            self._has_closed, self._failure = True, _reason(error)


def _datagrams(records: bytes) -> Iterator[bytes]:
    """OpenSSL's buffer keeps no boundaries. Records are never split, and share a datagram while they fit."""
    start = end = 0
    while end < len(records):
        size = _RECORD_HEADER + int.from_bytes(records[end + _RECORD_HEADER - 2 : end + _RECORD_HEADER], "big")
        if end > start and end + size - start > _HANDSHAKE_MTU:
            yield records[start:end]
            start = end
        end += size
    yield records[start:]


def _reason(error: SSL.Error) -> str:
    """OpenSSL gives a list of errors, each with its library, function and reason."""
    entries = error.args[0] if error.args and isinstance(error.args[0], list) else []
    return next((str(reason) for *_, reason in entries if reason), "DTLS failed")
