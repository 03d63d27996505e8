"""Makes one TCP flow of each request to a HAR file's main host."""

import ipaddress
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from fuzzproto.capture.flow import FIRST_EPHEMERAL_PORT, Closing, Flow, Turn, address
from fuzzproto.capture.har.entries import HarEntry, HarRequest, HarResponse, broken_har, load_entries
from fuzzproto.capture.har.messages import request_bytes, response_bytes
from fuzzproto.errors import JobError
from fuzzproto.session.model import Side, TlsDetails, TransportType
from fuzzproto.session.text import counted, harmless

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOSTS_NAMED = 3
# A HAR file has no address for the client, and may have none for the server. These are reserved for documentation.
_UNKNOWN_SERVER = ipaddress.ip_address("192.0.2.1").packed
_CLIENTS = {len(host.packed): host.packed for host in map(ipaddress.ip_address, ("192.0.2.2", "2001:db8::2"))}


class _Origin(NamedTuple):
    host: str
    port: int
    is_tls: bool

    def __str__(self) -> str:
        return harmless(f"{self.host}:{self.port}")


class _HttpExchange(NamedTuple):
    number: int
    origin: _Origin
    request: HarRequest
    response: HarResponse
    server_address: str


def read_har(content: bytes, name: str, port: int | None, note: Callable[[str], None]) -> list[Flow]:
    """The main host is the one with the most requests, among those on `port` if that is given."""
    entries = load_entries(content, name)
    exchanges = list(_exchanges(entries, name))
    if not exchanges:
        raise JobError(
            f"{name} has no HTTP request that was answered; open the browser's network panel before you load the page"
        )
    if unusable := len(entries) - len(exchanges):
        note(f"{name}: skipped {counted(unusable, 'request')} that got no answer or did not use plain HTTP")
    counts = Counter(exchange.origin for exchange in exchanges)
    ranked = [origin for origin, _ in counts.most_common()]
    main = next((origin for origin in ranked if port in (None, origin.port)), None)
    if main is None:
        raise JobError(f"{name} has no request to port {port}; its hosts are {_listed(ranked)}")
    if others := [origin for origin in ranked if origin != main]:
        left_out = counted(len(exchanges) - counts[main], "request")
        note(f"{name}: using the requests to {main}, and leaving out {left_out} to {_listed(others)}")
    kept = [exchange for exchange in exchanges if exchange.origin == main]
    server = _packed([main.host, *(exchange.server_address for exchange in kept)])
    return [_flow(exchange, index, server, name) for index, exchange in enumerate(kept)]


@contextmanager
def _blaming(name: str, number: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise broken_har(name, f"entry {number}: {harmless(str(error))}") from None


def _exchanges(entries: Iterable[tuple[int, HarEntry]], name: str) -> Iterator[_HttpExchange]:
    for number, entry in entries:
        request, response = entry.request, entry.response
        if response and (response.status or 0) > 0 and request.method != "CONNECT":  # a proxy lists its tunnels too
            with _blaming(name, number):
                origin = _origin(request.url)
            if origin:
                yield _HttpExchange(number, origin, request, response, entry.server_address or "")


def _origin(text: str) -> _Origin | None:
    """None for data:, blob:, ws: and the like. An error does not quote the URL, which may hold a password."""
    with suppress(ValueError):
        url = urlsplit(text)
        if url.scheme and url.scheme not in _DEFAULT_PORTS:
            return None
        if url.scheme and url.hostname:
            return _Origin(url.hostname, url.port or _DEFAULT_PORTS[url.scheme], url.scheme == "https")
    raise ValueError("its URL has no valid scheme, host or port")


def _listed(origins: list[_Origin]) -> str:
    more = f" and {len(origins) - _HOSTS_NAMED} more" if len(origins) > _HOSTS_NAMED else ""
    return ", ".join(map(str, origins[:_HOSTS_NAMED])) + more


def _packed(candidates: Iterable[str]) -> bytes:
    for text in candidates:
        with suppress(ValueError):
            return ipaddress.ip_address(text.strip("[]")).packed
    return _UNKNOWN_SERVER


def _flow(exchange: _HttpExchange, index: int, server_host: bytes, name: str) -> Flow:
    origin = exchange.origin
    client = address((_CLIENTS[len(server_host)], FIRST_EPHEMERAL_PORT + index % FIRST_EPHEMERAL_PORT))
    server = address((server_host, origin.port))
    opened, asked, answered, closed = range(4 * index + 1, 4 * index + 5)
    with _blaming(name, exchange.number):
        request, response = request_bytes(exchange.request), response_bytes(exchange.response, exchange.request.method)
    return Flow(
        TransportType.TCP,
        client,
        server,
        [
            Turn(Side.CLIENT, client, server, request, ((0, asked),)),
            Turn(Side.SERVER, server, client, response, ((0, answered),)),
        ],
        opened=opened,
        closed=Closing(Side.CLIENT, closed),
        tls_from=0 if origin.is_tls else None,
        tls=TlsDetails(True, "", origin.host) if origin.is_tls else TlsDetails(),
    )
