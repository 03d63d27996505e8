"""The clients that fuzzproto is compared with. Each prints its cases per second.

usage: rivals.py loop PORT RUN | rivals.py (http | mqtt | dns) PORT SECONDS REQUEST_IN_HEX...
"""

import re
import socket
import struct
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import boofuzz
from boofuzz import Block, Byte, Bytes, Size, Static, String, Word

from fuzzproto.session.model import Side
from fuzzproto.store.reader import played_cases

_RARE_TIMEOUT = struct.pack("ll", 0, 20_000)


def bare_loop(port: int, run: Path) -> float:
    """Sends what a run's transcripts hold. It knows from them how much will be answered, so it never waits in vain."""
    cases = [
        [
            (number, data if sender is Side.CLIENT else len(data))
            for number, sender, data, _ in played.transcript().packets
        ]
        for played in played_cases(run)
    ]
    started = time.monotonic()
    for packets in cases:
        sockets: dict[int, socket.socket] = {}
        owed = 0
        with suppress(OSError):
            for number, packet in packets:
                if isinstance(packet, int):
                    owed += packet
                    while owed > 0 and (data := sockets[number].recv(65536)):
                        owed -= len(data)
                elif number in sockets:
                    sockets[number].sendall(packet)
                else:
                    sockets[number] = sock = socket.socket()
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _RARE_TIMEOUT)
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    sock.connect(("127.0.0.1", port))
        for sock in sockets.values():
            sock.close()
    return len(cases) / (time.monotonic() - started)


def _http(request: bytes) -> list[Any]:
    """Its delimiters stay fixed, which spares it the timeouts of requests that never end."""
    parts = re.split(r"([ :\r\n]+)", request.decode())
    return [(Static if at % 2 else String)(default_value=part) for at, part in enumerate(parts) if part]


def _sized(name: str, width: int, *children: Any) -> list[Any]:
    return [Size(block_name=name, length=width, endian=">"), Block(name, children=children)]


def _mqtt(connect: bytes) -> list[Any]:
    protocol = _sized("protocol", 2, String(default_value=connect[4:8].decode()))
    settings = [Byte(default_value=connect[8]), Byte(default_value=connect[9]), _word(connect[10:12])]
    client = _sized("client", 2, String(default_value=connect[14:].decode()))
    return [Byte(default_value=connect[0]), *_sized("rest", 1, *protocol, *settings, *client)]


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
    for number, request in enumerate(requests):
        fields = {"http": _http, "mqtt": _mqtt, "dns": _dns}[model](request)
        session.connect(boofuzz.Request(f"request{number}", children=fields))
    with suppress(SystemExit):
        session.fuzz()
    return (len(begun) - 1) / (begun[-1] - begun[0])


if __name__ == "__main__":
    name, port, *rest = sys.argv[1:]
    if name == "loop":
        print(bare_loop(int(port), Path(rest[0])))
    else:
        print(tuned_boofuzz(name, int(port), float(rest[0]), list(map(bytes.fromhex, rest[1:]))))
