"""The clients that fuzzproto is compared with. Each prints its cases per second.

usage: rivals.py (loop | boofuzz) PORT SECONDS REQUEST_IN_HEX
"""

import re
import socket
import sys
import time
from contextlib import suppress
from typing import Any


def bare_loop(port: int, seconds: float, request: bytes) -> float:
    started, cases = time.monotonic(), 0
    while time.monotonic() < started + seconds:
        with socket.socket() as sock:
            sock.connect(("127.0.0.1", port))
            sock.sendall(request)
            sock.recv(65536)
        cases += 1
    return cases / seconds


def tuned_boofuzz(port: int, seconds: float, request: bytes) -> float:
    """The same request as a model, with no console, no web page and almost no database.

    Its delimiters stay fixed, which spares it the timeouts of requests that never end.
    """
    import boofuzz

    fields = [
        boofuzz.String(default_value=part) if number % 2 == 0 else boofuzz.Static(default_value=part)
        for number, part in enumerate(re.split(r"([ :\r\n]+)", request.decode()))
        if part
    ]
    begun: list[float] = []

    def count(**_: Any) -> None:
        begun.append(time.monotonic())
        if begun[-1] > begun[0] + seconds:
            raise SystemExit

    session = boofuzz.Session(
        target=boofuzz.Target(boofuzz.TCPSocketConnection("127.0.0.1", port, recv_timeout=0.005)),
        fuzz_loggers=[],
        web_port=None,
        keep_web_open=False,
        receive_data_after_fuzz=True,
        fuzz_db_keep_only_n_pass_cases=10,
        pre_send_callbacks=[count],
    )
    session.connect(boofuzz.Request("request", children=fields))
    with suppress(SystemExit):
        session.fuzz()
    return (len(begun) - 1) / (begun[-1] - begun[0])


if __name__ == "__main__":
    client = {"loop": bare_loop, "boofuzz": tuned_boofuzz}[sys.argv[1]]
    print(client(int(sys.argv[2]), float(sys.argv[3]), bytes.fromhex(sys.argv[4])))
