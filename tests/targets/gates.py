"""Aborts behind three nested comparisons, and answers all else alike. usage: gates.py PORT"""

import os
import socket
import sys
import threading
from contextlib import suppress


def configure(data):
    if data[1:2] == b"\xc3":  # noqa: SIM102
        if data[2:3] == b"\x5a":  # noqa: SIM102
            if data[3:4] == b"\x9e":
                os.abort()


def converse(connection):
    with suppress(OSError), connection:
        while data := connection.recv(4096):
            configure(data)
            connection.sendall(b"\x02\x00")


listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    threading.Thread(target=converse, args=(listener.accept()[0],)).start()
