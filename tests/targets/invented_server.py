"""Speaks an invented protocol, and aborts on a long value in a valid third request. usage: SEED PORT"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from invented import Protocol, Refused

protocol = Protocol(int(sys.argv[1]))
protocol.random.seed()

with socket.create_server(("127.0.0.1", int(sys.argv[2]))) as listener:
    while True:
        with listener.accept()[0] as connection, suppress(OSError, Refused, IndexError, ValueError):
            ticket = protocol.ticket()
            for number in range(3):
                values = protocol.parse(connection.recv(65536), number, ticket)
                if number == 2 and any(len(value) > 100 for value in values):
                    os.abort()
                connection.sendall(protocol.reply(number, ticket))
