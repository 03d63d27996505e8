"""A mail server with SASL, which dies of a long address after the login. usage: scram_mailer.py PASSWORD PORT"""

import os
import socket
import sys
from base64 import b64decode, b64encode
from contextlib import suppress

from scramp import ScramException, ScramMechanism

password, port = sys.argv[1:]
MECHANISM = ScramMechanism("SCRAM-SHA-1")
ACCOUNTS = {"app": MECHANISM.make_auth_info(password)}


def log_in(initial, ask):
    server = MECHANISM.make_server(ACCOUNTS.get)
    try:
        server.set_client_first(b64decode(initial or ask(b"334 ")).decode())
        server.set_client_final(b64decode(ask(b"334 " + b64encode(server.get_server_first().encode()))).decode())
    except (ScramException, ValueError):
        return False
    ask(b"334 " + b64encode(server.get_server_final().encode()))
    return True


def converse(connection, lines):
    def ask(line):
        connection.sendall(line + b"\r\n")
        if not (answer := lines.readline()):
            raise ConnectionError
        return answer.strip()

    reply, is_in = b"220 ready", False
    while (line := ask(reply)) != b"QUIT":
        if line.startswith(b"AUTH SCRAM-SHA-1"):
            is_in = log_in(line[17:], ask)
            reply = b"235 welcome" if is_in else b"535 no"
        elif is_in and line.startswith(b"MAIL"):
            if len(line) > 150:
                os.abort()
            reply = b"250 ok"
        else:
            reply = b"502 what"
    connection.sendall(b"221 bye\r\n")


listener = socket.create_server(("127.0.0.1", int(port)))
while True:
    connection, _ = listener.accept()
    with suppress(OSError), connection, connection.makefile("rb") as lines:
        converse(connection, lines)
