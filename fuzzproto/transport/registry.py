"""The transports, by the scheme of their URLs."""

from fuzzproto.errors import JobError
from fuzzproto.session.model import TransportType
from fuzzproto.transport.base import Transport
from fuzzproto.transport.dtls import Dtls
from fuzzproto.transport.ether import Ether
from fuzzproto.transport.multicast import for_group
from fuzzproto.transport.serial_port import SerialPort
from fuzzproto.transport.stdio import Stdio
from fuzzproto.transport.tcp import Tcp
from fuzzproto.transport.tls import Tls
from fuzzproto.transport.udp import Udp
from fuzzproto.transport.unix import Unix

TRANSPORTS: list[type[Transport]] = [
    Tcp,
    Udp,
    Tls,
    Dtls,
    Unix,
    SerialPort,
    Ether,
    Stdio,
]
_ENCRYPTED: dict[TransportType, type[Transport]] = {TransportType.TCP: Tls, TransportType.UDP: Dtls}


def default_scheme(recorded: TransportType, is_encrypted: bool) -> str:
    return _ENCRYPTED[recorded].scheme if is_encrypted and recorded in _ENCRYPTED else recorded.value


def parse_url(url: str) -> Transport:
    scheme, _, rest = url.strip().partition(":")
    *others, last = (kind.example for kind in TRANSPORTS)
    examples = f"{', '.join(others)} or {last}"
    for kind in TRANSPORTS:
        if kind.scheme == scheme.lower():
            try:
                return for_group(kind.parse(rest))
            except ValueError as error:
                raise JobError(f"'{url}' needs {error}; for example {examples}") from None
    raise JobError(f"'{url}' is not a target URL; write one such as {examples}")
