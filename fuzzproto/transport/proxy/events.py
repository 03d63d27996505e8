"""What the proxy reports. Connections count from 1, and a side is that of the program, whichever has connected."""

from typing import NamedTuple

from fuzzproto.session.model import Side


class Opened(NamedTuple):
    connection: int
    opener: Side
    source_port: int
    announced_port: int  # zero for the server's own port
    datagrams: bool


class StartedTls(NamedTuple):
    """Both programs use TLS from here on."""

    connection: int
    alpn: str


class Passed(NamedTuple):
    connection: int
    sender: Side
    data: bytes


class InputEnded(NamedTuple):
    """One program has finished sending."""

    connection: int
    sender: Side


class Closed(NamedTuple):
    connection: int
    problem: str = ""


ProxyEvent = Opened | StartedTls | Passed | InputEnded | Closed
