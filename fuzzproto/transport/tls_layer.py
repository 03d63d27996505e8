"""TLS in memory, for both roles. Fuzzing and the recording proxy both use it."""

import re
import ssl
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from fuzzproto.config.settings import Settings
from fuzzproto.errors import JobError
from fuzzproto.session.model import TlsDetails
from fuzzproto.transport.base import Layer
from fuzzproto.transport.certificates import self_signed

_CLIENT_HELLO = re.compile(rb"\x16\x03[\x00-\x04]..\x01\x00..\x03[\x00-\x04]", re.DOTALL)
_LEGACY_SERVER_CONNECT = 0x4  # for servers without secure renegotiation; ssl names it from Python 3.12 on


def client_hello_offset(data: bytes) -> int | None:
    """Where a TLS handshake begins. It may follow the message that asks for it without a pause."""
    hello = _CLIENT_HELLO.search(data)
    return hello.start() if hello else None


class TlsLayer:
    def __init__(
        self,
        wrap: Callable[[ssl.MemoryBIO, ssl.MemoryBIO], ssl.SSLObject],
        on_new_session: Callable[[ssl.SSLSession | None], None] | None = None,
    ) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls, self._on_new_session = wrap(self._incoming, self._outgoing), on_new_session
        self.established = self.ended = False
        self.error = ""

    def decode(self, data: bytes) -> bytes:
        self._incoming.write(data)
        plain = []
        try:
            if not self.established:
                self._tls.do_handshake()
                self.established = True
            while piece := self._tls.read(1 << 16):
                plain.append(piece)
            self.ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:  # the answer to our own goodbye
            self.ended = True
        except ssl.SSLError as error:
            self.ended, self.error = True, (error.reason or str(error)).lower().replace("_", " ")
        return b"".join(plain)

    @property
    def alpn(self) -> str:
        return self._tls.selected_alpn_protocol() or ""

    @property
    def context(self) -> ssl.SSLContext:
        return self._tls.context

    @property
    def session(self) -> ssl.SSLSession | None:
        return self._tls.session

    def encode(self, data: bytes = b"") -> list[bytes]:
        if data and not self.ended:
            self._tls.write(data)
        return [self._outgoing.read()] if self._outgoing.pending else []

    def close(self) -> list[bytes]:
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        if self._on_new_session and self.established and not self._tls.session_reused:
            self._on_new_session(self._tls.session)
        return self.encode()


class TlsClient:
    """Resumes its last session where the server allows, since a full handshake costs more than many cases."""

    def __init__(self, server_name: str, certificate: str | None, key: str | None, alpn: Sequence[str] = ()) -> None:
        self.context, self._server_name = _context(ssl.PROTOCOL_TLS_CLIENT, alpn), server_name
        self._session: ssl.SSLSession | None = None
        if certificate:
            _load(self.context, certificate, key)

    @staticmethod
    def of(settings: Settings, recorded: TlsDetails, host: str = "") -> "TlsClient":
        """The user's word goes before the recording's."""
        server_name = settings.sni or recorded.server_name or host
        return TlsClient(server_name, settings.cert, settings.key, _protocols(settings, recorded))

    def new_layer(self, resume: Layer | None = None) -> TlsLayer:
        """Some servers take a second channel only if it resumes the session of the first."""
        session = resume.session if isinstance(resume, TlsLayer) and resume.context is self.context else self._session
        return TlsLayer(partial(self._wrap, session), self._remember)

    def _wrap(self, session: ssl.SSLSession | None, incoming: ssl.MemoryBIO, outgoing: ssl.MemoryBIO) -> ssl.SSLObject:
        try:
            return self.context.wrap_bio(incoming, outgoing, False, self._server_name or None, session)
        except ValueError:
            raise JobError(f"'{self._server_name}' is not a valid TLS server name; check --sni") from None

    def _remember(self, session: ssl.SSLSession | None) -> None:
        self._session = session


class TlsServer:
    """Without a certificate, it makes up self-signed ones for this job alone."""

    def __init__(self, certificate: str | None, key: str | None, alpn: Sequence[str] = ()) -> None:
        self._context = _context(ssl.PROTOCOL_TLS_SERVER, alpn)
        if certificate:
            _load(self._context, certificate, key)
            return
        for pem in self_signed():
            with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads keys only from files
                file.write(pem)
                _load(self._context, file.name, None)

    @staticmethod
    def of(settings: Settings, recorded: TlsDetails) -> "TlsServer":
        return TlsServer(settings.cert, settings.key, _protocols(settings, recorded))

    def new_layer(self) -> TlsLayer:
        return TlsLayer(lambda incoming, outgoing: self._context.wrap_bio(incoming, outgoing, server_side=True))


def _protocols(settings: Settings, recorded: TlsDetails) -> list[str]:
    return [name.strip() for name in (settings.alpn or recorded.alpn).split(",") if name.strip()]


def _context(role: int, alpn: Sequence[str]) -> ssl.SSLContext:
    """Accepts any certificate, version and cipher: the target is under test, and is often self-signed or old."""
    context = ssl.SSLContext(role)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.options |= _LEGACY_SERVER_CONNECT
    context.set_ciphers("ALL:!aNULL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
    try:
        context.set_alpn_protocols(alpn)
    except (ssl.SSLError, UnicodeError):
        raise JobError(f"'{','.join(alpn)}' is not a valid protocol name for TLS; check --alpn") from None
    return context


def _load(context: ssl.SSLContext, certificate: str, key: str | None) -> None:
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise JobError(
            f"cannot load the certificate {certificate} ({error}); "
            "give a PEM certificate, and its unencrypted key in the same file or with --key"
        ) from None
