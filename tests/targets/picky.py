"""Servers that mislead inference. usage: picky.py HABIT PORT. Each read is one message."""

import os
import random
import socket
import sys
from contextlib import suppress
from itertools import count

habit, port = sys.argv[1:]
rising = count(7)


def accepts(data, state):
    if habit == "false-length":  # the 5 is a mode, and the name simply runs to the end
        if len(data) > 300 and data[:3] == b"\x90\x00\x05":
            os.abort()
        return data[:3] == b"\x90\x00\x05"
    if habit == "missed-length":
        return len(data) > 40 and data[30] == len(data) - 31 - 3 and data.endswith(b"\xf1\xf2\xf3")
    if habit == "varint":
        size, header = (data[1], 2) if data[1] < 128 else (data[1] - 128 + (data[2] << 7), 3)
        return size == len(data) - header
    if habit == "rising-types":
        return data[1:] == {1: b"open", 2: b"read", 3: b"stop"}.get(data[0])
    if habit == "summed-handle" and data != b"OPEN\n":
        return data[:-1] == b"\x90%d" % state and data[-1] == sum(data[:-1]) % 256
    return data == b"OPEN\n" or data == b"USE %d\n" % state


with socket.create_server(("127.0.0.1", int(port))) as listener:
    while True:
        with listener.accept()[0] as connection, suppress(OSError, IndexError):
            handle = next(rising) if habit == "rising-handle" else random.randrange(10, 1000)
            handle += 7_000_000 * (habit == "summed-handle")
            while data := connection.recv(65536):
                good = b"200 handle %d\n" % handle if data == b"OPEN\n" else b"200 fine\n"
                connection.sendall(good if accepts(data, handle) else b"500 no\n")
