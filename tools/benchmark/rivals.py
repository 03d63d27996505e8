"""The clients that fuzzproto is compared with. Each prints its cases per second.

usage: rivals.py (http | mqtt | dns) PORT SECONDS REQUEST_IN_HEX...
"""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import boofuzz
from boofuzz import Block, Byte, Bytes, Size, Static, String, Word

_CONNECT, _SUBSCRIBE = 1, 8


def _http(request: bytes) -> list[Any]:
    """Its delimiters stay fixed, which spares it the timeouts of requests that never end."""
    parts = re.split(r"([ :\r\n]+)", request.decode())
    return [(Static if at % 2 else String)(default_value=part) for at, part in enumerate(parts) if part]


def _sized(name: str, width: int, *children: Any) -> list[Any]:
    return [Size(block_name=name, length=width, endian=">"), Block(name, children=children)]


def _mqtt(packet: bytes) -> list[Any]:
    """A CONNECT, a SUBSCRIBE, or a PUBLISH with a packet id."""
    if packet[0] >> 4 == _CONNECT:
        settings = [Byte(default_value=packet[8]), Byte(default_value=packet[9]), _word(packet[10:12])]
        fields = [*_string("protocol", packet[2:]), *settings, *_string("client", packet[12:])]
    elif packet[0] >> 4 == _SUBSCRIBE:
        fields = [_word(packet[2:4]), *_string("filter", packet[4:]), Byte(default_value=packet[-1])]
    else:
        end = 4 + int.from_bytes(packet[2:4])
        fields = [
            *_string("topic", packet[2:]),
            _word(packet[end : end + 2]),
            String(default_value=packet[end + 2 :].decode()),
        ]
    return [Byte(default_value=packet[0]), *_sized("rest", 1, *fields)]


def _string(name: str, data: bytes) -> list[Any]:
    return _sized(name, 2, String(default_value=data[2 : 2 + int.from_bytes(data[:2])].decode()))


def _dns(query: bytes) -> list[Any]:
    """Each header field, each label with its length, the type and class, and the fields of an EDNS record."""
    fields, at = [_word(query[at : at + 2]) for at in range(0, 12, 2)], 12
    while size := query[at]:
        fields += _sized(f"label{at}", 1, String(default_value=query[at + 1 : at + 1 + size].decode(), max_len=300))
        at += 1 + size
    fields += [Byte(default_value=0), _word(query[at + 1 : at + 3]), _word(query[at + 3 : at + 5])]
    if record := query[at + 5 :]:
        fields += [Byte(default_value=record[0]), *(_word(record[at : at + 2]) for at in range(1, 9, 2))]
        fields += _sized("options", 2, Bytes(default_value=record[11:], max_len=1000))
    return fields


def _word(data: bytes) -> Any:
    return Word(default_value=int.from_bytes(data), endian=">")


def tuned_boofuzz(model: str, port: int, seconds: float, requests: Sequence[bytes]) -> float:
    """With no console, no web page and almost no database. It goes on to combinations when single changes run out."""
    begun: list[float] = []

    def count(**_: Any) -> None:
        begun.append(time.monotonic())
        if begun[-1] > begun[0] + seconds:
            raise SystemExit

    connection = boofuzz.UDPSocketConnection if model == "dns" else boofuzz.TCPSocketConnection
    bound = {"bind": ("127.0.0.1", 0)} if model == "dns" else {}
    session = boofuzz.Session(
        target=boofuzz.Target(connection("127.0.0.1", port, recv_timeout=0.005, **bound)),
        fuzz_loggers=[],
        web_port=None,
        keep_web_open=False,
        receive_data_after_fuzz=True,
        fuzz_db_keep_only_n_pass_cases=10,
        pre_send_callbacks=[count],
        db_filename=f"boofuzz-{time.time_ns()}.db",
    )
    before = session.root
    for number, data in enumerate(requests):
        fields = {"http": _http, "mqtt": _mqtt, "dns": _dns}[model](data)
        session.connect(before, request := boofuzz.Request(f"request{number}", children=fields))
        before = request if model == "mqtt" else before  # its messages follow each other on one connection
    with suppress(SystemExit):
        session.fuzz()
    return (len(begun) - 1) / (begun[-1] - begun[0])


if __name__ == "__main__":
    name, port, *rest = sys.argv[1:]
    print(tuned_boofuzz(name, int(port), float(rest[0]), list(map(bytes.fromhex, rest[1:]))))
