"""Makes target settings from what the user said, or says what is missing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzzproto.errors import JobError
from fuzzproto.execute.harness import TargetSettings
from fuzzproto.mutate.seeds import LARGEST_DATAGRAM
from fuzzproto.replay.endpoint import PORT_PLACEHOLDER, Endpoint, parse_url, resolve
from fuzzproto.replay.tls import TlsSettings
from fuzzproto.replay.wire import DialSettings
from fuzzproto.session.model import Session, Side, Transport


@dataclass(frozen=True, slots=True)
class TargetOptions:
    target: str | None = None
    command: tuple[str, ...] = ()
    isolate: bool = False
    allow_public: bool = False
    no_trace: bool = False
    timeout: float | None = None
    rate: float | None = None
    source: str | None = None
    sni: str | None = None
    cert: str | None = None
    key: str | None = None

    def as_arguments(self) -> list[str]:
        """The options as they were typed, without the command."""
        words = []
        for name in self.__slots__:
            if name != "command" and (value := getattr(self, name)):
                words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
        return words


def target_settings(options: TargetOptions, sessions: Sequence[Session]) -> TargetSettings:
    endpoint = resolve(_endpoint(options, sessions), options.allow_public)
    if options.isolate and not options.command:
        raise JobError("--isolate cuts off every running target; give the target's command after --")
    if options.isolate and not endpoint.is_local:
        raise JobError(f"with --isolate only loopback exists, and {endpoint} is not on it; use 127.0.0.1")
    if endpoint.datagrams and any(
        len(session.legs[leg].data) > LARGEST_DATAGRAM for session in sessions for leg in session.sent_by(Side.CLIENT)
    ):
        raise JobError(
            f"a leg is larger than the {LARGEST_DATAGRAM} bytes that a datagram holds; "
            "shorten it, or use a tcp:// target"
        )
    dial = DialSettings(_source(options.source), tls_settings(options, endpoint))
    return TargetSettings(
        endpoint, options.command, options.isolate, not options.no_trace, options.timeout, options.rate, dial
    )


def tls_settings(options: TargetOptions, endpoint: Endpoint) -> TlsSettings:
    if endpoint.scheme != "tls" and (options.sni or options.cert or options.key):
        raise JobError("--sni, --cert and --key need a tls:// target")
    if options.key and not options.cert:
        raise JobError("--key needs the certificate too; add --cert")
    return TlsSettings(options.sni, options.cert, options.key)


def _endpoint(options: TargetOptions, sessions: Sequence[Session]) -> Endpoint:
    transports = {session.transport for session in sessions}
    if options.target:
        endpoint = parse_url(options.target)
        if endpoint.scheme == "unix":
            return replace(endpoint, datagrams=transports == {Transport.UDP})
        if endpoint.port is None and not options.command:
            raise JobError(
                f"{PORT_PLACEHOLDER} is for a target that fuzzproto starts; give its command after --, or its real port"
            )
        return endpoint
    if not options.command:
        raise JobError(
            "no target: "
            f"give its command, as in '-- ./server {PORT_PLACEHOLDER}', or a running one's URL with --target. "
            "Addresses in a recording are never used"
        )
    if not any(PORT_PLACEHOLDER in word for word in options.command):
        example = f"{sessions[0].transport}://127.0.0.1"
        raise JobError(
            f"where will the target listen? Put {PORT_PLACEHOLDER} in its command, or give --target {example}:PORT "
            f"({example}:{PORT_PLACEHOLDER} if it reads FUZZPROTO_PORT)"
        )
    if len(transports) > 1:
        raise JobError("the inputs mix TCP and UDP; fuzz them one at a time, or choose with --target")
    return parse_url(f"{sessions[0].transport}://127.0.0.1:{PORT_PLACEHOLDER}")


def _source(text: str | None) -> tuple[str, int] | None:
    """ADDRESS, ADDRESS:PORT, [IPv6]:PORT or :PORT."""
    if text is None:
        return None
    host, port = text, "0"
    if text.count(":") == 1 or "]:" in text:
        host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise JobError(f"--source '{text}' has no valid port; write ADDRESS, ADDRESS:PORT or [IPv6]:PORT")
    return host.strip("[]"), int(port)
